"""Timing stubs for x86-64."""

"""Timing stubs for AArch64."""

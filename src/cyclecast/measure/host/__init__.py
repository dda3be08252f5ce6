"""Timing code on this machine."""

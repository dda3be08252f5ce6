"""Fitting a CPU's table, and its correction, to timings."""

"""Explaining a model that has no table, by asking its networks about altered copies of the code."""

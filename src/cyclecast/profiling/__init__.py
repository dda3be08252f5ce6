"""Predicting a whole run from its trace."""

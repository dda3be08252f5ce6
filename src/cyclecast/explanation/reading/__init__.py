"""Explaining a core model, by reading its table and the times that its pipeline gives."""

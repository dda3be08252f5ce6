"""A CPU's model, and the folders that hold models."""

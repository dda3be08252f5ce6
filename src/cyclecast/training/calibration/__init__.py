"""`calibrate`: from a machine to its own model, in one step."""

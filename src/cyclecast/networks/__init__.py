"""What trained networks read, and running them without PyTorch."""

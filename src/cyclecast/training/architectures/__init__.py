"""The networks, in PyTorch. Prediction runs their exported graphs and never imports this package."""

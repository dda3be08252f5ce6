"""ORXESTRA and its baselines: tokenizer, models, pre-training and experiments."""

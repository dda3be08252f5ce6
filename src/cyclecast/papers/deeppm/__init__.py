"""DeepPM and its Ithemal baseline: tokenizer, models and experiments."""

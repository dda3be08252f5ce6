"""The integer values in a function, worked out on demand, as far as its own code fixes them."""

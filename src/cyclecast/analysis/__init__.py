"""Control flow, loops, counts and dependencies."""

"""Code as text: assembly source, the listings of disassemblers and profilers, and hex."""

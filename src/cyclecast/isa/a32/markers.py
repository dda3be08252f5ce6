"""No tool has byte markers for 32-bit Arm."""

MARKERS = ()

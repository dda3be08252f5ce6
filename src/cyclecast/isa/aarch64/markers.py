"""OSACA's markers: a move to x1, and the bytes of a nop in reverse."""

from cyclecast.isa.assembly import Marker

MARKERS = (Marker(bytes.fromhex("e10d80d2 d503201f"), bytes.fromhex("c11b80d2 d503201f"), 2),)

"""IACA's markers: a move to ebx and an odd nop, or from Microsoft's compiler a store through gs."""

from cyclecast.isa.assembly import Marker

MARKERS = (
    Marker(bytes.fromhex("bb6f000000 646790"), bytes.fromhex("bbde000000 646790"), 2),
    Marker(bytes.fromhex("65c604256f0000006f"), bytes.fromhex("65c60425de000000de"), 1),
)

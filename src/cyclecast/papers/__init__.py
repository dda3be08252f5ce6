"""The two papers that cyclecast implements. Only the commands and the names of architectures lead here."""

"""Running programs under an emulator, for their blocks in order."""

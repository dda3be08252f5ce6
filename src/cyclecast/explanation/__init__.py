"""Why a block or loop costs what it does."""

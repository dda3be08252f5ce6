"""Labels of blocks inside running programs."""

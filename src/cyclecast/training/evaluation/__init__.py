"""Judging predictions against labels, and the experiments of the DeepPM and ORXESTRA papers."""

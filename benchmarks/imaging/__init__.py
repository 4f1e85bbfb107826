"""The problems and the peers of the imaging races."""

"""Methods for inverse problems: a linear measurement, and a penalty that prefers simple answers."""

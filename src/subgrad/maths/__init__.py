"""Each loss's and penalty's formulas, once, for NumPy and for compiled kernels alike."""

"""The engine for losses with kinks: hinge, pinball and ε-insensitive.

At its heart is an interior-point method (`interior`). Many rows are cut down to those near a kink
(`screening`), and many columns to those in use (`columns`). Many columns under a ridge go to dual
coordinate ascent first (`ascent`).
"""

from subgrad.linear.kinked.engine import iterate_kinked, method_name, null_point

__all__ = ["iterate_kinked", "method_name", "null_point"]

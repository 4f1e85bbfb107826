"""The engine for losses with kinks: hinge, pinball and ε-insensitive.

At its heart is an interior-point method (`interior`). Many rows are cut down to those near a kink
(`screening`), and many columns to those in use (`columns`) or to the span of the rows (`span`).
Under a ridge, dual coordinate ascent may be faster and goes first (`ascent`).
"""

from subgrad.linear.kinked.engine import ascends, iterate_by_ascent, iterate_kinked, null_point

__all__ = ["ascends", "iterate_by_ascent", "iterate_kinked", "null_point"]

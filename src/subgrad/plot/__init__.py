"""Pictures of functions, runs and fits. Each takes Matplotlib axes as `ax`, and returns them."""

from subgrad.plot.fits import cv_curve, path
from subgrad.plot.functions import subdifferential, subdifferential_graph, supporting_lines
from subgrad.plot.runs import convergence, iterates

__all__ = [
    "convergence",
    "cv_curve",
    "iterates",
    "path",
    "subdifferential",
    "subdifferential_graph",
    "supporting_lines",
]

"""The subproblem for any smooth loss: the proximal Newton method."""

from subgrad.linear.newton.subproblem import ProximalNewton

__all__ = ["ProximalNewton"]

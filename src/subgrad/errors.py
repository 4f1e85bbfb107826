"""The errors that are particular to convex calculus."""


class NotConvexError(ValueError):
    """The expression would not be convex, so it may have no subgradients."""


class NotExactError(ValueError, NotImplementedError):
    """The operation has no exact answer, and none is approximated in its place."""


class TooFarError(ValueError):
    """An oracle's value is +inf at the point, so a shorter step may still do."""

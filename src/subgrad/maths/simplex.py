"""Projection on the simplex, which the ℓ1 ball and the nuclear ball reduce to."""

import numpy as np

from subgrad.arrays import Array


def project_on_simplex(z: Array, total: float) -> Array:
    """The nearest x ≥ 0 whose entries sum to `total`: max(z - level, 0) for the right level."""
    if total == 0:
        return np.zeros(z.size)
    # Measured from the top, the entries that survive are no larger than the total.
    depth = z - z.max()
    candidates = np.sort(depth[depth > -total])[::-1]
    level = ((np.cumsum(candidates) - total) / np.arange(1, candidates.size + 1)).max()
    x = np.maximum(depth - level, 0.0)
    return x * (total / x.sum())

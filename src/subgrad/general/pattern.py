"""Factorise the Gram matrix of sparse rows, and say beforehand what that will cost."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg import lapack
from scipy.sparse.csgraph import reverse_cuthill_mckee
from scipy.sparse.linalg import splu

from subgrad.arrays import Array
from subgrad.general.systems import Solve

# Costs are in dense flops. Sparse elimination takes this many for each of its own,
_SPARSE_FLOP = 15
# and building or visiting an entry of a sparse matrix takes this many.
SPARSE_ENTRY = 300
# No dense array or sparse product may have more entries: 1.6 GB.
MOST_ENTRIES = 2e8
# Up to this half-width, LAPACK's banded Cholesky beats a general sparse factorisation.
_WIDEST_BAND = 32


class Pattern:
    """Where the Gram matrix of sparse rows has entries, and what factorising it will cost."""

    def __init__(self, rows: Any) -> None:
        size, ones = rows.shape[1], rows.astype(bool).astype(np.float32)
        graph = (ones.T @ ones + sparse.eye_array(size, dtype=np.float32)).tocsr()
        self.band = int(_widths(graph).max())
        # An intercept touches every column, but costs little if it is eliminated last.
        ordinary = np.flatnonzero(np.diff(graph.indptr) <= 10 * size**0.5)
        self.hubs = size - ordinary.size
        if self.band <= _WIDEST_BAND:
            self.cost = float(size * (self.band**2 + SPARSE_ENTRY))
            self.solve_cost = float(size * (self.band + 1) * SPARSE_ENTRY / 2)
            return
        widths = np.zeros(1)
        if ordinary.size:
            graph = graph[ordinary][:, ordinary]
            order = reverse_cuthill_mckee(graph, symmetric_mode=True)
            widths = _widths(graph[order][:, order])
        widths = widths + self.hubs + 1.0
        # Dissecting a mesh costs a few dense factorisations of its widest cross-section.
        flops = min(widths @ widths, 20 * widths.max() ** 3)
        entries = min(widths.sum(), 2 * widths.max() ** 2 + 30 * size)
        self.cost = _SPARSE_FLOP * flops + 4 * SPARSE_ENTRY * entries
        self.solve_cost = SPARSE_ENTRY * entries / 2
        if 4 * entries > MOST_ENTRIES:
            self.cost = math.inf

    def factor(self, gram: Any) -> Solve:
        if self.band <= _WIDEST_BAND:
            lower = sparse.tril(gram, format="coo")
            offsets = lower.row - lower.col
            # Bends can reach beyond the band of the rows.
            if (band := offsets.max()) == 0:
                diagonal = gram.diagonal()
                return lambda v: (v.T / diagonal).T
            if band <= _WIDEST_BAND:
                bands = np.zeros((band + 1, gram.shape[0]), order="F")
                bands[offsets, lower.col] = lower.data
                factor, failed = lapack.dpbtrf(bands, lower=True, overwrite_ab=True)
                if not failed:
                    return lambda v: lapack.dpbtrs(factor, v, lower=True)[0]
        # Minimum degree fills least, but takes quadratic time on a hub.
        ordering = "COLAMD" if self.hubs else "MMD_AT_PLUS_A"
        try:
            return splu(gram.tocsc(), ordering, 0.0, options={"SymmetricMode": True}).solve
        except RuntimeError as error:
            raise np.linalg.LinAlgError(str(error)) from error


def _widths(graph: Any) -> Array:
    """How far each row reaches to the left of the diagonal."""
    return np.arange(graph.shape[0]) - np.minimum.reduceat(graph.indices, graph.indptr[:-1])

"""Factorise a Gram matrix, and for one of sparse rows, say beforehand what that will cost."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg import blas, lapack
from scipy.sparse.csgraph import reverse_cuthill_mckee
from scipy.sparse.linalg import splu

from subgrad.arrays import Array
from subgrad.general.systems import Solve, positive

# Costs are in dense flops. Sparse elimination takes this many for each of its own,
_SPARSE_FLOP = 15
# and building or visiting an entry of a sparse matrix takes this many.
SPARSE_ENTRY = 300
# No dense array or sparse product may have more entries: 1.6 GB.
MOST_ENTRIES = 2e8
# Below this many flops, looking for something better than a dense factorisation takes longer.
TRIFLE = 3e7
# Up to this half-width, LAPACK's banded Cholesky is sure to beat a general sparse factorisation.
_NARROW_BAND = 32
# Bands that differ by less than this factor are as good as each other.
_BAND_SLACK = 1.5
# Shares of the diagonal to add, until a factorisation succeeds.
SHIFTS = (1e-15, 1e-13, 1e-11, 1e-8, 1e-5, 1e-2)


class Pattern:
    """Where the Gram matrix of sparse rows has entries, and what factorising it will cost."""

    def __init__(self, rows: Any) -> None:
        size, ones = rows.shape[1], rows.astype(bool).astype(np.float32)
        graph = (ones.T @ ones + sparse.eye_array(size, dtype=np.float32)).tocsr()
        self.band, self.order = int(_widths(graph).max()), None
        # An intercept touches every column, but costs little if it is eliminated last.
        ordinary = np.flatnonzero(np.diff(graph.indptr) <= 10 * size**0.5)
        self.hubs = size - ordinary.size
        self.cost = self.solve_cost = math.inf
        if self.band > _NARROW_BAND:
            widths = np.zeros(1)
            if ordinary.size:
                graph = graph[ordinary][:, ordinary]
                order = reverse_cuthill_mckee(graph, symmetric_mode=True)
                widths = _widths(graph[order][:, order])
                if not self.hubs and _BAND_SLACK * widths.max() < self.band:
                    self.band, self.order = int(widths.max()), order
            self._price_elimination(widths + self.hubs + 1.0, size)
        entries = size * (self.band + 1.0)
        banded_cost = entries * (self.band + SPARSE_ENTRY / 2)
        affordable = banded_cost < self.cost and 4 * entries <= MOST_ENTRIES
        self.banded = affordable or self.band <= _NARROW_BAND
        if self.banded:
            self.cost, self.solve_cost = banded_cost, SPARSE_ENTRY * (size + entries / 8)

    def _price_elimination(self, widths: Array, size: int) -> None:
        # Dissecting a mesh costs a few dense factorisations of its widest cross-section.
        flops = min(widths @ widths, 20 * widths.max() ** 3)
        entries = min(widths.sum(), 2 * widths.max() ** 2 + 30 * size)
        self.solve_cost = SPARSE_ENTRY * entries / 2
        if 4 * entries <= MOST_ENTRIES:
            self.cost = _SPARSE_FLOP * flops + 4 * SPARSE_ENTRY * entries

    def factor(self, gram: Any, shift: Array) -> Solve:
        """v ↦ (gram + diag(shift))⁻¹ v, for a symmetric CSR array."""
        if self.banded and (solve := self._factor_band(gram, shift)):
            return solve
        gram = gram + sparse.diags_array(shift)
        # Minimum degree fills least, but takes quadratic time on a hub.
        ordering = "COLAMD" if self.hubs else "MMD_AT_PLUS_A"
        try:
            return splu(gram.tocsc(), ordering, 0.0, options={"SymmetricMode": True}).solve
        except RuntimeError as error:
            raise np.linalg.LinAlgError(str(error)) from error

    def _factor_band(self, gram: Any, shift: Array) -> Solve | None:
        """None if bends reach far beyond the band of the rows, or a pivot is lost to rounding."""
        rows, columns = gram.indices, np.repeat(np.arange(shift.size), np.diff(gram.indptr))
        order: Any = slice(None)
        places = order
        if self.order is not None:
            order, places = self.order, np.argsort(self.order)
            rows, columns = places[rows], places[columns]
        offsets = np.abs(rows - columns)
        if (band := offsets.max(initial=0)) == 0:
            diagonal = gram.diagonal() + shift
            return lambda v: (v.T / diagonal).T
        if band > max(_NARROW_BAND, _BAND_SLACK * self.band):
            return None
        bands = np.zeros((band + 1, shift.size), order="F")
        bands[offsets, np.minimum(rows, columns)] = gram.data
        bands[0] += shift[order]
        factor, failed = lapack.dpbtrf(bands, lower=True, overwrite_ab=True)
        return None if failed else lambda v: lapack.dpbtrs(factor, v[order], lower=True)[0][places]


def pairs(counts: Array) -> float:
    """The products that a Gram matrix takes, if its rows have these counts of entries."""
    return float(np.square(counts, dtype=float).sum())


def cholesky(gram: Array) -> Solve:
    """From the lower triangle of a dense matrix, whose diagonal is overwritten."""
    diagonal = gram.diagonal().copy()
    for shift in SHIFTS:
        np.fill_diagonal(gram, diagonal + shift * positive(diagonal))
        factor, failed = lapack.dpotrf(gram, lower=True, clean=False)
        if not failed:
            # Two level-2 solves are several times quicker than LAPACK's, which is level 3.
            return lambda v: blas.dtrsv(factor, blas.dtrsv(factor, v, lower=1), lower=1, trans=1)
    raise np.linalg.LinAlgError("The Gram matrix is not positive definite.")


def _widths(graph: Any) -> Array:
    """How far each row reaches to the left of the diagonal."""
    return np.arange(graph.shape[0]) - np.minimum.reduceat(graph.indices, graph.indptr[:-1])

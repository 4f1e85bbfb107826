"""The form that the methods work on: minimise ⟨cost, z⟩ + constant + Σ h((K z + offset)[rows])."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg

from subgrad.arrays import EPS, Array
from subgrad.formulas import Formula, Indicator, Squares, Support, Term
from subgrad.general import real_form
from subgrad.general.assembly import assemble
from subgrad.general.direct import Direct
from subgrad.general.domains import Domain, dual_domain
from subgrad.general.epigraph import Epigraph
from subgrad.general.lifting import Lifting
from subgrad.general.matrix import Matrix, equilibrate
from subgrad.problem import Problem
from subgrad.sets import Box
from subgrad.vectors import full, length

# Below this many entries of x, a factorisation is quicker than transforms, and allows scaling.
_FEWEST_FOR_TRANSFORMS = 10_000
# A limit this many times farther than z need go, such as 1e20, stands for none.
_OUT_OF_SIGHT = 1e9


class Piece(NamedTuple):
    """h of some rows, with its conjugate `dual` and the set on which that is finite."""

    h: Formula
    dual: Formula
    domain: Domain
    rows: slice

    @classmethod
    def of(cls, h: Formula, rows: slice) -> Piece:
        return cls(h, h.conjugate(), dual_domain(h), rows)

    @property
    def size(self) -> int:
        return self.rows.stop - self.rows.start


class Spectrum(NamedTuple):
    """Rows that are √gain times an operator with `gram_eigenvalues`."""

    rows: slice
    operator: Any
    gain: float


class Iterate(NamedTuple):
    """What a method yields: a primal and a dual point of a model.

    Attributes:
        steps: The steps taken since the last one.
        rays: Directions for z and for y, in which they may be running away.
    """

    z: Array
    y: Array
    steps: int = 1
    rays: tuple[Array, Array] | None = None


@dataclass(frozen=True, eq=False)
class Model:
    """A problem over real z, where origin + basis · z holds x and then the extra variables.

    Attributes:
        basis: A factor for each variable, or a matrix.
        row_scale: Factors under which the rows of K are about equally long, and its columns of
            length 1. They are uniform wherever a prox needs a single step.
        owners: The pieces of each term of the objective, and then of each restriction.
    """

    problem: Problem
    matrix: Matrix
    offset: Array
    cost: Array
    constant: float
    pieces: tuple[Piece, ...]
    origin: Array
    basis: Array
    row_scale: Array
    owners: tuple[slice, ...]
    spectra: tuple[Spectrum, ...] = ()

    def argument(self, z: Array) -> Array:
        return self.matrix.apply(z) + self.offset

    def lifted(self, z: Array) -> Array:
        """x, in real form, and the extra variables."""
        return self.origin + (self.basis * z if self.basis.ndim == 1 else self.basis @ z)

    @cached_property
    def curvature(self) -> Array:
        """The second derivative in each row that belongs to a sum of squares, and else 0."""
        weights = np.zeros(self.offset.size)
        for piece in self.pieces:
            if isinstance(piece.h, Squares):
                weights[piece.rows] = 2 * piece.h.weights
        return weights

    @cached_property
    def direct(self) -> Direct:
        return Direct(self.matrix, curved=not all(isinstance(p.domain, Box) for p in self.pieces))

    @cached_property
    def primal_size(self) -> float:
        """How large an entry of z, or a scaled row, is likely to be."""
        needs, limits = (np.concatenate([np.zeros(0), *parts]) for parts in self._distances)
        sizes = np.concatenate([needs, limits[limits < self._horizon]])
        # Where nothing else opposes a cost, it drives z to the limits, however far they are.
        driven = _median(limits) if self.cost.any() else 0.0
        return _median(sizes) or self._size_by_curvature or driven or 1.0

    @cached_property
    def least_size(self) -> float:
        """The least size that any piece asks of z. A limit that 0 meets asks for none."""
        sizes = [_median(needs) for needs in self._distances[0] if needs.size]
        return min(sizes, default=self._size_by_curvature or 1.0)

    @property
    def _horizon(self) -> float:
        return _OUT_OF_SIGHT * max(self.least_size, 1.0)

    @cached_property
    def _distances(self) -> tuple[list[Array], list[Array]]:
        """From 0, piece by piece: to where z is drawn, and to the limits that only confine it."""
        needs, limits = [], []
        for piece in self.pieces:
            offset, scale = self.offset[piece.rows], self.row_scale[piece.rows]
            region = piece.h.set if isinstance(piece.h, Indicator) else None
            if isinstance(region, Box):
                lower, upper = region.ends
                beyond = np.array([lower - offset, offset - upper]) * scale
                needs.append(beyond.ravel())
                limits.append(-beyond[:, full(lower < upper, piece.size) > 0].ravel())
                continue
            sizes = np.abs(offset) * scale
            if piece.h.finite and not np.any(piece.h.subgradient(offset)):
                limits.append(sizes)  # A hinge that is flat at 0 is a soft limit.
                continue
            if isinstance(piece.h, Epigraph):
                limits.append(offset[-1:] * scale[-1])
                sizes[-1] = -offset[-1] * scale[-1]
            elif np.ndim(radius := getattr(region, "radius", ())) == 0:
                limits.append(sizes + scale * radius / piece.size**0.5)
            needs.append(sizes)
        return list(map(_positive, needs)), list(map(_positive, limits))

    @property
    def _size_by_curvature(self) -> float:
        bend = float(np.max(self.curvature / self.row_scale**2, initial=0.0))
        return length(self.cost) / self.cost.size**0.5 / bend if bend else 0.0

    @cached_property
    def dual_size(self) -> float:
        """How large an entry of y / row_scale is likely to be."""
        return length(self.slopes_at(self.primal_size)) or 1.0

    def slopes_at(self, size: float) -> Array:
        """What the cost and each term add to `dual_size`, where the scaled rows have this size."""
        slopes = [length(self.cost)]
        for piece in self.pieces:
            if piece.h.finite:
                scale = self.row_scale[piece.rows]
                slope = piece.h.subgradient(_alternating(piece.size) * size / scale)
                slopes.append(length(slope / scale))
        return _positive(np.array(slopes) / max(self.offset.size, 1) ** 0.5)

    @cached_property
    def weights(self) -> Array:
        """The likely size of y over that of K z + offset, row by row."""
        return self.row_scale**2 * (self.dual_size / self.primal_size)

    def centred(self, z: Array) -> Model:
        """The same model with its origin at z, so that large offsets cancel once and for all."""
        constant = self.constant + float(self.cost @ z)
        return replace(self, offset=self.argument(z), constant=constant, origin=self.lifted(z))

    def whitened(self) -> Model:
        """The same model in a basis that makes the scaled columns of K orthonormal.

        A Gram matrix squares the condition number, which nearly dependent columns do not survive.
        """
        scaled = self.row_scale[:, None] * self.matrix.dense_rows()
        wide = scaled.shape[0] < scaled.shape[1]
        left, values, right = linalg.svd(scaled, full_matrices=wide)
        rank = np.count_nonzero(values > 8 * EPS * values[0])
        stretch = np.concatenate([values[:rank], np.ones(len(right) - rank)])
        columns = np.zeros(scaled.shape)
        columns[:, :rank] = left[:, :rank] / self.row_scale[:, None]
        cost = right @ self.cost / stretch
        cost[rank:] *= np.abs(cost[rank:]) > 64 * EPS * length(self.cost)
        basis = self.basis[:, None] * right.T / stretch
        return replace(self, matrix=Matrix.of(columns), cost=cost, basis=basis, spectra=())

    @cached_property
    def constraints_only(self) -> Model:
        """The model with nothing left but its indicators, less the bounds that stand for none."""
        pieces = tuple(map(self._as_constraint, self.pieces))
        return replace(self, cost=np.zeros(self.cost.size), constant=0.0, pieces=pieces)

    def _as_constraint(self, piece: Piece) -> Piece:
        h, rows = piece.h, piece.rows
        if isinstance(h, Indicator) and isinstance(h.set, Box):
            offset, reach = self.offset[rows], self._horizon / self.row_scale[rows]
            lower, upper = h.set.ends
            lower = np.where(lower < offset - reach, -np.inf, lower)
            upper = np.where(upper > offset + reach, np.inf, upper)
            return Piece.of(Indicator(Box.between(lower, upper)), rows)
        if isinstance(h, Indicator | Epigraph):
            return piece
        return Piece.of(Support(Box.between(0.0, 0.0)), rows)

    def scaled(self) -> Model:
        """The same model, equilibrated."""
        ties, prior = np.arange(self.offset.size), np.ones(self.offset.size)
        together = [part.rows for part in self.matrix.hidden] + [s.rows for s in self.spectra]
        for piece in self.pieces:
            if isinstance(piece.h, Squares):
                prior[piece.rows] = np.sqrt(piece.h.weights)
            if isinstance(piece.h, Epigraph):
                prior[piece.rows.stop - 1] = 1 / _typical_slope(piece.h.h, self.offset[piece.rows])
            if self.spectra or isinstance(piece.h, Squares) or not piece.h.entrywise:
                together.append(piece.rows)
        for rows in together:
            ties[rows] = ties[rows.start]
        row_scale, columns = equilibrate(self.matrix, ties, prior)
        if self.spectra:
            # A transform diagonalises only if all of x has one scale.
            size = self.problem.size * (2 - self.problem.real)
            columns[:size] = np.median(columns[:size])
        matrix, cost = self.matrix.scaled(columns), columns * self.cost
        return replace(self, matrix=matrix, cost=cost, basis=columns, row_scale=row_scale)


def lift(problem: Problem, write_out: bool = False) -> Model:
    """The problem as a model, in its own units."""
    lifting = Lifting()
    variables = lifting.fresh(problem.size * (2 - problem.real))
    lifting.add_linear(problem.objective, variables)
    terms, owners = problem.whole.terms, []
    for term in terms:
        first = len(lifting.pieces)
        lifting.add_term(term, variables)
        owners.append(slice(first, len(lifting.pieces)))
    if not lifting.pieces:
        # A linear objective alone: a term of weight 0 gives the model a row.
        lifting.add_term(Term.of(Support(Box.between(0.0, 0.0)), 1), variables[:1])

    size, top, pieces = lifting.size, 0, []
    for h, parts in lifting.pieces:
        pieces.append(Piece.of(h, slice(top, top := top + sum(part.size for part in parts))))
    parts = [part for _, own in lifting.pieces for part in own]
    costs = [part.map(size).adjoint(np.ones(1)) for part in lifting.costs if part.blocks]
    spectra = [
        _spectrum(term, pieces[own], problem) for term, own in zip(terms, owners, strict=True)
    ]
    return Model(
        problem=problem,
        matrix=assemble([part.map(size) for part in parts], size, write_out),
        offset=np.concatenate([part.offset for part in parts]),
        cost=sum(costs, np.zeros(size)),
        constant=float(sum(part.offset[0] for part in lifting.costs)),
        pieces=tuple(pieces),
        origin=np.zeros(size),
        basis=np.ones(size),
        row_scale=np.ones(top),
        owners=tuple(owners),
        spectra=tuple(spectrum for spectrum in spectra if spectrum),
    )


def starting_point(model: Model) -> Array:
    """The caller's x0 as a z, for a model that is scaled and no more."""
    x = model.problem.start
    x = x if model.problem.real else real_form.split(x)
    return np.concatenate([x, np.zeros(model.cost.size - x.size)]) / model.basis


def _spectrum(term: Term, pieces: list[Piece], problem: Problem) -> Spectrum | None:
    (operator, columns, scale), *others = term.map.blocks
    if others or columns is not None or len(pieces) != 1 or problem.size < _FEWEST_FOR_TRANSFORMS:
        return None
    if hasattr(operator, "gram_eigenvalues") and operator.input_shape == problem.shape:
        return Spectrum(pieces[0].rows, operator, float(np.mean(np.abs(scale) ** 2)))
    return None


def _typical_slope(h: Formula, offset: Array) -> float:
    """The length of a gradient of h where h(r) ≤ t is likely to bind; `offset` is (r, t) at 0."""
    size = offset.size - 1
    if isinstance(h, Squares):
        level = abs(offset[-1]) or h.value(offset[:-1]) or 1.0
        return 2 * (level * float(np.mean(h.weights))) ** 0.5
    return length(full(h.subgradient(offset[:-1] + _alternating(size)), size)) or 1.0


def _positive(sizes: Array) -> Array:
    return sizes[(sizes > 0) & (sizes < np.inf)]


def _median(sizes: Array) -> float:
    """The lower one, and 0 if there are no sizes."""
    return float(np.sort(sizes)[(sizes.size - 1) // 2]) if sizes.size else 0.0


def _alternating(size: int) -> Array:
    return 1.0 - 2.0 * (np.arange(size) % 2)

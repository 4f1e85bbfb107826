"""A warm-started active-set method for the dual of the bundle subproblem,

    minimise w·Qw / 2 + c·w  over the weights w, where the Gram matrix Q may be singular.

Every row has a kind. The cuts of one term share a kind of 0 or more, and their weights lie on a
simplex. An `INEQUALITY` has a non-negative weight, and an `EQUALITY` a free one.

Each simplex is eliminated by measuring the term's cuts from one of them, its anchor. The other
rows in use form the basis, whose Cholesky factor is updated as rows come and go. So the factor
is never larger than the number of variables, however many terms there are.
"""

import math
from typing import Any, NamedTuple, Self

import numpy as np

from subgrad.arrays import EPS, Array
from subgrad.compiled import inline, lean_kernel
from subgrad.linear.quadratic.cholesky import add_row, append_column, delete_column, solve_in_place

INEQUALITY, EQUALITY = -1, -2

# No row. A plain -1 would have Numba compile every helper once more, for that constant.
_NONE: Any = np.int64(-1)

# A pivot or a slope this small, beside the numbers it came from, is rounding error.
_ROUNDING = 16 * EPS
# In a trade between dependent rows, a smaller share than this is rounding error too.
_LEAST_SHARE = 1e-9
# No change of metric shrinks a pivot to less than this share. The factor has drifted if one does.
_LEAST_KEPT = 0.01
# A cold start takes about two pivots a row. Far more means that rounding has set up a cycle.
_PIVOTS_PER_ROW = 10


class Face(NamedTuple):
    """The dual problem, and the solution that the next one starts from.

    The arrays have room for more rows than there are.

    Attributes:
        anchors: By kind. The negative kinds index the last two, which stay at -1, for none.
        basis_size: One number, which is -1 while the factor does not fit the Gram matrix.
        reduced: The Gram matrix of the rows less their anchors, filled in as it is needed.
    """

    gram: Array
    kinds: Array
    weights: Array
    anchors: Array
    basis: Array
    basis_size: Array
    reduced: Array
    factor: Array
    scratch: Array

    @classmethod
    def empty(cls, room: int, terms: int) -> Self:
        gram, reduced, factor = np.empty((3, room, room))
        kinds, basis = np.zeros((2, room), np.int64)
        anchors, size = np.full(terms + 2, -1), np.full(1, -1)
        return cls(
            gram, kinds, np.zeros(room), anchors, basis, size, reduced, factor, np.empty((4, room))
        )

    def forget_factor(self) -> None:
        self.basis_size[0] = -1


@lean_kernel
def minimize_weights(face: Face, linear: Array) -> bool:
    """Improve the feasible weights of the first `len(linear)` rows until they are optimal.

    A constraint that contradicts those in use would let the objective fall without limit. It is
    passed over, since rounding alone may be the cause, and the answer is then False.
    """
    gram, kinds, weights, anchors, basis, basis_size, reduced, factor, scratch = face
    rows = len(linear)
    weights, slopes, move = weights[:rows], scratch[0, :rows], scratch[1, :rows]
    solution, passed_over = scratch[2], scratch[3]
    for i in range(rows):
        passed_over[i] = 0
    size = basis_size[0] if basis_size[0] >= 0 else _factorise(face, weights, solution)
    entering, sign, stationary, consistent = _NONE, 1.0, False, True
    _find_slopes(gram, linear, weights, slopes)
    for _ in range(_PIVOTS_PER_ROW * (rows + 5)):
        if stationary:
            noise = _find_slopes(gram, linear, weights, slopes)
            entering = _steepest_row(face, linear, weights, slopes, noise, passed_over)
            if entering < 0:
                break
            sign = -1.0 if _reduced(face, slopes, entering) > 0 else 1.0
        if entering >= 0 and _append(face, size, entering, solution):
            size, entering = size + 1, _NONE

        # Newton's step to the least point of the face; or, if the entering row depends on the
        # basis, a trade between them, which has no curvature and goes on until a weight is 0.
        trade = entering >= 0
        for j in range(size):
            row = basis[j]
            solution[j] = -sign * reduced[entering, row] if trade else -_reduced(face, slopes, row)
        solve_in_place(factor, size, solution)
        if trade:
            solution[size] = sign
        _spread(face, size + trade, solution, move)

        step, leaving = _longest_step(face, weights, move, entering)
        if step == math.inf:
            passed_over[entering], entering, consistent = 1, _NONE, False
            continue
        for i in range(rows):
            weights[i] += step * move[i]
            if i == leaving or (kinds[i] != EQUALITY and weights[i] < 0):
                weights[i] = 0.0
        if not trade:  # All that the next step needs of the slopes is right again after this.
            for i in range(rows):
                slopes[i] *= 1 - step
        if step == 0 and stationary and not trade and leaving == basis[size - 1]:
            passed_over[leaving] = 1  # It has only just come in: its slope was noise.
        stationary = leaving < 0
        if stationary:
            continue
        if _remove(face, size, leaving):
            size -= 1
        else:
            anchors[kinds[leaving]], entering = entering, _NONE
    basis_size[0] = size
    return consistent


@inline
def update_factor(face: Face, column: Array, weight: float, scale: float) -> None:
    """Follow the change of the Gram matrix to scale (Q + weight column columnᵀ)."""
    size, factor = face.basis_size[0], face.factor
    extra, sign, stretch = face.scratch[0], math.copysign(1.0, weight), math.sqrt(scale)
    for j in range(size):
        extra[j] = math.sqrt(abs(weight)) * _reduced(face, column, face.basis[j])
    for i in range(size):
        sine = extra[i] / factor[i, i]
        if not 1 + sign * sine**2 > _LEAST_KEPT:
            face.basis_size[0] = -1
            return
        cosine = math.sqrt(1 + sign * sine**2)
        for j in range(np.uint64(i), np.uint64(size)):
            entry = (factor[i, j] + sign * sine * extra[j]) * (1 / cosine)
            extra[j], factor[i, j] = cosine * extra[j] - sine * entry, stretch * entry


@inline
def _factorise(face: Face, weights: Array, scratch: Array) -> int:
    """Anchor each term at its heaviest cut, and factorise. Return the size of the basis."""
    kinds, anchors = face.kinds, face.anchors
    for kind in range(len(anchors)):
        anchors[kind] = -1
    for i in range(len(weights)):
        if kinds[i] >= 0 and (anchors[kinds[i]] < 0 or weights[i] > weights[anchors[kinds[i]]]):
            anchors[kinds[i]] = i
    size = _NONE + 1
    for i in range(len(weights)):
        anchor = anchors[kinds[i]]
        if weights[i] == 0 or i == anchor:
            continue
        if _append(face, size, i, scratch):
            size += 1
        else:
            if anchor >= 0:
                weights[anchor] += weights[i]
            weights[i] = 0.0
    return size


@inline
def _find_slopes(gram: Array, linear: Array, weights: Array, slopes: Array) -> float:
    """Fill in the gradient Qw + c. Return the weighted length of the rows, its scale of error."""
    noise = 0.0
    for j in range(len(slopes)):
        slopes[j] = linear[j]
    for i, weight in enumerate(weights):
        if weight != 0:
            noise += abs(weight) * math.sqrt(abs(gram[i, i]))
            add_row(slopes, weight, gram, i, 0, len(slopes))
    return noise


@inline
def _reduced(face: Face, values: Array, row: int) -> float:
    """A row's value less that of its anchor."""
    anchor = face.anchors[face.kinds[row]]
    return values[row] - (values[anchor] if anchor >= 0 else 0.0)


@inline
def _squared_length(face: Face, row: int) -> float:
    """Of a row and its anchor together."""
    anchor = face.anchors[face.kinds[row]]
    return abs(face.gram[row, row]) + (abs(face.gram[anchor, anchor]) if anchor >= 0 else 0.0)


@inline
def _steepest_row(
    face: Face, linear: Array, weights: Array, slopes: Array, noise: float, passed_over: Array
) -> int:
    """The idle row that lowers the objective fastest for its length, or -1 if none does."""
    steepest, rate = -1, 0.0
    for i in range(len(weights)):
        slope = _reduced(face, slopes, i)
        gain = abs(slope) if face.kinds[i] == EQUALITY else -slope
        if weights[i] == 0 and gain > 0 and not passed_over[i]:
            length = math.sqrt(_squared_length(face, i))
            if gain > max(rate * length, _ROUNDING * (noise * length + abs(linear[i]))):
                steepest, rate = i, gain / length
    return steepest


@inline
def _spread(face: Face, count: int, solution: Array, move: Array) -> None:
    """Turn a move of the basis into one of all the weights, in which the anchors make up."""
    for i in range(len(move)):
        move[i] = 0.0
    for j in range(count):
        row = face.basis[j]
        move[row] = solution[j]
        anchor = face.anchors[face.kinds[row]]
        if anchor >= 0:
            move[anchor] -= solution[j]


@inline
def _longest_step(face: Face, weights: Array, move: Array, entering: int) -> tuple[float, int]:
    """How far the move can go, and the row whose weight then reaches 0, or -1."""
    step, leaving = (1.0 if entering < 0 else math.inf), -1
    negligible = 0.0 if entering < 0 else _LEAST_SHARE**2 * face.gram[entering, entering]
    for i in range(len(move)):
        kind = face.kinds[i]
        if kind == EQUALITY or move[i] >= 0 or weights[i] >= -step * move[i]:
            continue
        rival = entering >= 0 and kind >= 0 and kind == face.kinds[entering]
        if rival or move[i] ** 2 * abs(face.gram[i, i]) >= negligible:
            step, leaving = -weights[i] / move[i], i
    return step, leaving


@inline
def _append(face: Face, size: int, row: int, scratch: Array) -> bool:
    """Write `row` after the basis and its factor. Return whether it is independent of them."""
    anchor = face.anchors[face.kinds[row]]
    own, anchors_own = face.gram[row], face.gram[max(anchor, 0)]
    face.basis[size] = row
    for other in face.basis[: size + 1]:
        shared = _reduced(face, anchors_own, other) if anchor >= 0 else 0.0
        face.reduced[row, other] = _reduced(face, own, other) - shared
    append_column(face.factor, size, face.reduced, face.basis, row, 0.0, scratch)
    return face.factor[size, size] ** 2 > _ROUNDING * _squared_length(face, row) > 0


@inline
def _remove(face: Face, size: int, row: int) -> bool:
    """Take `row` out of use. Return False for an anchor that no row of the basis can follow."""
    basis, factor, kind = face.basis, face.factor, face.kinds[row]
    is_anchor, place = row == face.anchors[kind], -1
    for j in range(size):
        of_its_term = is_anchor and face.kinds[basis[j]] == kind
        if basis[j] == row or (of_its_term and place < 0):
            place = j
        elif of_its_term:
            # The term's first cut is the new anchor, so the factor stays triangular.
            for i in range(place + 1):
                factor[i, j] -= factor[i, place]
    if place < 0:
        return False
    if is_anchor:
        face.anchors[kind] = basis[place]
    delete_column(factor, size, basis, place)
    return True

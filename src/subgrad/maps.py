"""Linear maps between flat vectors that keep the caller's matrices, uncopied and recognisable."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, aslinearoperator

from subgrad.arrays import Array, Values
from subgrad.spectrum import largest_eigenvalue
from subgrad.vectors import full, length

# More blocks than this are merged, so that a long sum costs one product.
_MOST_BLOCKS = 16
# A matrix this full is quicker to multiply as a dense array.
_DENSE_SHARE = 0.25
# Enough random products to tell the size of a row or column to within a factor of about two.
_PROBES = 4


class Block(NamedTuple):
    """x ↦ scale * (matrix @ x[columns]).

    Attributes:
        matrix: A dense array, a sparse array or a `LinearOperator`. None selects and no more.
        columns: Indices, which may repeat, or None for all of x in order.
        scale: One number, or one for each row.
    """

    matrix: Any = None
    columns: Array | None = None
    scale: Values = 1.0

    def apply(self, x: Array) -> Array:
        z = x if self.columns is None else x[self.columns]
        if self.matrix is not None:
            z = (
                self.matrix.matvec(z)
                if isinstance(self.matrix, LinearOperator)
                else self.matrix @ z
            )
        return z if _is_one(self.scale) else self.scale * z

    def adjoint(self, u: Array, size: int) -> Array:
        if not _is_one(self.scale):
            u = self.scale.conjugate() * u
        if isinstance(self.matrix, LinearOperator):
            u = self.matrix.rmatvec(u)
        elif self.matrix is not None:
            u = (self.matrix.T @ u.conj()).conj()
        if self.columns is None:
            return u
        x = np.zeros(size, u.dtype)
        np.add.at(x, self.columns, u)
        return x

    def indices(self, size: int) -> Array:
        """`columns`, spelled out."""
        return np.arange(size) if self.columns is None else self.columns

    def triplets(self, top: int, count: int) -> tuple[Array, Array, Array]:
        """The rows, columns and values of its entries, if it has `count` rows from row `top` on."""
        matrix = self.written_out()
        if matrix is None:
            rows = columns = np.arange(count)
            values = np.ones(count)
        elif sparse.issparse(matrix):
            matrix = matrix.tocoo()
            rows, columns, values = matrix.row, matrix.col, matrix.data
        else:
            rows, columns = np.nonzero(matrix)
            values = matrix[rows, columns]
        columns = columns if self.columns is None else self.columns[columns]
        return top + rows.astype(np.intp), columns, values * full(self.scale, count)[rows]

    def written_out(self) -> Any:
        """`matrix` as a dense or sparse array."""
        if not isinstance(self.matrix, LinearOperator):
            return self.matrix
        if hasattr(self.matrix, "tosparse"):
            return self.matrix.tosparse()
        rows, columns = self.matrix.shape
        if rows < columns:
            return self.matrix.rmatmat(np.eye(rows, dtype=self.matrix.dtype)).conj().T
        return self.matrix.matmat(np.eye(columns, dtype=self.matrix.dtype))


@dataclass(frozen=True, eq=False)
class LinearMap:
    """A sum of blocks, from `size` entries to `rows`.

    `X @ x[:-1] + x[-1]` has two: X on all columns but the last, and the last column repeated.
    `real` says that x is real, so that the adjoint of a complex matrix keeps its real part.
    Results may share memory with arguments: do not write to them.
    """

    blocks: tuple[Block, ...]
    rows: int
    size: int
    real: bool = True

    @classmethod
    def identity(cls, size: int, real: bool = True) -> LinearMap:
        return cls((Block(),), size, size, real)

    @classmethod
    def of(cls, matrix: Any, real: bool = True) -> LinearMap:
        """The map of one matrix."""
        rows, size = matrix.shape
        return cls((Block(matrix),), rows, size, real)

    def apply(self, x: Array) -> Array:
        """A x."""
        z = self.blocks[0].apply(x)
        for block in self.blocks[1:]:
            z = z + block.apply(x)
        return z

    def adjoint(self, u: Array) -> Array:
        """Aᴴ u."""
        if self.is_identity:
            return u.real if self.real else u
        x = self.blocks[0].adjoint(u, self.size)
        for block in self.blocks[1:]:
            x = x + block.adjoint(u, self.size)
        return x.real if self.real else x

    @cached_property
    def selection(self) -> Block | None:
        """The one block of a map that only picks and scales entries, else None."""
        return self.blocks[0] if len(self.blocks) == 1 and self.blocks[0].matrix is None else None

    @cached_property
    def is_identity(self) -> bool:
        block = self.selection
        return block is not None and block.columns is None and _is_one(block.scale)

    @property
    def matrix_free(self) -> bool:
        """Whether `explicit` would have to probe an operator column by column."""
        return any(_is_opaque(block.matrix) for block in self.blocks)

    @cached_property
    def is_complex(self) -> bool:
        """Whether A x can be complex."""
        parts = [part for block in self.blocks for part in (block.matrix, block.scale)]
        return not self.real or any(np.iscomplexobj(part) for part in parts if part is not None)

    def explicit(self) -> Any:
        """The matrix: a dense array if it is rather full, else a CSR array."""
        (matrix, columns, scale), *others = self.blocks
        if not others and isinstance(matrix, np.ndarray) and columns is None:
            return matrix if _is_one(scale) else np.reshape(scale, (-1, 1)) * matrix
        return _assemble([self])

    def dense(self) -> Array:
        matrix = self.explicit()
        return matrix.toarray() if sparse.issparse(matrix) else matrix

    @cached_property
    def norm_bound(self) -> float:
        """An upper bound on ‖A‖₂, within about 1% of it."""
        if self.selection:
            return float(self.adjoint_magnitude(self.magnitude(np.ones(self.size))).max()) ** 0.5
        gram = largest_eigenvalue(lambda x: self.adjoint(self.apply(x)), self.size, self.real, 1e-3)
        return 1.01 * gram**0.5

    def magnitude(self, x: Array) -> Array:
        """|A| |x|, to which the rounding error of A x is proportional."""
        return self._absolute.apply(np.abs(x))

    def adjoint_magnitude(self, u: Array) -> Array:
        """|A|ᵀ |u|."""
        return self._absolute.adjoint(np.abs(u))

    @cached_property
    def _absolute(self) -> LinearMap:
        blocks = tuple(Block(_absolute(b), b.columns, abs(b.scale)) for b in self.blocks)
        return LinearMap(blocks, self.rows, self.size)

    def times(self, factor: Values) -> LinearMap:
        """diag(factor) A."""
        return self._with([Block(b.matrix, b.columns, factor * b.scale) for b in self.blocks])

    def plus(self, other: LinearMap) -> LinearMap:
        """A + B."""
        blocks = list(self.blocks)
        for block in other.blocks:
            alike = [b.matrix is block.matrix and b.columns is block.columns for b in blocks]
            if any(alike):
                k = alike.index(True)
                blocks[k] = block._replace(scale=blocks[k].scale + block.scale)
            else:
                blocks.append(block)
        total = self._with(blocks)
        if len(blocks) > _MOST_BLOCKS and not total.matrix_free:
            return self._with([Block(total.explicit())])
        return total

    def take(self, rows: Array) -> LinearMap:
        """A[rows]."""
        if rows.size == self.rows and np.array_equal(rows, np.arange(self.rows)):
            return self
        blocks = []
        for matrix, columns, scale in self.blocks:
            scale = scale[rows] if np.ndim(scale) else scale
            if matrix is None:
                columns = rows if columns is None else columns[rows]
            elif isinstance(matrix, LinearOperator):
                matrix = _product(sparse.eye_array(self.rows, format="csr")[rows], matrix)
            else:
                matrix = matrix[rows]
            blocks.append(Block(matrix, columns, scale))
        return self._with(blocks, rows.size)

    def by_rows(self) -> LinearMap:
        """The same map, stored so that `take` costs only the rows that it takes."""
        written = [(block, block.written_out()) for block in self.blocks]
        return self._with(
            [b._replace(matrix=m.tocsr() if sparse.issparse(m) else m) for b, m in written]
        )

    def then(self, outer: Any) -> LinearMap:
        """outer @ A."""
        blocks = []
        for matrix, columns, scale in self.blocks:
            left = outer
            if np.ndim(scale):
                left, scale = _product(outer, sparse.diags_array(scale, format="csr")), 1.0
            blocks.append(Block(left if matrix is None else _product(left, matrix), columns, scale))
        return self._with(blocks, outer.shape[0])

    def _with(self, blocks: Sequence[Block], rows: int | None = None) -> LinearMap:
        return LinearMap(tuple(blocks), self.rows if rows is None else rows, self.size, self.real)


def stack(maps: Sequence[LinearMap]) -> LinearMap:
    """The maps one above another, written out."""
    first, rows = maps[0], sum(part.rows for part in maps)
    picks = [part.selection for part in maps if part.selection]
    if len(picks) < len(maps):
        return first._with([Block(_assemble(maps))], rows)
    columns = [pick.indices(first.size) for pick in picks]
    scale = [np.full(part.rows, pick.scale) for part, pick in zip(maps, picks, strict=True)]
    return first._with([Block(None, np.concatenate(columns), np.concatenate(scale))], rows)


def _assemble(maps: Sequence[LinearMap]) -> Any:
    """The matrix of the maps stacked."""
    size, top, placed = maps[0].size, 0, []
    for part in maps:
        placed += [(top, part.rows, block, block.written_out()) for block in part.blocks]
        top += part.rows
    entries = sum(rows if matrix is None else matrix.size for _, rows, _, matrix in placed)
    if entries >= _DENSE_SHARE * top * size and len(placed) <= _MOST_BLOCKS:
        # A few large blocks are copied whole.
        kinds = [np.result_type(b.scale, float if m is None else m.dtype) for *_, b, m in placed]
        dense = np.zeros((top, size), np.result_type(*kinds))
        for start, rows, block, matrix in placed:
            if isinstance(matrix, np.ndarray) and block.columns is None:
                dense[start : start + rows] += np.reshape(block.scale, (-1, 1)) * matrix
            else:
                *places, values = block._replace(matrix=matrix).triplets(start, rows)
                np.add.at(dense.ravel(), places[0] * size + places[1], values)
        return dense
    triplets = [b._replace(matrix=m).triplets(start, rows) for start, rows, b, m in placed]
    *places, values = map(np.concatenate, zip(*triplets, strict=True))
    matrix = sparse.coo_array((values, tuple(places)), shape=(top, size))
    return matrix.toarray() if entries >= _DENSE_SHARE * top * size else matrix.tocsr()


def _product(left: Any, right: Any) -> Any:
    """left @ right, multiplied out unless that would take more room than the factors."""
    if not isinstance(left, LinearOperator) and not isinstance(right, LinearOperator):
        if sparse.issparse(left) and sparse.issparse(right):
            return left @ right
        if left.shape[0] * right.shape[1] <= max(4 * (left.size + right.size), 10**6):
            return left @ right
    outer, inner = aslinearoperator(left), aslinearoperator(right)
    alike = getattr(outer, "input_shape", None) == getattr(inner, "output_shape", None)
    product = outer @ inner if alike else LinearOperator.dot(outer, inner)
    # Picking, scaling or summing its rows or columns leaves an operator no harder to write out.
    for thin, other in ((left, right), (right, left)):
        if sparse.issparse(thin) and thin.nnz <= max(thin.shape) and hasattr(other, "tosparse"):
            product.tosparse = lambda: Block(left).written_out() @ Block(right).written_out()
    return product


def _absolute(block: Block) -> Any:
    """|matrix|; for an operator that hides its entries, a stand-in of rank one."""
    if block.matrix is None:
        return None
    if not _is_opaque(block.matrix):
        return abs(block.written_out())
    # Products with random vectors reveal the lengths of its rows and of its columns.
    random, (rows, columns) = np.random.default_rng(0), block.matrix.shape
    down = np.abs(block.matrix.matmat(random.standard_normal((columns, _PROBES)))).mean(axis=1)
    across = np.abs(block.matrix.rmatmat(random.standard_normal((rows, _PROBES)))).mean(axis=1)
    return aslinearoperator(down[:, None]) @ aslinearoperator(across[None] / (length(across) or 1))


def _is_opaque(matrix: Any) -> bool:
    return isinstance(matrix, LinearOperator) and not hasattr(matrix, "tosparse")


def _is_one(scale: Values) -> bool:
    return isinstance(scale, float) and scale == 1.0

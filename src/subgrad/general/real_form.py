"""Complex terms as real ones. A complex vector becomes its real parts, then its imaginary parts."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import LinearOperator

from subgrad.arrays import Array, Values
from subgrad.formulas import Term
from subgrad.maps import Block, LinearMap
from subgrad.sets import GroupBalls
from subgrad.vectors import full


def split(z: Array) -> Array:
    return np.concatenate([z.real, z.imag])


def join(parts: Array) -> Array:
    return parts[: parts.size // 2] + 1j * parts[parts.size // 2 :]


def twice(values: Values) -> Values:
    """A parameter of each complex entry, for both of its parts."""
    return np.tile(values, 2) if np.ndim(values) else values


def is_complex(term: Term) -> bool:
    return term.map.is_complex or np.iscomplexobj(term.offset)


def real_groups(balls: GroupBalls) -> GroupBalls:
    if balls.labels is None:
        return balls.replace(depth=2 * balls.depth)
    return balls.replace(labels=twice(balls.labels))


def real_matrix(matrix: Any, real_input: bool = False) -> Any:
    """[[Re, -Im], [Im, Re]], or its left half."""
    grid = [[matrix.real, -matrix.imag], [matrix.imag, matrix.real]]
    grid = [row[:1] for row in grid] if real_input else grid
    return sparse.block_array(grid, format="csr") if sparse.issparse(matrix) else np.block(grid)


def real_block(block: Block, like: LinearMap, variables: Array) -> Block:
    """A block of the complex map `like`, acting on the real `variables` that hold its input."""
    columns = block.indices(like.size)
    columns = variables[columns if like.real else np.concatenate([columns, columns + like.size])]
    scale = full(block.scale, like.rows)
    if not LinearMap((block,), like.rows, like.size).matrix_free:
        matrix = block.written_out()
        if isinstance(matrix, np.ndarray):
            matrix = scale[:, None] * matrix
        else:
            weights = sparse.diags_array(scale, format="csr")
            matrix = weights if matrix is None else weights @ matrix
        return Block(real_matrix(matrix, like.real), columns)
    bare = block._replace(columns=None)

    def matvec(parts: Array) -> Array:
        return split(bare.apply(parts.ravel() if like.real else join(parts.ravel())))

    def rmatvec(parts: Array) -> Array:
        image = bare.adjoint(join(parts.ravel()), 0)
        return image.real if like.real else split(image)

    shape = (2 * like.rows, columns.size)
    return Block(LinearOperator(shape, matvec, rmatvec, dtype=float), columns)


def real_embedding(shape: tuple[int, int]) -> Any:
    """The map from the parts of a complex matrix to its `real_matrix`.

    That has the same singular values, each twice.
    """
    size = shape[0] * shape[1]
    real = np.arange(size).reshape(shape)
    sources = np.block([[real, real + size], [real + size, real]]).ravel()
    signs = np.kron([[1.0, -1.0], [1.0, 1.0]], np.ones(shape)).ravel()
    return sparse.csr_array((signs, (np.arange(4 * size), sources)))

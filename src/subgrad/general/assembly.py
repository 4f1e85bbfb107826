"""Stack the rows of a lifted problem into one `Matrix`."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from subgrad.arrays import Array
from subgrad.general.matrix import SMALL, Hidden, Matrix, scale_rows
from subgrad.maps import Block, LinearMap
from subgrad.vectors import full

# Rows with a block this full are kept dense, where BLAS does their work.
_DENSE_SHARE = 0.1


def assemble(maps: Sequence[LinearMap], size: int, write_out: bool) -> Matrix:
    """The maps one above another. With `write_out`, operators are probed for their entries."""
    count = sum(map.rows for map in maps)
    small = count * size <= SMALL
    dense_parts, hidden, triplets, top = [], [], [], 0
    for map in maps:
        rows, top = slice(top, top + map.rows), top + map.rows
        if map.matrix_free and not write_out:
            hidden.append(Hidden.probed(rows, map))
            continue
        blocks = [block._replace(matrix=block.written_out()) for block in map.blocks]
        if small or sum(_entries(block) for block in blocks) >= _DENSE_SHARE * map.rows * size:
            dense_parts.append((rows, blocks))
        else:
            triplets += [block.triplets(rows.start, map.rows) for block in blocks]

    used = np.zeros(count, bool)
    for rows, _ in dense_parts:
        used[rows] = True
    used |= small
    source = np.maximum(np.cumsum(used) - 1, 0)
    dense = np.zeros((np.count_nonzero(used), size))
    for rows, blocks in dense_parts:
        for block in blocks:
            _fill(dense[source[rows.start] : source[rows.stop - 1] + 1], block)
    if small:
        return Matrix(dense, np.zeros((0, 0)), np.zeros(count, int), np.zeros(count), tuple(hidden))
    rest = sparse.csr_array((count, size))
    if triplets:
        at_rows, at_columns, values = (np.concatenate(part) for part in zip(*triplets, strict=True))
        rest = sparse.csr_array((values, (at_rows, at_columns)), shape=(count, size))
        rest.eliminate_zeros()
    return Matrix(rest, dense, source, used.astype(float), tuple(hidden))


def _entries(block: Block) -> int:
    """The entries of a block that are not zero; none for a selection, which is never dense."""
    if isinstance(block.matrix, np.ndarray):
        return int(np.count_nonzero(block.matrix))
    return 0 if block.matrix is None else block.matrix.nnz


def _fill(out: Array, block: Block) -> None:
    columns, scale = block.indices(0), full(block.scale, len(out))
    if block.matrix is None:
        out[np.arange(len(out)), columns] += scale
        return
    matrix = block.matrix.toarray() if sparse.issparse(block.matrix) else block.matrix
    matrix = matrix if np.all(scale == 1) else scale_rows(scale, matrix)
    if np.all(np.diff(columns) == 1):
        out[:, columns[0] : columns[-1] + 1] += matrix
    else:
        np.add.at(out.T, columns, matrix.T)

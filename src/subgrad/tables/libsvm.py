"""LIBSVM text: on each line a label, then `index:value` pairs."""

import io
import re
from collections.abc import Iterator

import numpy as np
import polars as pl

from subgrad.tables.names import quoted
from subgrad.tables.table import Table

LABEL = "label"

# Comments and rows without any pair may come before the first pair.
_START = re.compile(
    rb"(\s*+(#.*+|[-+.0-9eE]++ *+\r?)\n)*+\s*+[-+.0-9eE]++[ \t]++(qid|\d++):[-+.\d]"
)


def is_libsvm(data: bytes) -> bool:
    """Whether text starts as a LIBSVM file does."""
    return _START.match(data, endpos=100_000) is not None


def read_libsvm(data: bytes, source: str) -> Table:
    """Read the file. Each column is named by its index as written, so none ever shifts."""
    from sklearn.datasets import load_svmlight_file

    try:
        matrix, labels = load_svmlight_file(io.BytesIO(data), zero_based=True)
        if not (np.isfinite(matrix.data).all() and np.isfinite(labels).all()):
            raise ValueError("a number is not finite")
    except (ValueError, OverflowError) as error:
        for number, fields in _rows(data):
            _check_row(fields, f"{source}, row {number}")
        raise ValueError(f"{source} is not valid LIBSVM text: {error}") from None
    numbers = (n for n, line in enumerate(io.BytesIO(data), 1) if line.lstrip()[:1] not in b"#")
    return Table(pl.DataFrame({LABEL: labels}), source, np.fromiter(numbers, int), indexed=matrix)


def _rows(data: bytes) -> Iterator[tuple[int, list[str]]]:
    for number, line in enumerate(io.BytesIO(data), start=1):
        if fields := line.partition(b"#")[0].decode(errors="replace").split():
            yield number, fields


def _check_row(fields: list[str], place: str) -> None:
    number = r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?"
    if not re.fullmatch(number, fields[0]):
        raise ValueError(f"{place}: the label {quoted(fields[0])} is not a number.")
    previous = -1
    for pair in (field for field in fields[1:] if not field.startswith("qid:")):
        if not re.fullmatch(rf"\d{{1,99}}:{number}", pair):
            raise ValueError(f"{place}: {quoted(pair)} is not of the form index:number.")
        index = int(pair.partition(":")[0])
        if not previous < index < 2**31:
            raise ValueError(f"{place}, column {index}: indices must rise and stay below 2^31.")
        previous = index

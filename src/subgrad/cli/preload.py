"""Loading the solvers takes about a second, which can pass while a large file is read."""

import importlib
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import subgrad

# A smaller file is read at once, and a mistake in it should not have to wait for the imports.
_LARGE_BYTES = 4_000_000


@contextmanager
def loading_solvers_beside(file: Path) -> Iterator[None]:
    """Load the solvers on another thread during the block, if `file` is a large table."""
    with ThreadPoolExecutor(1) as pool:
        if _is_large_table(file):
            pool.submit(_warm_up)  # Whatever fails here fails again in the fit, which reports it.
        yield


def _is_large_table(file: Path) -> bool:
    """Not LIBSVM text: its reader imports scikit-learn too, which two threads must not do."""
    from subgrad.tables.libsvm import is_libsvm

    if file.suffix not in (".csv", ".tsv", ".parquet", ".xlsx") or not file.is_file():
        return False
    with file.open("rb") as stream:
        return file.stat().st_size > _LARGE_BYTES and not is_libsvm(stream.read(100_000))


def _warm_up() -> None:
    importlib.import_module("subgrad.cli.fitting")
    subgrad.Lasso().fit([[0.0], [1.0]], [0.0, 1.0])  # Numba sets itself up at its first call.

"""Importing the solvers is most of a fit's time: keep it small, and hide it behind the reading."""

import importlib
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import subgrad

# A smaller file is read at once, and a mistake in it should not have to wait for the imports.
_LARGE_BYTES = 10_000_000


@contextmanager
def loading_solvers_beside(file: Path) -> Iterator[None]:
    """Load the solvers by the end of the block: on another thread if `file` is large.

    Only for a process that does nothing else, since pandas cannot be imported for a moment.
    """
    if _is_large_table(file):
        importlib.import_module("subgrad.tables.reading")
        with ThreadPoolExecutor(1) as pool:
            loading = pool.submit(_warm_up)
            yield
            loading.result()
    else:
        yield
        _import_without_pandas("sklearn.model_selection")


def _is_large_table(file: Path) -> bool:
    """Not LIBSVM text: its reader imports scikit-learn too, which two threads must not do."""
    from subgrad.tables.libsvm import is_libsvm

    if file.suffix not in (".csv", ".tsv", ".parquet") or not file.is_file():
        return False
    with file.open("rb") as stream:
        return file.stat().st_size > _LARGE_BYTES and not is_libsvm(stream.read(100_000))


def _warm_up() -> None:
    _import_without_pandas("sklearn.model_selection")
    subgrad.Lasso().fit([[0.0], [1.0]], [0.0, 1.0])  # Numba sets itself up at its first call.


def _import_without_pandas(module: str) -> None:
    """scikit-learn imports pandas if it can, which takes as long as a fit. It only gets arrays."""
    sys.modules.setdefault("pandas", None)  # type: ignore[arg-type]
    try:
        importlib.import_module(module)
    finally:
        if sys.modules["pandas"] is None:
            del sys.modules["pandas"]

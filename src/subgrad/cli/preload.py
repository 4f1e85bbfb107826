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
# Not LIBSVM text: its reader imports scikit-learn too, and two threads must not do so at once.
_SUFFIXES = {".csv", ".tsv", ".parquet"}


@contextmanager
def loading_solvers_beside(file: Path) -> Iterator[None]:
    """Load the solvers by the end of the block: on another thread if `file` is large."""
    if _SUFFIXES & set(file.suffixes) and file.is_file() and file.stat().st_size > _LARGE_BYTES:
        importlib.import_module("subgrad.tables.reading")
        with ThreadPoolExecutor(1) as pool:
            loading = pool.submit(_warm_up)
            yield
            loading.result()
    else:
        yield
        _import_without_pandas("sklearn.model_selection")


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

"""A folder or pattern of Parquet files, as batches that can each be read alone."""

from __future__ import annotations

import glob
import re
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path
from urllib.parse import unquote

import polars as pl

from subgrad.tables.names import listed, quoted
from subgrad.tables.table import Table

# A batch holds about this many cells: 32 MB of numbers.
_CELLS_PER_BATCH = 2**22
_SUFFIXES = {".parquet", ".parq", ".pq", ""}
# What Hive and Spark call the folder of the rows whose cell is empty.
_EMPTY_KEY = "__HIVE_DEFAULT_PARTITION__"


@dataclass(frozen=True)
class Batch:
    """Rows `start` to `stop` of one file, of which the first is row `first` of all the files.

    `keys` are the cells that its folders state, as in year=2024/.
    """

    path: str
    source: str
    start: int
    stop: int
    first: int
    columns: list[str]
    keys: dict[str, str | None]

    def __len__(self) -> int:
        return self.stop - self.start

    def only(self, names: set[str]) -> Batch:
        """The same rows, with other columns never read."""
        return replace(self, columns=[name for name in self.columns if name in names])

    def read(self) -> Table:
        """The rows."""
        keys = (pl.lit(value, pl.String).alias(name) for name, value in self.keys.items())
        rows = _scan(self.path).slice(self.start, len(self)).with_columns(keys)
        try:
            frame = rows.select(pl.selectors.by_name(self.columns)).collect()
        except pl.exceptions.PolarsError as error:
            raise ValueError(f"{self.source} is damaged or incomplete: {error}") from None
        return Table.from_frame(frame, self.source, self.start + 1)


def find_batches(name: str) -> list[Batch]:
    """The batches of a Parquet file, or of those in a folder or matching a pattern, in order."""
    batches: list[Batch] = []
    first = 0
    for path, keys in find_files(name):
        try:
            own = _scan(str(path)).collect_schema().names()
            count = _scan(str(path)).select(pl.len()).collect().item()
        except pl.exceptions.PolarsError as error:
            raise ValueError(f"{path} is not a complete Parquet file: {error}") from None
        keys = {key: value for key, value in keys.items() if key not in own}
        columns = batches[0].columns if batches else [*own, *keys]
        if odd := {*own, *keys} ^ set(columns):
            pair = f"{batches[0].source} and {path}"
            raise ValueError(f"Only one of {pair} has {listed(sorted(odd))}.")
        parts = 1 + count * len(columns) // (_CELLS_PER_BATCH + 1)
        for start, stop in pairwise(count * part // parts for part in range(parts + 1)):
            place = str(path.absolute()), str(path)
            batches.append(Batch(*place, start, stop, first + start, columns, keys))
        first += count
    return [batch for batch in batches if len(batch)] or batches[:1]


def join(frames: list[pl.DataFrame], source: str) -> pl.DataFrame:
    """The rows of one frame after another, though their files chose different types."""
    try:
        return pl.concat(frames, how="vertical_relaxed")
    except pl.exceptions.PolarsError as error:
        raise ValueError(f"The files of {source} disagree on a column's type: {error}") from None


def find_files(name: str) -> list[tuple[Path, dict[str, str | None]]]:
    """Each file and its keys. Names that start with _ or . are the writer's own notes."""
    literal = Path(name).exists()
    found: dict[Path, dict[str, str | None]] = {}
    for match in map(Path, [name] if literal else glob.glob(name, recursive=True)):
        for path in match.rglob("*") if match.is_dir() else [match]:
            below = path.relative_to(match).parts if literal else _below_wildcard(path, name)
            hidden = any(part.startswith(("_", ".")) and "=" not in part for part in below)
            if (
                path.is_file()
                and not hidden
                and (path == match or path.suffix.lower() in _SUFFIXES)
            ):
                pairs = (map(unquote, part.split("=", 1)) for part in below[:-1] if "=" in part)
                found[path] = {key: None if v == _EMPTY_KEY else v for key, v in pairs}
    if not found:
        raise ValueError(f"Found no Parquet files in {quoted(name, limit=200)}.")
    return sorted(found.items(), key=lambda item: _in_counting_order(item[0]))


def _below_wildcard(path: Path, pattern: str) -> tuple[str, ...]:
    fixed = next(i for i, part in enumerate(Path(pattern).parts) if glob.escape(part) != part)
    return path.parts[fixed:]


def _in_counting_order(path: Path) -> list[str | int]:
    """part.2 comes before part.10, as Dask wrote them."""
    return [int(p) if i % 2 else p for i, p in enumerate(re.split("([0-9]+)", str(path)))]


def _scan(path: str) -> pl.LazyFrame:
    return pl.scan_parquet(path, glob=False, hive_partitioning=False)

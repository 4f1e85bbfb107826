"""The options that say how to read a table, which `fit` and `predict` share."""

from __future__ import annotations

import glob
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from subgrad.tables.table import Request, Table

File = Annotated[
    str,
    typer.Argument(
        metavar="FILE",
        help="CSV or TSV (gzipped too), Parquet, xlsx or LIBSVM text; a folder or quoted pattern of"
        " Parquet files; - is standard input.",
    ),
]
Encoding = Annotated[
    str, typer.Option(metavar="NAME", help="The encoding of a text file, such as cp1252.")
]
Decimal = Annotated[
    str | None, typer.Option(metavar="point|comma", help="The decimal mark, if it is in doubt.")
]
Sheet = Annotated[str | None, typer.Option(metavar="NAME", help="The sheet of a workbook.")]
Scheduler = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help="Work on Parquet files on this Dask cluster.")
]

_MARKS = {"point": ".", "dot": ".", ".": ".", "comma": ",", ",": ","}


def names_many_files(file: str) -> bool:
    """Whether it is a folder, or a pattern such as sales-*.parquet."""
    return Path(file).is_dir() or (glob.escape(file) != file and not Path(file).exists())


def files_in(file: str) -> list[str | Path]:
    """The files that will be read."""
    if not names_many_files(file):
        return [file]
    from subgrad.tables.parquet import find_files

    return [path for path, _ in find_files(file)]


def read(
    file: str, request: Request, encoding: str, decimal: str | None, sheet: str | None
) -> Table:
    """Read the table, showing that this is under way if it takes long."""
    from subgrad.progress import Progress
    from subgrad.tables.reading import read_table

    if decimal is not None and decimal not in _MARKS:
        raise ValueError("--decimal must be point or comma.")
    request = replace(request, encoding=encoding, decimal=_MARKS.get(decimal or ""), sheet=sheet)
    with Progress("Reading"):
        return read_table(file, request)

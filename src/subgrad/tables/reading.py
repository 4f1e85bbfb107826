"""Open a file of any supported format. Its first bytes tell which, so that pipes work too."""

import codecs
import gzip
import io
import os
import sys
import zlib
from pathlib import Path

import polars as pl

from subgrad.tables import limits
from subgrad.tables.delimited import read_delimited
from subgrad.tables.libsvm import is_libsvm, read_libsvm
from subgrad.tables.table import Request, Table
from subgrad.tables.totals import without_totals

_GZIP, _PARQUET, _WORKBOOK = b"\x1f\x8b", b"PAR1\x15", (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_STREAM_IT = "A folder of Parquet files is streamed, and may be of any size."
_NAME_ENCODING = "Name its encoding, as in --encoding cp1252 or --encoding utf-16."


def read_table(path: str | os.PathLike[str], request: Request) -> Table:
    """Read CSV, TSV, Parquet, a workbook or LIBSVM text, perhaps gzipped; "-" is standard input."""
    source = "standard input" if path == "-" else str(path)
    data = _read_bytes(path, source)
    try:
        if data.startswith(_GZIP):
            data = _gunzip(data, source)
        if data.startswith(_PARQUET):
            return _read_parquet(data, source)
    except (EOFError, OSError, zlib.error, pl.exceptions.PolarsError) as error:
        raise ValueError(f"{source} is damaged or incomplete: {error}") from None
    if data.startswith(_WORKBOOK):
        from subgrad.tables.workbook import read_workbook

        table = read_workbook(data, source, request)
    elif is_libsvm(data := _as_utf8(data, source, request.encoding)):
        return read_libsvm(data, source)
    else:
        table = read_delimited(data, source, request)
    return without_totals(table, in_place=request.keeps_empty_rows)


def _read_bytes(path: str | os.PathLike[str], source: str) -> bytes:
    limit = limits.MAX_BYTES
    if path == "-":
        data = limits.read_just_past(sys.stdin.buffer, limit)
    else:
        size = Path(path).stat().st_size
        limits.require_at_most(size, limit, "bytes", source, _STREAM_IT)
        with Path(path).open("rb") as stream:  # A pipe does not tell its size.
            data = stream.read() if size else limits.read_just_past(stream, limit)
    limits.require_at_most(len(data), limit, "bytes", source, _STREAM_IT)
    return data


def _gunzip(packed: bytes, source: str) -> bytes:
    limit = limits.unpacked_limit(len(packed))
    data = limits.read_just_past(gzip.GzipFile(fileobj=io.BytesIO(packed)), limit)
    limits.require_at_most(len(data), limit, "bytes once unpacked", source, "Unpack it first.")
    return data


def _read_parquet(data: bytes, source: str) -> Table:
    scan = pl.scan_parquet(io.BytesIO(data))
    width, height = len(scan.collect_schema()), scan.select(pl.len()).collect().item()
    limits.require_at_most(width, limits.MAX_COLUMNS, "columns", source)
    limits.require_at_most(width * height, limits.MAX_PARQUET_CELLS, "cells", source, _STREAM_IT)
    return Table.from_frame(scan.collect(), source)


def _as_utf8(data: bytes, source: str, encoding: str) -> bytes:
    try:
        if not (encoding == "utf-8" and data.isascii()):  # Spares a large file two copies.
            data = data.decode(encoding).encode().removeprefix(codecs.BOM_UTF8)
    except LookupError:
        raise ValueError(f"--encoding {encoding} is not known; try cp1252 or utf-16.") from None
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        problem = f"{source}, line {line}: the text is not {encoding}."
        raise ValueError(f"{problem} {_NAME_ENCODING}") from None
    if b"\0" in data[:4]:  # UTF-16 without a byte-order mark decodes without an error.
        raise ValueError(f"{source} is not {encoding} text. {_NAME_ENCODING}")
    return data

"""Open a file of any supported format. Its first bytes tell which, so that pipes work too."""

import codecs
import gzip
import io
import os
import sys
import zlib
from pathlib import Path

import polars as pl

from subgrad.tables.delimited import read_delimited
from subgrad.tables.libsvm import is_libsvm, read_libsvm
from subgrad.tables.table import Request, Table

_GZIP, _PARQUET, _WORKBOOK = b"\x1f\x8b", b"PAR1\x15", (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


def read_table(path: str | os.PathLike[str], request: Request) -> Table:
    """Read CSV, TSV, Parquet, a workbook or LIBSVM text, perhaps gzipped; "-" is standard input."""
    source = "standard input" if path == "-" else str(path)
    data = sys.stdin.buffer.read() if path == "-" else Path(path).read_bytes()
    try:
        if data.startswith(_GZIP):
            data = gzip.decompress(data)
        if data.startswith(_PARQUET):
            return Table.from_frame(pl.read_parquet(io.BytesIO(data)), source)
    except (EOFError, OSError, zlib.error, pl.exceptions.PolarsError) as error:
        raise ValueError(f"{source} is damaged or incomplete: {error}") from None
    if data.startswith(_WORKBOOK):
        from subgrad.tables.workbook import read_workbook

        return read_workbook(data, source, request)
    data = _as_utf8(data, source, request.encoding)
    return read_libsvm(data, source) if is_libsvm(data) else read_delimited(data, source, request)


def _as_utf8(data: bytes, source: str, encoding: str) -> bytes:
    try:
        if encoding == "utf-8" and data.isascii():  # Spares a large file two copies.
            return data
        return data.decode(encoding).encode().removeprefix(codecs.BOM_UTF8)
    except LookupError:
        raise ValueError(f"--encoding {encoding} is not known; try cp1252 or utf-16.") from None
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        advice = "Name its encoding, as in --encoding cp1252 or --encoding utf-16."
        raise ValueError(f"{source}, line {line}: the text is not {encoding}. {advice}") from None

"""How large an input may be. Each limit lies above real use, and is checked before the work."""

from typing import Protocol

# A file is held in memory several times over; more belongs in a folder of Parquet files.
MAX_BYTES = 4 * 2**30
MAX_PARQUET_CELLS = 10**9
# A sheet is loaded as a full rectangle, twice, at some 50 bytes a cell.
MAX_SHEET_CELLS = 10**8
# A column costs about 0.2 ms, however short it is.
MAX_COLUMNS = 200_000
MAX_MODEL_BYTES = 2**30
# Tables shrink 3 to 30 times. One of nearly all zeros shrinks more, and may still reach the floor.
_MAX_EXPANSION, _EXPANSION_FLOOR = 100, 2**28
_CHUNK = 2**24


class Readable(Protocol):
    def read(self, size: int, /) -> bytes: ...


def require_at_most(count: int, limit: int, unit: str, source: str, advice: str = "") -> None:
    """Refuse a source that has more than `limit` of something."""
    if count > limit:
        raise ValueError(f"{source} has more than {limit:,} {unit}, the limit. {advice}".strip())


def unpacked_limit(packed: int) -> int:
    """The bytes that a compressed file of this size may expand to."""
    return min(max(_MAX_EXPANSION * packed, _EXPANSION_FLOOR), MAX_BYTES)


def read_just_past(stream: Readable, limit: int) -> bytes:
    """All of a stream, or enough of it to show that it exceeds `limit`."""
    chunks, size = [], 0
    while size <= limit and (chunk := stream.read(_CHUNK)):
        chunks.append(chunk)
        size += len(chunk)
    return b"".join(chunks)

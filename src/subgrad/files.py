"""Write a file completely or not at all."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def atomic_path(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a draft of the same name, which replaces `path` once the block has succeeded."""
    path = Path(path)
    if path.exists() and not path.is_file():
        yield path  # A device or a pipe, such as /dev/stdout, must not be replaced.
        return
    path = path.resolve()  # Write through a link, not over it.
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".subgrad-") as folder:
        draft = Path(folder, path.name)
        yield draft
        with draft.open("r+b") as written:
            os.fsync(written.fileno())
        if path.exists():
            shutil.copymode(path, draft)
        draft.replace(path)

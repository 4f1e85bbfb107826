"""What the subcommands share: exit codes, safe printing and checks of output paths."""

import os
import sys
import unicodedata
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

import typer

BAD_INPUT = 2
NOT_PROVED = 3

# Control characters, line breaks, lone surrogates and the marks that reverse the text's direction.
_UNSAFE_CATEGORIES = {"Cc", "Cs", "Zl", "Zp"}
_UNSAFE_DIRECTIONS = {"LRE", "RLE", "LRO", "RLO", "PDF", "LRI", "RLI", "FSI", "PDI"}


def option(metavar: str | None, help: str, *names: str, **limits: Any) -> Any:
    """An option whose default is not worth showing."""
    return typer.Option(*names, metavar=metavar, help=help, show_default=False, **limits)


def printable(text: str) -> str:
    r"""Spell out the characters that a terminal would obey instead of showing.

    >>> print(printable("größe\x1b[2J"))
    größe\x1b[2J
    """
    return "".join(
        ascii(letter)[1:-1]
        if unicodedata.category(letter) in _UNSAFE_CATEGORIES
        or unicodedata.bidirectional(letter) in _UNSAFE_DIRECTIONS
        else letter
        for letter in text
    )


def tell(message: str) -> None:
    """Print one line on standard error, which leaves standard output to the result."""
    typer.echo(printable(message), err=True)


def check_outputs(outputs: Iterable[Path | None], inputs: Iterable[str | Path]) -> None:
    """Refuse, before any work, an output that cannot be written or would replace another file."""
    taken = set(map(_input_identity, inputs))
    for path in filter(None, outputs):
        if _identity(path) in taken:
            raise ValueError(f"{path} is named twice; writing it would overwrite the other use.")
        if path.is_dir():
            raise ValueError(f"{path} is a folder; name a file to write.")
        if not path.parent.is_dir():
            raise ValueError(f"Cannot write {path}: there is no folder {path.parent}.")
        if not os.access(path if path.exists() else path.parent, os.W_OK):
            raise ValueError(f"Cannot write {path}: permission denied.")
        taken.add(_identity(path))


def _identity(path: Path) -> object:
    """The same for all names of a file: links, and other letter cases where those are alike."""
    if path.is_file():
        status = path.stat()
        return status.st_dev, status.st_ino
    return os.path.realpath(path)


def _input_identity(name: str | Path) -> object:
    """Standard input may be a file too, as after `< table.csv`."""
    if name == "-":
        with suppress(OSError):
            status = os.fstat(sys.stdin.fileno())
            return status.st_dev, status.st_ino
    return _identity(Path(name))

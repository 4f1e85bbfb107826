"""Match the names that people type to the names in a file."""

import difflib
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable

# A list of choices that is longer than this no longer helps.
_NAMES_SHOWN = 12
_GAPS = re.compile(r"[\s_.]+")


def loosely(name: str) -> str:
    """The form in which "Stack Loss", "stack_loss" and "stack.loss" are equal."""
    return _GAPS.sub(" ", unicodedata.normalize("NFKC", name).casefold()).strip()


def literal(name: str) -> str:
    """Polars reads "*" and "^...$" as patterns. With a space after it, such a name is a name."""
    return f"{name} " if name == "*" or name[:1] + name[-1:] == "^$" else name


def alphabetical(name: str) -> tuple[str, str]:
    """A key for sorting, under which letter case comes last."""
    return name.casefold(), name


def listed(names: Iterable[str]) -> str:
    """The first few names, quoted."""
    names = list(names)
    shown = ", ".join(map(quoted, names[:_NAMES_SHOWN]))
    return shown if len(names) <= _NAMES_SHOWN else f"{shown} and {len(names) - _NAMES_SHOWN} more"


def quoted(text: str, limit: int = 60) -> str:
    """A user's text for a message, cut if it is long."""
    return f"'{text}'" if len(text) <= limit else f"'{text[:limit]}…'"


def counted(count: int, noun: str) -> str:
    """For example "1 row" or "1,200 rows"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


class Names:
    """The names of the columns, sheets or models (the `kind`) that `owner` has.

    >>> Names(["stack.loss", "Air.Flow"], "column", "the file").find("air flow")
    'Air.Flow'
    """

    def __init__(self, names: Iterable[str], kind: str, owner: str) -> None:
        self._kind, self._owner = kind, owner
        self._spellings: dict[str, list[str]] = defaultdict(list)
        for name in names:
            self._spellings[loosely(name)].append(name)

    def __contains__(self, typed: str) -> bool:
        return loosely(typed) in self._spellings

    def find(self, typed: str) -> str:
        """The name that `typed` stands for; the error suggests the nearest one."""
        matches = self._spellings.get(loosely(typed), [])
        if typed in matches:
            return typed
        if len(matches) == 1:
            return matches[0]
        if matches:
            raise ValueError(f"{quoted(typed)} could be any of {listed(matches)}; type it exactly.")
        if nearest := difflib.get_close_matches(loosely(typed), self._spellings, n=1):
            advice = f"Did you mean {quoted(self._spellings[nearest[0]][0])}?"
        else:
            advice = f"It has {listed(names[0] for names in self._spellings.values())}."
        raise ValueError(f"{self._owner} has no {self._kind} {quoted(typed)}. {advice}")

    def find_all(self, typed: Iterable[str]) -> list[str]:
        """Find each entry, as one name or else as names separated by commas."""
        parts = (
            part for entry in typed for part in ([entry] if entry in self else entry.split(","))
        )
        return list(dict.fromkeys(self.find(part) for part in parts if part.strip()))

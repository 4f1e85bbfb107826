"""docs/api.md lists every public name and no other, with arguments that exist."""

import inspect
import re
from pathlib import Path

import subgrad as sg

PAGE = (Path(__file__).parents[1] / "docs" / "api.md").read_text("utf-8")
ROWS = dict(re.findall(r"^\| `([\w.]+)(.*?)` \|", PAGE, re.MULTILINE))


def public(module, prefix=""):
    for name in module.__all__:
        value = getattr(module, name)
        if inspect.ismodule(value):
            yield from public(value, f"{prefix}{name}.")
        else:
            yield prefix + name, value


def test_the_reference_lists_exactly_the_public_names():
    assert ROWS.keys() == dict(public(sg)).keys()


def test_the_arguments_shown_exist():
    for name, value in public(sg):
        shown = re.findall(r"(?:\(|, )\*?([A-Za-z]\w*)", ROWS.get(name, ""))
        assert not shown or set(shown) <= set(inspect.signature(value).parameters), name

import base64
from html.parser import HTMLParser
from pathlib import Path
from xml.etree import ElementTree

import polars as pl
import pytest

ODD = '<script src="x">$\\frac$ & {{ 7 * 7 }}'


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.links, self.text = set(), [], ""
        self.feed(Path(path).read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


@pytest.mark.parametrize(
    ("options", "section", "pictures"),
    [("--target rent --alpha 5", "Residuals", 4), ("--target band", "Confusion matrix", 3)],
)
def test_the_page_is_complete_self_contained_and_keeps_names_as_text(
    subgrad, flats, options, section, pictures
):
    frame = flats[0].rename({"area": ODD}).with_columns(pl.col("band").replace("top", "<b>top"))
    frame.write_csv("odd.csv")
    found = subgrad(
        f"fit {Path.cwd()}/odd.csv {options} --report r.html --json --use floor --use", ODD
    ).json()
    page = Page("r.html")
    for words in [ODD, section, "Regularisation path", "Cross-validation curve", "Proved optimal"]:
        assert words in page.text
    assert f"{found['lower_bound']:.12g}" in page.text
    assert str(Path.cwd()) not in page.text
    assert not page.tags & {"script", "b"}
    assert len(page.links) == pictures
    prefix = "data:image/svg+xml;base64,"
    drawings = [base64.b64decode(link.removeprefix(prefix), validate=True) for link in page.links]
    assert any(ODD[:25] in "".join(ElementTree.fromstring(svg).itertext()) for svg in drawings)

"""The manual's examples run: a page's Python blocks in one namespace, and its commands."""

import re
import shlex
import shutil
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import polars as pl
import pytest
from PIL import Image

from subgrad.cli import main

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)
# A command, up to any redirection or comment. Those that need a cluster are left out.
COMMAND = re.compile(r"(?:^|&& )subgrad ((?:fit|predict|mri) (?!.*--scheduler)[^>#\n]*)", re.M)


def pages_with(pattern):
    pages = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
    found = [page for page in pages if pattern.search(page.read_text("utf-8"))]
    return pytest.mark.parametrize("page", found, ids=lambda page: page.name)


@pytest.mark.filterwarnings("ignore:FigureCanvasAgg is non-interactive")
@pages_with(BLOCK)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    plt.switch_backend("Agg")
    text, namespace = page.read_text("utf-8"), {"__name__": "__main__"}
    for block in BLOCK.finditer(text):
        # Blank lines in front make a traceback point at the page's own line.
        padding = "\n" * text.count("\n", 0, block.start(1))
        exec(compile(padding + block[1], str(page), "exec"), namespace)
    plt.close("all")


@pytest.fixture
def readers_files(tmp_path, monkeypatch):
    """A folder with the files that the manual supposes its reader to have."""
    monkeypatch.chdir(tmp_path)
    shutil.copytree(ROOT / "examples", "examples")
    Path("sales").mkdir()
    wine = pl.read_csv("examples/wine.csv")
    wine.rename({"alcohol": "price"}).write_parquet("sales/2024-01.parquet")
    square = np.pad(np.full((16, 16), 200, np.uint8), 8)
    Image.fromarray(square).save("photo.png")
    kspace = np.fft.fftshift(np.fft.fft2(square)) * (np.arange(32) % 3 > 0)
    np.save("kspace.npy", kspace)
    np.savez("scan.npz", kspace=kspace)


@pages_with(COMMAND)
def test_commands_run(page, readers_files):
    for command in COMMAND.findall(page.read_text("utf-8")):
        with pytest.raises(SystemExit) as stop:
            main(shlex.split(command))
        assert stop.value.code == 0, command

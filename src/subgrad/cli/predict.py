"""`subgrad predict`: apply a saved model to the rows of a table."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from subgrad.cli import file_options
from subgrad.cli.file_options import Decimal, Encoding, File, Scheduler, Sheet
from subgrad.cli.terminal import check_outputs, tell
from subgrad.files import atomic_path


def predict(
    model_file: Annotated[Path, typer.Argument(metavar="MODEL", help="A file from `fit --out`.")],
    file: File,
    out: Annotated[
        Path | None,
        typer.Option("--out", "-o", metavar="FILE", help="Write here, not to the screen."),
    ] = None,
    keep: Annotated[
        list[str] | None, typer.Option(metavar="COLUMNS", help="Copy these, such as an identifier.")
    ] = None,
    encoding: Encoding = "utf-8",
    decimal: Decimal = None,
    sheet: Sheet = None,
    scheduler: Scheduler = None,
) -> None:
    """Predict each row of a table with a saved model, as CSV.

    Columns are matched by name. An empty number takes its training mean, and a category that was
    never seen counts as the most common one.
    """
    check_outputs([out], [model_file, *file_options.files_in(file)])

    from subgrad.cli.folders import cluster_at, map_batches
    from subgrad.cli.predictions import predict_batch, predict_table
    from subgrad.tables.model import load_model

    model = load_model(model_file)
    with cluster_at(scheduler) as client:
        if scheduler or file_options.names_many_files(file):
            parts = map_batches(partial(predict_batch, model, keep or ()), file, client)
        else:
            request = model.request()
            request = replace(request, as_text=(*request.as_text, *(keep or ())))
            table = file_options.read(file, request, encoding, decimal, sheet)
            for note in table.notes:
                tell(note)
            parts = iter([predict_table(model, keep or (), table)])
        if out is None:
            replaced = _write(parts, partial(typer.echo, nl=False))
        else:
            with atomic_path(out) as draft, draft.open("wb") as stream:
                replaced = _write(parts, stream.write)
    for note in model.preprocessing.describe(replaced):
        tell(note)


def _write(
    parts: Iterable[tuple[Iterable[bytes], Counter[str]]], write: Callable[[bytes], object]
) -> Counter[str]:
    """Write each part's text, and add up their counts of cells that were empty or unseen."""
    replaced = Counter[str]()
    for chunks, counts in parts:
        replaced += counts
        for chunk in chunks:
            write(chunk)
    return replaced

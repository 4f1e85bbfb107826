"""`subgrad predict`: apply a saved model to the rows of a table."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from subgrad.cli import file_options
from subgrad.cli.file_options import Decimal, Encoding, File, Sheet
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
) -> None:
    """Predict each row of a table with a saved model, as CSV.

    Columns are matched by name. An empty number takes its training mean, and a category that was
    never seen counts as the most common one.
    """
    check_outputs([out], [model_file, file])

    from subgrad.cli.predictions import csv_chunks, prediction_frame
    from subgrad.tables.model import load_model

    model = load_model(model_file)
    request = model.request()
    request = replace(request, as_text=(*request.as_text, *(keep or ())))
    table = file_options.read(file, request, encoding, decimal, sheet)
    frame, replaced = prediction_frame(model, table, keep or ())
    for note in [*table.notes, *model.preprocessing.describe(replaced)]:
        tell(note)
    if out is None:
        for chunk in csv_chunks(frame):
            typer.echo(chunk, nl=False)
    else:
        with atomic_path(out) as draft, draft.open("wb") as stream:
            stream.writelines(csv_chunks(frame))

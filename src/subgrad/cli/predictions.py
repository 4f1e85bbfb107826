"""Predictions as CSV in which the user's text stays text."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

import polars as pl

from subgrad.cli.terminal import printable
from subgrad.tables.cells import as_text
from subgrad.tables.model import TableModel
from subgrad.tables.names import quoted
from subgrad.tables.parquet import Batch
from subgrad.tables.preprocessing import count_replaced
from subgrad.tables.table import Table

# Bounds the text held in memory at once.
_ROWS_PER_CHUNK = 200_000
_FORMULA, _HARMLESS = r"^\s*[=+\-@]", r"^\s*[+-]?([0-9]*[.,]?[0-9]+([eE][+-]?[0-9]+)?)?\s*$"


def predict_table(
    model: TableModel, keep: Sequence[str], table: Table, header: bool = True
) -> tuple[Iterable[bytes], Counter[str]]:
    """The predictions as CSV, and the counts of cells that were empty or unseen."""
    frame, replaced = prediction_frame(model, table, keep)
    return csv_chunks(frame, header), replaced


def predict_batch(
    model: TableModel, keep: Sequence[str], batch: Batch
) -> tuple[Iterable[bytes], Counter[str]]:
    """`predict_table` for one of many batches, in a form that can leave a worker."""
    chunks, replaced = predict_table(model, keep, batch.read(), header=batch.first == 0)
    return list(chunks), replaced


def prediction_frame(
    model: TableModel, table: Table, keep: Sequence[str]
) -> tuple[pl.DataFrame, Counter[str]]:
    """One row for each of the table's, and the counts of cells that were empty or unseen."""
    matrix, replaced = model.preprocessing.transform(table)
    scores = model.scores(matrix)
    if model.quantiles and model.outputs:
        columns = {"prediction": scores[:, model.central]}
        columns |= {
            f"quantile_{q}": values for q, values in zip(model.outputs, scores.T, strict=True)
        }
    else:
        columns = {"prediction": model.decide(scores)}
    if model.has_probabilities:
        shares = zip(model.classes or [], model.probabilities(scores).T, strict=True)
        columns |= {f"probability_{label}": values for label, values in shares}
    kept = [table.columns[name] for name in table.names.find_all(keep)]
    for column in kept:
        if column.name in columns:
            raise ValueError(
                f"Cannot keep {quoted(column.name)}: the output has that name already."
            )
    frame = pl.DataFrame([*kept, *(pl.Series(*column) for column in columns.items())])
    return frame, count_replaced(replaced)


def csv_chunks(frame: pl.DataFrame, header: bool = True) -> Iterator[bytes]:
    """The frame as UTF-8 CSV, piece by piece."""
    names = _inert(pl.Series(frame.columns))
    frame = pl.DataFrame(
        [
            (column if column.dtype.is_numeric() else _inert(column)).alias(name)
            for name, column in zip(names, frame, strict=True)
        ]
    )
    for start in range(0, max(frame.height, 1), _ROWS_PER_CHUNK):
        chunk = frame.slice(start, _ROWS_PER_CHUNK)
        yield chunk.write_csv(include_header=header and not start).encode()


def _inert(column: pl.Series) -> pl.Series:
    """Text that neither a terminal nor a spreadsheet would act on."""
    text = as_text(column)
    odd = text.filter(text.str.contains(r"[\p{C}\p{Zl}\p{Zp}]")).unique()
    text = text.replace({cell: printable(cell) for cell in odd})
    formula = text.str.contains(_FORMULA) & ~text.str.contains(_HARMLESS)
    return ("'" + text).zip_with(formula, text)

"""`subgrad fit`: from a table to a checked model."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from subgrad.cli import file_options
from subgrad.cli.file_options import Decimal, Encoding, File, Scheduler, Sheet
from subgrad.cli.models import MODELS, Settings
from subgrad.cli.preload import loading_solvers_beside
from subgrad.cli.terminal import NOT_PROVED, check_outputs, option, tell

if TYPE_CHECKING:
    from subgrad.tables.dataset import Dataset

Columns = list[str] | None


def fit(
    file: File,
    target: Annotated[
        str | None, option("COLUMN", "The column to predict.", "--target", "-t")
    ] = None,
    model: Annotated[
        str | None, option("NAME", f"One of {', '.join(MODELS)}.", "--model", "-m")
    ] = None,
    alpha: Annotated[float | None, option("A", "The penalty's strength.")] = None,
    c: Annotated[
        float | None, option("C", "The loss's weight in logistic and SVM models.", "-C", "--C")
    ] = None,
    out: Annotated[Path | None, option("FILE", "Save the model as JSON.", "--out", "-o")] = None,
    report: Annotated[Path | None, option("FILE", "Write a report as one HTML page.")] = None,
    as_json: Annotated[
        bool, option(None, "Print the result as one JSON object.", "--json")
    ] = False,
    use: Annotated[
        Columns, option("COLUMNS", "Predict from these only.", "--use", "--columns")
    ] = None,
    drop: Annotated[Columns, option("COLUMNS", "Leave these out.")] = None,
    categorical: Annotated[Columns, option("COLUMNS", "Treat these as categories.")] = None,
    numeric: Annotated[
        Columns, option("COLUMNS", "Treat these as numbers; dates count in days.")
    ] = None,
    weights: Annotated[str | None, option("COLUMN", "The weight of each row.")] = None,
    balanced: Annotated[
        bool, option(None, "Give each class the same total weight.", "--balanced")
    ] = False,
    quantile: Annotated[
        list[str] | None,
        option("Q", "Quantiles to fit, such as 0.1,0.5,0.9.", "--quantile", "--quantiles"),
    ] = None,
    l1_ratio: Annotated[
        float | None, option("R", "From 0 (ridge) to 1 (Lasso).", min=0, max=1)
    ] = None,
    delta: Annotated[
        float | None, option("D", "Residuals past this are outliers to huber.")
    ] = None,
    epsilon: Annotated[float | None, option("E", "Residuals within this cost svr nothing.")] = None,
    group: Annotated[
        Columns, option("COLUMNS", "Keep or drop these together; once per group.")
    ] = None,
    unpenalised: Annotated[
        Columns, option("COLUMNS", "Never shrink these.", "--unpenalised", "--unpenalized")
    ] = None,
    positive: Annotated[bool, option(None, "Allow no negative coefficient.", "--positive")] = False,
    standardize: Annotated[bool, typer.Option(help="Penalise on the standardised scale.")] = True,
    intercept: Annotated[bool, typer.Option(help="Fit an intercept.")] = True,
    folds: Annotated[int, typer.Option(metavar="K", min=0, help="Folds of cross-validation.")] = 5,
    seed: Annotated[int, typer.Option(metavar="N", help="Seeds the shuffle into folds.")] = 0,
    one_se: Annotated[
        bool, option(None, "Take the simplest model within one standard error.", "--one-se")
    ] = False,
    tol: Annotated[float, typer.Option(metavar="T", help="The relative gap to prove.")] = 1e-6,
    max_iter: Annotated[int | None, option("N", "Stop after this many steps.", min=1)] = None,
    encoding: Encoding = "utf-8",
    decimal: Decimal = None,
    sheet: Sheet = None,
    scheduler: Scheduler = None,
) -> None:
    """Fit a sparse or robust linear model to a table.

    Without --model, the target decides between lasso and sparse-logistic. Without --alpha or -C,
    cross-validation chooses the penalty. COLUMNS are names separated by commas.

    Exits with 0 on success, 2 on bad input, and 3 if the fit fell short of --tol.
    """
    settings = Settings(
        model=model,
        alpha=alpha,
        C=c,
        l1_ratio=l1_ratio,
        quantiles=_quantiles(quantile or []),
        delta=delta,
        epsilon=epsilon,
        groups=group or (),
        unpenalised=unpenalised or (),
        positive=positive,
        balanced=balanced,
        standardize=standardize,
        intercept=intercept,
        folds=folds,
        seed=seed % 2**32,
        one_se=one_se,
        tol=tol,
        max_iter=max_iter,
    )
    check_outputs([out, report], file_options.files_in(file))

    from subgrad.cli.folders import cluster_at, prepare_files
    from subgrad.tables.dataset import prepare
    from subgrad.tables.learning import Selection
    from subgrad.tables.table import Request

    selection = Selection(use or (), drop or (), categorical or (), numeric or ())
    request = Request(expected=(target,) if target else (), as_text=tuple(selection.categorical))
    with cluster_at(scheduler):
        if scheduler or file_options.names_many_files(file):
            data = prepare_files(file, target, weights, settings, selection, bool(scheduler))
        else:
            with loading_solvers_beside(Path(file)):
                table = file_options.read(file, request, encoding, decimal, sheet)
                data = prepare(table, target, weights, settings.classify, selection)
                del table  # The fit can use its memory.
        _fit_and_tell(data, settings, out, report, as_json)


def _fit_and_tell(
    data: "Dataset", settings: Settings, out: Path | None, report: Path | None, as_json: bool
) -> None:
    from subgrad.cli import summary
    from subgrad.cli.fitting import analyse

    analysis = analyse(data, settings, with_path=report is not None)
    if out:
        analysis.model.save(out)
    if report:
        from subgrad.cli.report import write_report

        write_report(analysis, report)
    typer.echo(
        json.dumps(summary.as_json(analysis), indent=1) if as_json else summary.as_text(analysis)
    )
    for path in filter(None, [out, report]):
        tell(f"Wrote {path}.")
    if not analysis.result.success:
        raise typer.Exit(NOT_PROVED)


def _quantiles(typed: list[str]) -> tuple[float, ...]:
    try:
        return tuple(sorted({float(part) for entry in typed for part in entry.split(",")}))
    except ValueError:
        raise ValueError("--quantile takes numbers, as in 0.9 or 0.1,0.5,0.9.") from None

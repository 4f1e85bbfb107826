"""The list of subcommands, and the one place where a user's mistake becomes a message."""

import atexit
import functools
import gc
import warnings
from collections.abc import Sequence
from typing import Annotated

import typer

import subgrad
from subgrad.cli.fit import fit
from subgrad.cli.mri import mri
from subgrad.cli.predict import predict
from subgrad.cli.terminal import BAD_INPUT, tell

# The libraries' imports make about this many lasting objects. Searching them for garbage, again and
# again and once more on exit, would take a third of a small fit's time.
_OBJECTS_PER_COLLECTION = 500_000

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,  # Importing Rich would double the time that --help takes.
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
app.command()(fit)
app.command()(predict)
app.command()(mri)


def _show_version(asked: bool) -> None:
    if asked:
        typer.echo(f"subgrad {subgrad.__version__}")
        raise typer.Exit


@app.callback()
def _subgrad(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """Fit sparse and robust models, with a proof of how close each is to the best possible."""


def main(arguments: Sequence[str] | None = None) -> None:
    """Run the command line. The library reports bad input as `ValueError` or `OSError`."""
    if arguments is None:  # A program that calls us keeps its own settings.
        gc.set_threshold(_OBJECTS_PER_COLLECTION)
        atexit.register(gc.freeze)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("default", UserWarning)
            once = functools.cache(tell)  # Each fold may raise the same warning.
            warnings.showwarning = lambda message, *_: once(f"Warning: {message}")
            app(arguments, prog_name="subgrad")
    except (ValueError, OSError) as error:
        if isinstance(error, OSError) and error.filename:
            tell(f"Error: {error.filename}: {error.strerror}")
        else:
            tell(f"Error: {error}")
        raise SystemExit(BAD_INPUT) from None

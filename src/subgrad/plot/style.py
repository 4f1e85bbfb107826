"""What the pictures share."""

from matplotlib.axes import Axes

from subgrad.functions.function import Function

INK, ACCENT, FAINT = "#1f3b57", "#d95f02", "#b8c0c8"

# A longer formula would not fit over the axes.
_LONGEST_TITLE = 25


def axes(ax: Axes | None) -> Axes:
    """The caller's axes, or new ones."""
    if ax is None:
        import matplotlib.pyplot as plt

        ax = plt.subplots(figsize=(5.5, 4), layout="constrained")[1]
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def name(f: Function) -> str:
    return repr(f) if len(repr(f)) <= _LONGEST_TITLE else "f"


def require_size(f: Function, size: int, picture: str) -> None:
    """Refuse a function of another number of real variables."""
    if f.variable is not None and (f.variable.size != size or f.variable.is_complex):
        raise ValueError(
            f"{picture} draws a function of {size} real variable{'s' * (size > 1)}, but this "
            f"one's variable has shape {f.variable.shape}."
        )

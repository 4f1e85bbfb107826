"""Saved results as text: a line for the terminal, and the page and chart of the docs."""

import math
import os
import platform
from collections.abc import Iterable, Mapping, Sequence
from importlib import metadata
from pathlib import Path
from string import Template

import psutil

from benchmarks.workloads import OURS, Measurement, Race, Suite

_GOAL = 2.0  # Times as fast as the fastest peer.


def machine() -> str:
    """The hardware, and the versions that every timing depends on."""
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    models = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    versions = (f"{name} {metadata.version(name)}" for name in ("NumPy", "SciPy", "Numba"))
    return (
        f"{next(models, platform.machine())}, {os.cpu_count()} cores, "
        f"{psutil.virtual_memory().total / 2**30:.0f} GiB, {platform.system()}; "
        f"Python {platform.python_version()}, {', '.join(versions)}"
    )


def summary(workload: Race | Measurement, row: dict) -> str:
    """One workload's result on one line."""
    cells = _race_cells if isinstance(workload, Race) else _measurement_cells
    return " | ".join(cells(workload, row))


def figure(entry: Mapping, unit: str) -> str:
    """A contender's cost, or why it has none."""
    if "cost" in entry:
        return ("about " if entry.get("rough") else "") + _amount(entry["cost"], unit)
    if "over" in entry:
        return f"over {_amount(entry['over'], 's', digits=2)}"
    return "misses the accuracy" if "missed" in entry else "failed"


def write_page(results: Sequence[tuple[Suite, dict]], page: Path) -> None:
    """Write the page, and its chart beside it, from each suite and its saved rows."""
    results = [(suite, rows) for suite, rows in results if rows]
    ratios = {
        suite.title: {
            race.name: ratio
            for race in suite.workloads
            if isinstance(race, Race) and (ratio := _ratio(rows.get(race.name, {}))) is not None
        }
        for suite, rows in results
    }
    flat = sorted((r, title, name) for title, each in ratios.items() for name, r in each.items())
    short = [(title, name, f"{ratio:.2f}×") for ratio, title, name in flat if ratio < _GOAL]
    rows = [row for _, rows in results for row in rows.values()]
    versions = {version for row in rows for version in row.get("versions", [])}
    _draw({title: list(each.values()) for title, each in ratios.items() if each}, page)
    text = Template(Path(__file__).with_name("page.md").read_text("utf-8")).substitute(
        races=len(flat),
        won=len(flat) - len(short),
        lost=sum(ratio < 1 for ratio, *_ in flat),
        short=_table(["Section", "Workload", "Ratio"], short) or "There are none.",
        suites="\n\n".join(_section(suite, rows) for suite, rows in results),
        machines=". ".join(sorted({row["machine"] for row in rows})),
        versions=", ".join(sorted(versions, key=str.lower)),
    )
    page.write_text(text, "utf-8")


def _section(suite: Suite, rows: dict) -> str:
    done = [workload for workload in suite.workloads if workload.name in rows]
    races = [_race_cells(w, rows[w.name]) for w in done if isinstance(w, Race)]
    plain = [_measurement_cells(w, rows[w.name]) for w in done if isinstance(w, Measurement)]
    header = ["Workload", "subgrad", "At default `tol`", "Best peer", "Ratio", "Others"]
    parts = [
        f"## {suite.title}",
        suite.notes.strip(),
        _table(header, races),
        _table(["Measurement", "Measured", "Target"], plain),
    ]
    return "\n\n".join(filter(None, parts))


def _table(header: Sequence[str], rows: Sequence[Iterable[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows] if rows else []
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def _standings(row: dict) -> tuple[list, list]:
    """Our (name, entry) pairs as listed, and the peers' with the best first."""
    pairs = row.get("contenders", {}).items()
    peers = [pair for pair in pairs if not pair[0].startswith(OURS)]
    peers.sort(key=lambda pair: (pair[1].get("cost", math.inf), pair[1].get("over", math.inf)))
    return [pair for pair in pairs if pair not in peers], peers


def _ratio(row: dict) -> float | None:
    """The best peer's cost over that of our first contender; 0 if only a peer finished."""
    ours, peers = _standings(row)
    if not ours or not peers:
        return None
    entry, peer = ours[0][1], peers[0][1]
    cost = peer.get("cost", peer.get("over") if row["unit"] == "s" else None)
    return None if cost is None else cost / entry.get("cost", math.inf)


def _race_cells(race: Race, row: dict) -> list[str]:
    ours, peers = _standings(row)
    entry, ratio = ours[0][1] if ours else {}, _ratio(row)
    named = [f"{name} {figure(each, race.unit)}" for name, each in [*peers, *ours[1:]]]
    bound = "over " if peers and "over" in peers[0][1] else ""
    return [
        race.name,
        figure(entry, race.unit) if entry else "",
        _amount(entry["default"], race.unit) if entry.get("default") else "",
        named.pop(0) if peers else "",
        "" if ratio is None else f"**{bound}{_amount(ratio, '×', digits=2)}**",
        ", ".join(named),
    ]


def _measurement_cells(measurement: Measurement, row: dict) -> list[str]:
    value, unit = row["value"], measurement.unit
    targets = [
        f"{words} {_amount(bound, unit)}" + (" (**missed**)" if sign * (value - bound) > 0 else "")
        for words, bound, sign in [
            ("at least", measurement.at_least, -1),
            ("at most", measurement.at_most, 1),
        ]
        if bound is not None
    ]
    return [measurement.name, _amount(value, unit), ", ".join(targets)]


def _amount(value: float, unit: str, digits: int = 3) -> str:
    if unit == "s" and value < 1:
        value, unit = 1000 * value, "ms"
    number = f"{value:,.0f}" if value >= 10**digits - 0.5 else f"{value:.{digits}g}"
    return f"{number}{unit}" if unit in ("×", "%", "") else f"{number} {unit}"


def _draw(ratios: Mapping[str, Sequence[float]], page: Path) -> None:
    """A dot for each race, a line of dots for each suite."""
    import matplotlib
    from matplotlib.figure import Figure

    chart = Figure(figsize=(8, 1.2 + 0.5 * len(ratios)), layout="constrained")
    axes = chart.subplots()
    for line, values in enumerate(ratios.values()):
        heights = [line + 0.12 * (rank % 5 - 2) for rank in range(len(values))]
        colours = ["tab:blue" if value >= 1 else "tab:red" for value in sorted(values)]
        axes.scatter(sorted(values), heights, c=colours, alpha=0.8, linewidths=0)
    axes.axvline(1, color="black", linewidth=1)
    axes.axvline(_GOAL, color="grey", linewidth=1, linestyle=":")
    axes.set(xscale="log", xlabel="Best peer's cost ÷ subgrad's, one dot a race")
    axes.xaxis.set_major_locator(matplotlib.ticker.LogLocator(subs=(1, 2, 5)))
    axes.xaxis.set_major_formatter("{x:g}×")
    axes.xaxis.set_minor_formatter("")
    axes.set_yticks(range(len(ratios)), list(ratios))
    axes.set_ylim(max(len(ratios), 1) - 0.5, -0.5)
    axes.spines[["top", "right"]].set_visible(False)
    with matplotlib.rc_context({"svg.hashsalt": OURS}):  # The same results give the same file.
        chart.savefig(page.with_suffix(".svg"), metadata={"Date": None, "Creator": None})

"""Learn from a training table which columns are features, and how to encode each."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from subgrad.arrays import Array
from subgrad.tables import cells, roles
from subgrad.tables.features import (
    EMPTY_LEVEL,
    Category,
    Date,
    Feature,
    Indexed,
    Number,
    count_spellings,
    merge_spellings,
)
from subgrad.tables.names import Names, counted, listed, quoted
from subgrad.tables.preprocessing import Preprocessing
from subgrad.tables.table import Table


@dataclass(frozen=True)
class Selection:
    """The user's say on columns, as typed. A column named here is never left out on a guess."""

    use: Sequence[str] = ()
    drop: Sequence[str] = ()
    categorical: Sequence[str] = ()
    numeric: Sequence[str] = ()


@dataclass
class Findings:
    """What to tell the user: the columns left out, each with its reason, and other notes."""

    left_out: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


def learn_preprocessing(
    table: Table, selection: Selection, reserved: Sequence[str], training: Array
) -> tuple[Preprocessing, Findings]:
    """Learn from the rows where `training` is true; `reserved` names the target and the weights."""
    if table.indexed is not None:
        return Preprocessing([_learn_indexed(table.filter(training), selection)]), Findings()
    use, drop, categorical, numeric = (
        set(table.names.find_all(typed))
        for typed in (selection.use, selection.drop, selection.categorical, selection.numeric)
    )
    if both := categorical & numeric:
        raise ValueError(f"{listed(sorted(both))} cannot be both --categorical and --numeric.")
    named = use | categorical | numeric
    names = [name for name in table.frame.columns if name not in reserved]
    chosen = [name for name in names if name not in drop and (name in use or not use)]
    learner = _Learner(table, training, named, is_only=len(chosen) == 1)
    findings = learner.findings
    findings.left_out = dict.fromkeys(sorted(set(names) - set(chosen)), "as asked")
    features: list[Feature] = []
    for name in chosen:
        outcome: Feature | str
        if name in categorical:
            outcome = learner.category(name)
        else:
            outcome = learner.feature(name, must_be_number=name in numeric)
        if isinstance(outcome, str):
            findings.left_out[name] = outcome
        else:
            features.append(outcome)
    if not features:
        reasons = "".join(f" {quoted(n)}: {why}." for n, why in list(findings.left_out.items())[:5])
        raise ValueError(f"{table.source} has no column left to predict from.{reasons}")
    preprocessing = Preprocessing(features)
    name, count = Counter(preprocessing.feature_names).most_common(1)[0]
    if count > 1:
        raise ValueError(f"{quoted(name)} names both a column and a level; rename the column.")
    return preprocessing, findings


@dataclass
class _Learner:
    """Turns a column into a feature, or into the reason why it is none."""

    table: Table
    training: Array
    named: set[str]
    is_only: bool
    findings: Findings = field(default_factory=Findings)

    def __post_init__(self) -> None:
        self._first = self.table.frame.columns[0]
        self._rows = slice(None) if self.training.all() else self.training

    def feature(self, name: str, must_be_number: bool) -> Feature | str:
        may_guess = name not in self.named
        if may_guess and roles.has_no_name(name):
            return "no name, so taken for row labels"
        content = roles.content(self.table, name)
        if content in ("empty", "other"):
            return "empty" if content == "empty" else "neither numbers nor text"
        if content == "date":
            if may_guess:
                return "dates or times; --numeric counts dates in days"
            return self._number(Date, name, cells.days(self.table, name))
        column = self.table.columns[name]
        is_text = content == "text" and not must_be_number
        is_id = may_guess and roles.named_as_identifier(name)
        # Identifiers such as "17", "A-18" and "19" are no column of numbers with a stray word.
        mixed_id = is_id and column.dtype == pl.String
        if ((may_guess and is_text) or mixed_id) and roles.all_differ(column):
            return "an identifier or free text: nearly every row differs"
        if is_text:
            return self.category(name)
        values = cells.numbers(self.table, name, roles.stray_advice(name))
        if is_id:
            codes = values[~np.isnan(values)]
            if roles.is_whole(codes) and len(np.unique(codes)) > 2:
                return "an identifier, by its name; --categorical or --numeric keeps it"
        if (
            may_guess
            and not self.is_only
            and roles.numbers_rows(name, values, self.table.rows, name == self._first)
        ):
            return "row numbers; --numeric keeps them"
        return self._number(Number, name, values)

    def category(self, name: str) -> Category | str:
        tally = count_spellings(self.table.columns[name].filter(self.training))
        counts = merge_spellings(tally)
        self.findings.notes += _describe_merges(name, tally, counts)
        if len(counts) < 2:
            return "the same in every row"
        self.findings.notes += describe_empty_level(name, counts[EMPTY_LEVEL])
        return Category.of(name, counts)

    def _number(self, kind: type[Number], name: str, values: Array) -> Number | str:
        values = values[self._rows]
        if (empty := np.isnan(values)).any():
            values = values[~empty]
        if not len(values):
            return "empty"
        if values.min() == values.max():
            return "the same in every filled row" if empty.any() else "the same in every row"
        return kind(name, float(values.mean()))


def describe_empty_level(name: str, count: int) -> list[str]:
    """The note on a category's empty cells, if it has any."""
    note = f"{quoted(name)}: {counted(count, 'empty cell')} took the level {quoted(EMPTY_LEVEL)}."
    return [note] if count else []


def _describe_merges(name: str, tally: Counter[str], levels: Counter[str]) -> list[str]:
    """The note on labels that were taken for another spelling of a level, if there are any."""
    labels = {cells.label(spelling) for spelling in tally.keys() - levels.keys()} - levels.keys()
    merged = sorted(label for label in labels if label.casefold() not in cells.MISSING)
    note = f"{quoted(name)}: read {listed(merged)} as other spellings of its levels."
    return [note] if merged else []


def _learn_indexed(table: Table, selection: Selection) -> Indexed:
    assert table.indexed is not None
    if selection.categorical:
        raise ValueError("--categorical does not apply to LIBSVM text, which holds only numbers.")
    indices = np.unique(table.indexed.indices)
    if selection.use or selection.drop:
        names = Names(map(str, indices), "column", table.source)
        use, drop = ([int(n) for n in names.find_all(t)] for t in (selection.use, selection.drop))
        indices = np.setdiff1d(use or indices, drop)
    if not len(indices):
        raise ValueError(f"{table.source} has no column left to predict from.")
    return Indexed("index:value", indices.tolist())

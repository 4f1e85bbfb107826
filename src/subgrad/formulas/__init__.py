"""Convex functions of flat vectors, as solvers see them: a `Sum` of terms h(A x + b)."""

from subgrad.formulas.base import Formula
from subgrad.formulas.black_box import BlackBox
from subgrad.formulas.elastic import Elastic, ElasticLoss
from subgrad.formulas.exponential import Logistic, LogSumExp
from subgrad.formulas.maximum import Maximum, Sublevel
from subgrad.formulas.squares import Envelope, Squares
from subgrad.formulas.sums import Sum
from subgrad.formulas.support import Indicator, Support
from subgrad.formulas.term import Term

__all__ = [
    "BlackBox",
    "Elastic",
    "ElasticLoss",
    "Envelope",
    "Formula",
    "Indicator",
    "LogSumExp",
    "Logistic",
    "Maximum",
    "Squares",
    "Sublevel",
    "Sum",
    "Support",
    "Term",
]

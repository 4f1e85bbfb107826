"""A loss of Xw + b plus a penalty on w, solved to a proved duality gap.

Build `Rows`, a `Loss` and a `Penalty` into a `Problem`. `solve_path` then solves it at some
strengths of the penalty, and `iterates` yields the certified points on the way.
"""

from subgrad.linear.data import Data, Point, Rows
from subgrad.linear.design import predict
from subgrad.linear.iterate import Iterate
from subgrad.linear.losses import (
    LogisticLoss,
    Loss,
    MultinomialLoss,
    ResidualLoss,
    hinge_loss,
    huber_loss,
    pinball_loss,
    squared_loss,
    tube_loss,
)
from subgrad.linear.path import MESSAGES, Path, largest_strength, solve_path
from subgrad.linear.penalty import Penalty
from subgrad.linear.problem import Problem
from subgrad.linear.solve import iterates, method_name, uncentre, warm_start

__all__ = [
    "MESSAGES",
    "Data",
    "Iterate",
    "LogisticLoss",
    "Loss",
    "MultinomialLoss",
    "Path",
    "Penalty",
    "Point",
    "Problem",
    "ResidualLoss",
    "Rows",
    "hinge_loss",
    "huber_loss",
    "iterates",
    "largest_strength",
    "method_name",
    "pinball_loss",
    "predict",
    "solve_path",
    "squared_loss",
    "tube_loss",
    "uncentre",
    "warm_start",
]

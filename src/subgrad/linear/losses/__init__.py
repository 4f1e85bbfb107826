"""The loss of a row as a function of its scores z, and the dual variable u = -∂loss/∂z."""

from subgrad.linear.losses.base import Fit, Formulas, Loss
from subgrad.linear.losses.curvature import Curvature
from subgrad.linear.losses.logistic import LogisticLoss
from subgrad.linear.losses.multinomial import MultinomialLoss
from subgrad.linear.losses.residual import (
    ResidualLoss,
    hinge_loss,
    huber_loss,
    pinball_loss,
    squared_loss,
    tube_loss,
)

__all__ = [
    "Curvature",
    "Fit",
    "Formulas",
    "LogisticLoss",
    "Loss",
    "MultinomialLoss",
    "ResidualLoss",
    "hinge_loss",
    "huber_loss",
    "pinball_loss",
    "squared_loss",
    "tube_loss",
]

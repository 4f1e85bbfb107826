"""Closed convex sets. One type serves as constraint and as subdifferential."""

from subgrad.sets.algebra import Cone, Hull, Image, MinkowskiSum
from subgrad.sets.balls import Ball, GroupBalls, L1Ball, NuclearBall, SpectralBall
from subgrad.sets.base import Set
from subgrad.sets.boxes import Box, Empty, Point
from subgrad.sets.polyhedra import AffineSet, ConvexHull, Halfspace, Simplex

__all__ = [
    "AffineSet",
    "Ball",
    "Box",
    "Cone",
    "ConvexHull",
    "Empty",
    "GroupBalls",
    "Halfspace",
    "Hull",
    "Image",
    "L1Ball",
    "MinkowskiSum",
    "NuclearBall",
    "Point",
    "Set",
    "Simplex",
    "SpectralBall",
]

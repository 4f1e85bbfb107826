"""The Held-Karp bound on the length of a travelling salesman's tour.

A tour is a 1-tree in which every city has degree 2. Relaxing the degrees leaves a spanning tree.
"""

import numpy as np
from scipy.sparse.csgraph import minimum_spanning_tree
from scipy.spatial.distance import cdist

import subgrad as sg

cities = np.random.default_rng(0).uniform(0, 1000, (80, 2))
distances = cdist(cities, cities)


def least_one_tree(multipliers):
    """A tree on all cities but the first, which joins it by its two shortest edges."""
    weights = distances + multipliers[:, None] + multipliers
    # SciPy takes 0 for a missing edge. Adding a constant to all edges changes no tree.
    tree = minimum_spanning_tree(weights[1:, 1:] - weights.min() + 1)
    edges = np.zeros_like(distances)
    edges[1:, 1:][tree.nonzero()] = 1
    edges[0, 1 + weights[0, 1:].argsort()[:2]] = 1
    excess_degree = (edges + edges.T).sum(axis=0) - 2
    return (edges * distances).sum() + multipliers @ excess_degree, excess_degree, edges + edges.T


found = sg.lagrangian_dual(least_one_tree, len(cities), equalities=True)
print(f"No tour is shorter than {found.bound:.2f} ({found.nfev} trees, {found.status}).")
print(f"The shortest 1-tree alone gives {least_one_tree(np.zeros(len(cities)))[0]:.2f}.")
print(f"{(found.x > 0.999).sum() // 2} edges are in every tree of the recovered average.")

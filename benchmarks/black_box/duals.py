"""Lagrangian duals of set covering, assignment and the travelling salesman, turned to minima."""

import csv
import gzip
from pathlib import Path

import numba
import numpy as np
from scipy import sparse
from scipy.spatial import distance_matrix

from benchmarks.black_box.counting import Problem


def _instance(folder: Path, name: str, column: str) -> tuple[str, float]:
    """The text of an instance, and its reference value."""
    with (folder / "reference.csv").open() as table:
        row = next(row for row in csv.DictReader(table) if row["file"].split(".")[0] == name)
    with (gzip.open if row["file"].endswith(".gz") else open)(folder / row["file"], "rt") as file:
        return file.read(), float(row[column])


def read_cover(data: Path, name: str):
    """The costs, the matrix and the optimum of the linear programme."""
    text, optimum = _instance(data / "setcover", name, "lp_optimum")
    numbers = map(int, text.split())
    rows, columns = next(numbers), next(numbers)

    def members():
        return [next(numbers) - 1 for _ in range(next(numbers))]

    if by_column := name.startswith("rail"):
        costs, lists = zip(*[(next(numbers), members()) for _ in range(columns)], strict=True)
    else:
        costs, lists = [next(numbers) for _ in range(columns)], [members() for _ in range(rows)]
    indices, starts = np.concatenate(lists), np.cumsum([0, *map(len, lists)])
    layout = sparse.csc_array if by_column else sparse.csr_array
    matrix = layout((np.ones(indices.size), indices, starts), shape=(rows, columns))
    return np.array(costs, float), matrix, optimum


def covering(data: Path, name: str) -> Problem:
    """Relax the covering rows."""
    costs, matrix, optimum = read_cover(data, name)
    transposed = matrix.T

    def oracle(u):
        reduced = costs - transposed @ u
        chosen = (reduced < 0) * 1.0
        return -(reduced @ chosen + u.sum()), matrix @ chosen - 1

    return Problem(oracle, np.zeros(matrix.shape[0]), -optimum, non_negative=True)


def assignment(data: Path, name: str) -> Problem:
    """Relax the capacities."""
    text, optimum = _instance(data / "gap", name, "lp_optimum")
    numbers = np.array(text.split(), float)
    agents, jobs = numbers[:2].astype(int)
    (costs, needs), capacities = numbers[2:-agents].reshape(2, agents, jobs), numbers[-agents:]

    def oracle(u):
        priced = costs + u[:, None] * needs
        chosen = priced.argmin(axis=0)
        used = np.bincount(chosen, needs[chosen, np.arange(jobs)], agents)
        return u @ capacities - priced.min(axis=0).sum(), capacities - used

    return Problem(oracle, np.zeros(agents), -optimum, non_negative=True)


def one_tree(data: Path, name: str) -> Problem:
    """Relax the degrees of a tour."""
    text, optimum = _instance(data / "tsp", name, "subtour_lp_optimum")
    numbers = text.partition("NODE_COORD_SECTION")[2].replace("EOF", "")
    cities = np.array(numbers.split(), float).reshape(-1, 3)[:, 1:]
    distances = np.floor(distance_matrix(cities, cities) + 0.5)

    def oracle(u):
        degrees = np.zeros(u.size)
        length = _least_one_tree(distances, u, degrees)
        return 2 * u.sum() - length, 2 - degrees

    return Problem(oracle, np.zeros(len(cities)), -optimum)


@numba.njit(cache=True)
def _least_one_tree(distances, u, degrees):
    """Prim's tree on all cities but the first, which joins it by its two shortest edges."""
    nearest, link, outside = np.full(u.size, np.inf), np.full(u.size, 0), np.arange(2, u.size)
    newest, total = 1, 0.0
    for left in range(outside.size, 0, -1):
        best = 0
        for k in range(left):
            city = outside[k]
            weight = distances[newest, city] + u[newest] + u[city]
            if weight < nearest[city]:
                nearest[city], link[city] = weight, newest
            if nearest[city] < nearest[outside[best]]:
                best = k
        newest, outside[best] = outside[best], outside[left - 1]
        total += nearest[newest]
        degrees[newest] += 1
        degrees[link[newest]] += 1
    weights = distances[0] + u + u[0]
    for _ in range(2):
        city = 1 + weights[1:].argmin()
        total, weights[city] = total + weights[city], np.inf
        degrees[city] += 1
    degrees[0] = 2
    return total

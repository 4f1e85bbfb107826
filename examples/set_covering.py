"""A lower bound for set covering, and a cover built from the recovered primal point.

Choose the cheapest columns that cover every row. With the rows relaxed, a column is chosen exactly
when the multipliers of its rows are worth more than its cost.
"""

import numpy as np
from scipy import sparse

import subgrad as sg

rng = np.random.default_rng(0)
rows, columns = 100, 1000
covers = sparse.csr_array(rng.random((rows, columns)) < 0.03, dtype=float)
costs = rng.integers(1, 100, columns)


def relaxed(multipliers):
    chosen = costs < multipliers @ covers
    uncovered = 1 - covers @ chosen
    return costs @ chosen + multipliers @ uncovered, uncovered, chosen


found = sg.lagrangian_dual(relaxed, rows)
print(f"No cover costs less than {found.bound:.3f} ({found.nfev} subproblems, {found.status}).")
print(f"The fractional cover costs {found.cost:.3f}, and falls short by {found.violation:.0e}.")

# Start from every column, and drop the least wanted first wherever the rest still cover.
cover = np.ones(columns, bool)
for column in np.lexsort((-costs, found.x)):
    cover[column] = False
    cover[column] = (covers @ cover).min() < 1
print(f"A cover of {cover.sum()} columns costs {costs @ cover}.")

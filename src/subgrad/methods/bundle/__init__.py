"""The proximal bundle method, for functions known only by a value and one subgradient.

`method` is the algorithm and `step_control` its step size. `subproblem` finds each trial point
from the cuts in `rows`, by way of `active_set`. `problem` says what they are all given.
"""

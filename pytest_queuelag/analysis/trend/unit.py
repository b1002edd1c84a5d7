"""Finds the step in which a series counts, so that a verdict does not depend on the unit of the values."""

import numpy as np

from .readings import Array

FEWEST_CHANGES = 6  # both up and down; fewer changes may share a large common factor by chance
FINEST = 1e-3  # of a usual change: the step of values that are not multiples of anything
ROUNDING = 1e-12  # of the values: a smaller difference is floating-point error


def unit_of(values: Array) -> float:
    """The step that stands for one message: 1 for counts, 0.001 for seconds with three decimals, 100 for "1.2 K".

    Only a series that moves both up and down shows its step. In any other, whole numbers are taken for counts.
    """
    error = ROUNDING * float(np.median(np.abs(values)))
    changes = np.diff(values)
    changes = changes[np.abs(changes) > error]
    if not len(changes):
        return 1.0
    steps = np.abs(changes)
    finest = FINEST * float(np.median(steps))
    if min(np.sum(changes > 0), np.sum(changes < 0)) < FEWEST_CHANGES:
        return 1.0 if (values == np.round(values)).all() else finest
    for _ in range(3):  # the differences between multiples of a step are smaller multiples of it
        steps = np.diff(np.unique(steps), prepend=0.0)
        steps = steps[steps > max(error, finest * 1e-6)]
    return max(float(steps.min()), finest) if len(steps) else finest


def in_units(values: Array, unit: float) -> Array:
    """Divides `values` by `unit`, and rounds away the floating-point error."""
    return np.round(values / unit, 3)

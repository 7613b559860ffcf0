"""Comparing the rows of a table that is given as columns."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np


def packed(*columns: np.ndarray) -> np.ndarray:
    """One int64 for each row, which orders and tells apart the rows as the columns do."""
    keys = np.zeros(len(columns[0]), np.int64)
    for column in columns if len(keys) else ():
        width = int(column.max()) - int(column.min()) + 1
        if column.dtype == object or (int(keys.max()) + 1) * width >= 2**63:
            keys, column = (np.unique(array, return_inverse=True)[1] for array in (keys, column))
            width = len(column)
        keys = keys * width + (column - column.min())
    return keys


def distinct(*columns: np.ndarray) -> np.ndarray:
    """Where each distinct row first occurs, in sorted order of the rows."""
    return np.unique(packed(*columns), return_index=True)[1]


def numbered(*columns: np.ndarray) -> np.ndarray:
    """Each row's place among the sorted distinct rows."""
    return np.unique(packed(*columns), return_inverse=True)[1]


def among(wanted: Iterable[np.ndarray], held: Iterable[np.ndarray]) -> np.ndarray:
    """Which rows of `wanted` are rows of `held`."""
    pairs = list(zip(wanted, held, strict=True))
    sought, known = np.split(packed(*map(np.concatenate, pairs)), [len(pairs[0][0])])
    known.sort()
    return known[np.searchsorted(known[:-1], sought)] == sought

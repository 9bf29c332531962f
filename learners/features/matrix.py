"""Turn what users pass into what kernels take, or say what is wrong with it."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from learners.kernels.arrays import Array, Floats

type Label = str | int | float

MAX_FEATURES = 65_536
FLOAT32 = np.dtype(np.float32)


def column_names(X: Any) -> list[str] | None:
    """The columns of a data frame, if they are named."""
    if not hasattr(X, "columns"):
        return None
    names = list(X.columns)
    if not all(isinstance(name, str) for name in names):
        return None
    if len(set(names)) < len(names):
        repeated = next(name for name in names if names.count(name) > 1)
        raise ValueError(f"column {repeated!r} appears twice")
    return names


def as_matrix(X: Any, names: Sequence[str] | None = None) -> Floats:
    """`X` as float32[n, D]. A data frame's columns are put in the order of `names`."""
    if not (type(X) is np.ndarray and X.dtype is FLOAT32 and X.flags.carray):
        X = as_plain(_convert(_select(X, names) if names else X), np.float32)
    if X.ndim != 2:
        raise ValueError(f"X has shape {X.shape}; it needs rows and columns, as in [[1.0, 2.0]]")
    if not 1 <= X.shape[1] <= MAX_FEATURES:
        raise ValueError(f"X has {X.shape[1]:,} features; a model takes 1 to {MAX_FEATURES:,}")
    matrix: Floats = X
    return matrix


def as_plain(values: Any, dtype: type[np.generic]) -> Array:
    """A C-contiguous, aligned, writeable array. Any other kind would compile every kernel anew."""
    array = np.asarray(values, dtype)
    return array if array.flags.carray else array.copy()


def as_list(y: Any, rows: int) -> list[Any]:
    """The labels, one a row."""
    if not isinstance(y, list):
        y = np.asarray(y) if hasattr(y, "dtype") else np.asarray(y, object)
        if y.ndim != 1:
            raise ValueError(f"y has shape {y.shape}; it needs one label a row")
        y = (np.where(np.isnan(y), np.array(None), y) if y.dtype.kind == "f" else y).tolist()
    if len(y) != rows:
        raise ValueError(f"X has {rows} rows but y has {len(y)} labels")
    return list(y)


def as_label(label: Any, missing: Label | None) -> Label | None:
    """A plain string or integer, or None for no label."""
    if label is None:
        return None
    if isinstance(label, np.generic):
        label = label.item()
    if isinstance(label, float):
        if label != label:
            return None
        if not label.is_integer():
            raise ValueError(f"label {label} is not a class: use strings or whole numbers")
        label = int(label)  # NaN makes a float column of integer labels
    elif not isinstance(label, str | int):
        if type(label).__name__ == "NAType":
            return None
        raise ValueError(f"label {label!r} is not a class: use strings or whole numbers")
    return None if label == missing else label


def _select(X: Any, names: Sequence[str]) -> Any:
    given = column_names(X)
    if given is None or given == names:
        return X
    if absent := sorted(set(names) - set(given)):
        raise ValueError(f"X lacks the model's columns {absent[:10]}")
    if extra := sorted(set(given) - set(names)):
        raise ValueError(f"X has columns that the model does not know: {extra[:10]}")
    return X[list(names)]


def _convert(X: Any) -> Floats:
    if hasattr(X, "toarray"):
        raise ValueError("X is sparse; pass X.toarray()")
    try:
        with np.errstate(over="ignore"):  # too large for float32 becomes infinite, hence missing
            if hasattr(X, "iloc"):
                return np.asarray(X.to_numpy(np.float32, na_value=np.nan))
            return np.asarray(X, np.float32)
    except (TypeError, ValueError) as error:
        raise ValueError(_blame(X) or f"X is not a table of numbers: {error}") from None


def _blame(X: Any) -> str | None:
    """Name the first feature that holds text."""
    cells = np.asarray(X, object)
    if cells.ndim == 2:
        for name, column in zip(column_names(X) or range(cells.shape[1]), cells.T, strict=True):
            for cell in column:
                try:
                    isinstance(cell, str) and float(cell)
                except ValueError:
                    return f"feature {name!r} holds the text {cell[:40]!r}; encode it as numbers"
    return None

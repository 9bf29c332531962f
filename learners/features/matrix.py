"""Turn what users pass into what kernels take, or say what is wrong with it."""

from typing import Any

import numpy as np

from learners.kernels.arrays import Array, Floats

MAX_FEATURES = 65_536
SMALL = 4096  # values that go straight to float64, which a model reads; more do so in stretches
FLOATS = np.dtype(np.float32), np.dtype(np.float64)


def column_names(X: Any) -> list[str] | None:
    """The columns of a data frame or an Arrow table, as text."""
    columns = getattr(X, "column_names" if hasattr(X, "num_rows") else "columns", None)
    if columns is None:
        return None
    names = list(map(str, columns))
    if len(set(names)) < len(names):
        repeated = next(name for name in names if names.count(name) > 1)
        raise ValueError(f"column {repeated!r} appears twice")
    return names


def as_matrix(X: Any) -> Array:
    """`X` as float32 or float64 [n, D]."""
    if not (type(X) is np.ndarray and X.dtype in FLOATS and X.flags.carray):
        X = _convert(X)
    if X.ndim != 2:
        raise ValueError(f"X has shape {X.shape}; it needs rows and columns, as in [[1.0, 2.0]]")
    if X.shape[1] > MAX_FEATURES:
        raise ValueError(f"X has {X.shape[1]:,} features; a model takes up to {MAX_FEATURES:,}")
    matrix: Array = X
    return matrix


def as_floats(X: Any) -> Floats:
    """`X` as float32[n, D]. What is too large for that becomes infinite, hence missing."""
    with np.errstate(over="ignore"):
        return as_plain(as_matrix(X), np.float32)


def as_plain(values: Any, dtype: type[np.generic]) -> Array:
    """A C-contiguous, aligned, writeable array. Any other kind would compile every kernel anew."""
    array = np.asarray(values, dtype)
    return array if array.flags.carray else array.copy()


def _convert(X: Any) -> Array:
    if isinstance(X, np.ma.MaskedArray):
        X = np.where(np.ma.getmaskarray(X), np.nan, X.data)
    if isinstance(X, np.ndarray) and X.dtype.kind in "biuf":
        short = X.size > SMALL and np.can_cast(X.dtype, "f4")
        return np.array(X, np.float32 if short else np.float64, order="C")
    if hasattr(X, "toarray"):
        raise ValueError("X is sparse; pass X.toarray()")
    try:
        if hasattr(X, "iloc"):
            X = X.to_numpy(float, na_value=np.nan)
        return as_plain(X, np.float64)
    except (TypeError, ValueError, OverflowError) as error:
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
                    cure = "pass a data frame or dictionaries, whose columns have names"
                    return f"feature {name!r} holds the text {cell[:40]!r}; {cure}"
    return None

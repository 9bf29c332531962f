"""LightGBM, through its C API, growing one tree at a time from gradients that it is given.

Importing its Python package would load SciPy, and scikit-learn and pandas where they are
installed, which costs every process a second and 130 MB.
"""

import ctypes
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from learners.ensemble.members.trees.forest import DEPTH, LEAVES, ROOT
from learners.kernels.arrays import Array, Floats

RIDGE = 1.0
PARAMETERS = (
    f"objective=none num_leaves={LEAVES} max_depth={DEPTH} lambda_l2={RIDGE} min_data_in_leaf=5 "
    "min_sum_hessian_in_leaf=0.1 feature_fraction_bynode=0.5 max_bin=63 use_missing=false "
    "bin_construct_sample_cnt=2000 num_threads=1 deterministic=true force_col_wise=true "
    "verbosity=-1"
)
MOST_FEATURES = 128  # that one tree chooses from, which bounds its time
FLOAT32, BY_ROW = 0, 1  # as the API names a matrix's type and order


class Grower:
    def __init__(self, booster: ctypes.c_void_p, features: Array) -> None:
        self._booster, self._features = booster, features
        self._text = ctypes.create_string_buffer(2**15 + 128 * len(features))

    def grow(self, gradients: Floats, hessians: Floats, nodes: Array) -> bool:
        """Write the next tree's splits into `nodes`, if any split is worth making."""
        barren, count = ctypes.c_int(), ctypes.c_int()
        _call("BoosterUpdateOneIterCustom", self._booster, gradients.ctypes, hessians.ctypes,
              ctypes.byref(barren))  # fmt: skip
        if barren:
            return False
        _call("BoosterNumberOfTotalModel", self._booster, ctypes.byref(count))
        tree = self._tree(count.value - 1)
        splits = nodes[ROOT : ROOT + len(tree["threshold"])]
        splits["feature"] = self._features[tree["split_feature"].astype(int)]
        splits["threshold"] = tree["threshold"]
        children = np.column_stack((tree["left_child"], tree["right_child"])).astype(int)
        splits["children"] = np.where(children < 0, ~children, ROOT + children)
        return True

    def _tree(self, index: int) -> dict[str, Array]:
        room, size = ctypes.c_int64(len(self._text)), ctypes.byref(ctypes.c_int64())
        _call("BoosterSaveModelToString", self._booster, index, 1, 0, room, size, self._text)
        text = self._text.value.decode()
        lines = text[text.index("split_feature=") : text.index("leaf_value=")].splitlines()
        pairs = (line.split("=") for line in lines)
        return {name: np.array(values.split(), float) for name, values in pairs}


@contextmanager
def grower_of(rows: Floats, features: Array, seed: int) -> Iterator[Grower | None]:
    """For some of the rows' `features`. If none varies there is none, as LightGBM would refuse."""
    X, share = rows.take(features, 1), min(MOST_FEATURES / len(features), 1)
    parameters = f"{PARAMETERS} seed={seed} feature_fraction={share}".encode()
    with ExitStack() as stack:
        data, booster, bins = ctypes.c_void_p(), ctypes.c_void_p(), ctypes.c_int()
        _call("DatasetCreateFromMat", X.ctypes, FLOAT32, *X.shape, BY_ROW, parameters, None,
              ctypes.byref(data))  # fmt: skip
        stack.callback(_call, "DatasetFree", data)
        for feature in range(len(features)):
            _call("DatasetGetFeatureNumBin", data, feature, ctypes.byref(bins))
            if bins:
                _call("BoosterCreate", data, parameters, ctypes.byref(booster))
                stack.callback(_call, "BoosterFree", booster)
                break
        yield Grower(booster, features) if booster else None


def _call(name: str, *arguments: Any) -> None:
    if getattr(_library(), f"LGBM_{name}")(*arguments):
        raise RuntimeError(f"LightGBM: {_library().LGBM_GetLastError().decode()}")


@cache
def _library() -> ctypes.CDLL:
    package: Any = find_spec("lightgbm")
    library = ctypes.CDLL(next(Path(package.origin).parent.glob("*/lib_lightgbm.*")))
    library.LGBM_GetLastError.restype = ctypes.c_char_p
    return library

"""The accuracy page's figures for the default learner, on the streams that take seconds."""

import re

import numpy as np
import pytest

from benchmarks.protocols import in_batches
from benchmarks.streams import REGIMES, load
from learners import ParsNet
from tests.docs.pages import PAGES


@pytest.mark.parametrize("name", ["sea", "hyperplane", "weather", "electricity", "gas_drift"])
def test_the_default_is_as_accurate_as_the_manual_says(name, data_dir):
    row = re.search(rf"^\| {name} .*", PAGES["accuracy.md"].read_text(), re.M)[0]
    stream = load(data_dir, name)
    found = [
        np.mean([in_batches(ParsNet(random_state=n), stream, regime, n) for n in range(5)])
        for regime in REGIMES
    ]
    stated = list(map(float, re.findall(r"([\d.]+) /", row)))
    # Another CPU rounds differently, which acts as other seeds would.
    np.testing.assert_allclose(found, stated, atol=3 if name == "gas_drift" else 0.5)

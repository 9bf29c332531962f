import numpy as np
import pytest

from learners import KINDS


@pytest.fixture(params=sorted(KINDS))
def make(request):
    """Each learner in turn."""
    return lambda **settings: KINDS[request.param](**{"random_state": 0} | settings)


@pytest.fixture(params=["mpart", "parsnet"])
def either(request):
    """Each of the two that are meant for use, without the paper's own configuration."""
    return lambda: KINDS[request.param](random_state=0)


@pytest.fixture
def blobs():
    """Draws rows from well-separated classes, on features of very different scales."""

    def draw(n, classes=3, seed=0, features=4):
        random = np.random.default_rng(seed)
        y = random.integers(classes, size=n)
        centres = 6.0 * np.eye(4)[:, np.arange(features) % 4]
        scales = 10.0 ** (np.arange(features) % 4 - 1)
        X = (centres[y] + random.normal(size=(n, features)) + 20) * scales
        return X.astype(np.float32), y

    return draw

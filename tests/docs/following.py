"""Gives each of the manual's commands to a test."""

import pytest

from tests.docs.pages import BENCHMARKS, TO_RUN

FOLLOWED = []


def follows(page, *headings):
    """Gives the test's `reader` the commands under these headings, or all of the page's."""
    examples = [e for e in TO_RUN if e.page == page and e not in BENCHMARKS]
    examples = [e for e in examples if not headings or e.heading in headings]
    FOLLOWED.extend(examples)
    return pytest.mark.parametrize("reader", [examples], ids=[page], indirect=True)

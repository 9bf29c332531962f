from html.parser import HTMLParser
from itertools import pairwise

import pytest

from pipeline.simulation.reports.verdict import verdict

HOSTILE = "<script>alert(1)</script>"


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.links, self.texts = [], [], []
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.links += [value for name, value in attributes if name.endswith(("href", "src"))]

    def handle_data(self, data):
        self.texts.append(data.strip())


@pytest.fixture
def report(evaluate, tmp_path):
    def report(path, options=""):
        figures = evaluate(path, f"{options} --report {tmp_path / 'report.html'}")
        return figures, Page(tmp_path / "report.html")

    return report


def test_the_page_shows_everything_and_loads_nothing(blobs, report):
    path = blobs(800, classes=(HOSTILE, "$x^$", "猫"), name="<b>.csv")
    options = "--learner parsnet,mpart --labelled 0.2 --delay 0..50 --seeds 2"
    figures, page = report(path, options)
    conditions = dict(pairwise(filter(None, page.texts)))
    assert [conditions[n] for n in ("Share of rows labelled", "Label delay, in rows", "Seeds")] == [
        "20%",
        "0..50",
        "0, 1",
    ]
    assert conditions["Command"].startswith("weakstream evaluate '<b>.csv' --target")
    assert "--learner parsnet --learner mpart" in conditions["Command"]
    assert {
        "<b>.csv",
        "Accuracy over time",
        "Accuracy against labels spent",
        "Confusion matrix",
        "ParsNet's width",
        "ParsNet's mixture",
        "MPART's graph",
        "Label delays",
        HOSTILE,
        "猫",
        f"{figures['windows']['20 rows']:.1%}",
        f"{figures['kappa']:.3f}",
    } <= set(page.texts)
    assert page.tags.count("svg") == 7
    assert not {"script", "b", "link", "img"} & set(page.tags)
    assert all(link.startswith("#") for link in page.links)


@pytest.mark.parametrize(
    ("rows", "options"), [(1, ""), (40, "--labelled 0"), (40, "--warm-up 40"), (40, "--hold-out 9")]
)
def test_there_is_a_page_even_with_little_to_show(blobs, report, rows, options):
    _, page = report(blobs(rows), f"--learner mpart,parsnet {options}")
    assert page.texts.count("Confusion matrix") == 2


@pytest.mark.parametrize(
    ("ours", "theirs", "said"),
    [
        (
            [0.9, 0.8, 0.7],
            [0.85, 0.76, 0.65],
            "b won, with 80.0% accuracy: 4.7 points over a. The 3 seeds support",
        ),
        ([0.9, 0.8, 0.7], [0.8, 0.85, 0.72], "do not support that"),
        ([0.9], [0.8], "One seed cannot show"),
        ([0.9], [0.9], "tie"),
    ],
)
def test_the_verdict_pairs_the_seeds(ours, theirs, said):
    scores = {"a": theirs, "b": ours}
    results = [{"name": n, "seeds": [{"accuracy": a} for a in own]} for n, own in scores.items()]
    assert said in verdict({"rare_class": None, "results": results})

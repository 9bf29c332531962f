import csv
import json
import re
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner
from confluent_kafka import TopicPartition

from pipeline.cli import main
from pipeline.clock import now_ms
from pipeline.settings import Settings
from tests.support.deployment import eventually
from tests.web.support import publish, query, read


@pytest.fixture
def queries(group):
    """Runs `weakstream queries` on two open queries."""
    risky = query("007", guess="-1", stream="@plant", fields={"label": "=1+1", "note": "é,\n."})
    publish(group.settings, "queries", [query("plain", asked_at=5, guess=None), risky])
    env = {"WEAKSTREAM_KAFKA__BOOTSTRAP": group.settings.kafka.bootstrap}
    return lambda *words: CliRunner().invoke(main, ["queries", *map(str, words)], env=env)


def exported(queries, path):
    assert queries("export", path).exit_code == 0
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def save(path, rows, delimiter=","):
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]), delimiter=delimiter)
        writer.writeheader()
        writer.writerows(rows)


@pytest.mark.parametrize("delimiter", ",;")
def test_csv_keeps_text_as_text_and_survives_a_spreadsheet(group, queries, tmp_path, delimiter):
    risky, plain = exported(queries, path := tmp_path / "q.csv")
    assert (risky["label (2)"], risky["stream"], risky["feature 2"]) == ("'=1+1", "'@plant", "-2.0")
    save(path, [risky | {"id": "7", "label": risky["guess"]}, plain], delimiter)
    assert "may hold answers" in queries("export", path).stderr
    assert json.loads(queries("import", path, "--json").stdout) == {"sent": 1, "closed": 0}
    assert json.loads(queries("import", path, "--json").stdout) == {"sent": 0, "closed": 1}
    [answer] = read(group.settings, "answers")
    assert (answer["id"], answer["stream"], answer["label"]) == ("007", "@plant", "-1")


def test_files_carry_named_values_with_large_features_in_full(group, queries, tmp_path):
    body = '=HYPERLINK("x"),\r\n\0é;'
    named = {"texts": {"body": body}, "categories": {"query": "-7"}, "tags": {"seen": ["@x", "y"]}}
    named |= {"times": {"at": 0}, "numbers": {"features[0]": 2**30 + 1, "owed": -0.1}}
    publish(
        group.settings, "queries", [query("new", features=[2.0**30], asked_at=now_ms(), **named)]
    )
    row, *others = exported(queries, path := tmp_path / "q.csv")
    assert list(row.items())[6:11] == [
        *(("body", f"'{body}"), ("query (2)", "'-7"), ("seen", "'@x, y")),
        *(("at", "1970-01-01T00:00:00Z"), ("owed", "-0.1")),
    ]
    assert float(row["feature 1"]) == 2**30 + 1
    save(path, [row | {"label": "dog"}, *others])
    tasks = tmp_path / "q.json"
    assert queries("export", tasks).exit_code == 0
    data = json.loads(tasks.read_text(encoding="utf-8"))[0]["data"]
    assert data["text"].startswith(f"body: {body}\nquery: -7\n")
    assert (data["texts"], data["numbers"]) == ({"body": body}, {"owed": -0.1})
    assert queries("import", path).exit_code == 0
    assert [(a["id"], a["label"]) for a in read(group.settings, "answers")] == [("new", "dog")]


def test_one_bad_row_sends_nothing(group, queries, tmp_path):
    row, _ = exported(queries, path := tmp_path / "q.csv")
    for bad, cause in ({"label": "dog"}, "came first"), ({"query": "7"}, "not as it was exported"):
        save(path, [row | {"label": "cat"}, row | {"label": "cat"} | bad])
        assert re.search(f"row 3: .*{cause}", queries("import", path).stderr)
    assert read(group.settings, "answers") == []


def test_label_studio_annotations_are_answers_and_predictions_are_not(group, queries, tmp_path):
    path = tmp_path / "tasks.json"
    assert queries("export", path).exit_code == 0
    risky, plain = json.loads(path.read_text(encoding="utf-8"))
    assert risky["predictions"][0]["result"][0]["value"] == {"choices": ["-1"]}
    done = {"completed_by": 4, "result": [{"type": "choices", "value": {"choices": ["dog"]}}]}
    cancelled = {"annotations": [done | {"was_cancelled": True}]}
    path.write_text(json.dumps([risky | cancelled, plain | {"annotations": [done]}]))
    assert queries("import", path).exit_code == 0
    [answer] = read(group.settings, "answers")
    assert (answer["id"], answer["label"], answer["annotator"]) == ("plain", "dog", None)


@pytest.mark.parametrize(
    ("annotations", "answer", "said"),
    [
        ([{"sure": "cat"}], None, "no choice is from a control named label"),
        ([{"sure": "cat", "label": "dog"}], "dog", ""),
        ([{"label": "cat"}, {"label": "dog"}, {"label": "Dog"}], "dog", ""),
        ([{"label": "cat"}, {"label": "dog"}], None, "a tie between cat and dog"),
    ],
)
def test_a_tasks_answer_is_the_majority_of_the_label_control(
    group, queries, tmp_path, annotations, answer, said
):
    queries("export", path := tmp_path / "tasks.json")
    _, task = json.loads(path.read_text(encoding="utf-8"))
    task["annotations"] = [
        {
            "completed_by": 1,
            "result": [{"from_name": n, "value": {"choices": [c]}} for n, c in choices.items()],
        }
        for choices in annotations
    ]
    path.write_text(json.dumps([task]))
    done = queries("import", path, "--annotator", "night-shift")
    assert done.exit_code == 0 and said in done.stderr
    sent = [(a["label"], a["annotator"]) for a in read(group.settings, "answers")]
    assert sent == [(answer, "night-shift")] * bool(answer)


def test_the_manuals_subscriber_answers_a_query(deploy, stack):
    page = (Path(__file__).parents[2] / "docs" / "annotation.md").read_text(encoding="utf-8")
    pipeline = deploy(topics={"format": "json"})
    pipeline.create("answers")
    pipeline.send("queries", [query("q", stream="s")])
    code = re.search(r"```py\n(.*?)```", page, re.DOTALL)[1]
    code = code.replace(Settings.of().kafka.bootstrap, pipeline.broker.bootstrap)
    for role in ("queries", "answers"):
        code = code.replace(f'"{role}"', f'"{pipeline.topic(role)}"')
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.DEVNULL}
    subscriber = stack.enter_context(subprocess.Popen([sys.executable, "-c", code], **pipes))
    stack.callback(subscriber.kill)
    subscriber.stdin.write(b"dog\n")
    subscriber.stdin.flush()
    [answer] = eventually(lambda: pipeline.read("answers"))
    assert (answer["id"], answer["stream"], answer["label"]) == ("q", "s", "dog")


def test_a_topic_whose_first_records_are_gone_is_read_from_what_is_left(deploy):
    pipeline = deploy()
    pipeline.create("queries")
    pipeline.send("queries", [query("gone"), query("kept")])
    admin = pipeline.broker.admin()
    [cut] = admin.delete_records([TopicPartition(pipeline.topic("queries"), 0, 1)]).values()
    cut.result()
    assert [record["id"] for record in read(pipeline.settings, "queries")] == ["kept"]


def test_a_file_that_was_corrected_is_imported_again_in_the_classs_spelling(
    group, queries, tmp_path
):
    _, plain = exported(queries, path := tmp_path / "q.csv")
    publish(group.settings, "queries", [query("plain", asked_at=(now := now_ms()))])
    for label in ("NA", "CAT", "Cat", "dog"):
        save(path, [plain | {"query": json.dumps([None, "plain", now]), "label": label}])
        assert queries("import", path).exit_code == 0
    assert [answer["label"] for answer in read(group.settings, "answers")] == ["cat", "dog"]

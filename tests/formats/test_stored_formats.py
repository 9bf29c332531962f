"""What an earlier release stored must open whole, and carry on."""

import json
from pathlib import Path
from zipfile import ZipFile

import numpy as np
import pytest

import learners
from learners.encoder import open_encoder
from pipeline.errors import Refusal
from pipeline.runtime.relay import Entry
from pipeline.runtime.tasks import read_progress
from pipeline.stages import controls, packing
from pipeline.stages.batch import Batch
from pipeline.stages.learn.open_queries import Query
from tests.formats import operated, unsettled
from tests.formats.story import PROBES, Story, features, named
from tests.support.stages import Rig, event, label

each_kind = pytest.mark.parametrize("kind", ["parsnet", "mpart", "parsnet-published"])


FILES = [f"version-{n}.zip" for n in ("1", "1-84d334f", "2", "3", "4", "5")]


@pytest.fixture(params=FILES)
def archive(request):
    with ZipFile(Path(__file__).with_name(request.param)) as opened:
        yield opened


def under(archive, prefix):
    names = (name for name in archive.namelist() if name.startswith(prefix))
    return {name.removeprefix(prefix): archive.read(name) for name in names}


def assert_predicts_as_it_did(model, archive, kind):
    expected = json.loads(archive.read(f"{kind}/expected"))
    np.testing.assert_allclose(model.predict_proba(PROBES), expected, atol=0.02)  # on any CPU


def recovered(archive, kind):
    story = Story(kind)
    for role, task in story.sources.items():
        task.restore(archive.read(f"{kind}/state/{role}/{role}"))
    for role, task in story.tasks.items():
        records = under(archive, f"{kind}/state/{role}/")
        for key in sorted(records, key=lambda key: key == "progress"):
            task.restore(key, records[key])
        task.load(story.settings)
        log = under(archive, f"{kind}/logs/{role}/")
        assert log
        for offset in range(task.checkpointed, task.offset):
            task.process(Entry(log[str(offset)], offset), replaying=True)
        task.take_over(story.settings)
    return story


@each_kind
def test_a_pipeline_carries_on_from_its_internal_topics(archive, kind):
    story = recovered(archive, kind)
    model = story.tasks["samples"].stage.models.peek("s")
    assert (model.active.events, model.counts["queries"]) == (5100, 5)
    assert model.counts["labels_scored"] == 300
    assert_predicts_as_it_did(model.active.model, archive, kind)
    assert model.candidate.timestamp >= Story.events([5000])[0]["timestamp"]

    store = story.tasks["samples"].store
    asked = [store.get_json(name)[1] for name in store.names("query/")]
    waited = [
        event | {"id": id_}
        for event, id_ in zip(Story.events([5101, 200_000]), ("early", "queued"), strict=True)
    ]
    published = story.feed(
        features=waited,
        labels=[label(1001, 5100, "odd", stream="s")],
        answers=[label(asked[-1], 5100, "odd")],
    )
    assert [p["model_version"] for p in published["predictions"]] == [302, 303]
    assert [(c["id"], c["reason"]) for c in published["closures"]] == [(asked[-1], "answered")]
    model = story.tasks["samples"].stage.models.peek("s")
    assert model.counts["labels_scored"] == 303


@pytest.mark.parametrize("archive", FILES[3:], indirect=True)
def test_stored_events_keep_their_named_values(archive):
    story = recovered(archive, "parsnet")
    task = story.tasks["samples"]
    waiting = [Query(*task.store.get_json(name)) for name in task.store.names("query/")]
    for query in [*waiting, task.stage.models.peek("s").candidate]:
        assert query.record().items() >= named(int(query.id)).items()

    story.feed(features=Story.events([5101]), labels=[label(1001, 5100, "odd", stream="s")])
    [joined, _] = Batch.from_bytes(story.logs[f"samples/{task.offset - 1}"]).rows["features"]
    assert packing.unpack(joined.as_py()).items() >= named(1001).items()


@each_kind
def test_a_model_file_opens(archive, kind, tmp_path):
    model = learners.load(archive.extract(f"{kind}/model", tmp_path))
    assert_predicts_as_it_did(model, archive, kind)
    assert model.teach([features(1)], ["odd"]).describe()["labels"] == 301


@pytest.mark.parametrize("archive", FILES[:5], indirect=True)
def test_a_migrated_checkpoint_opens_in_its_turn(archive):
    story, topic = recovered(archive, "mpart"), under(archive, "mpart/state/")
    for role, task in story.tasks.items():
        topic |= {f"{role}/{key}": value for key, value in task.changes()}
    again = Story("mpart")
    for role, task in again.tasks.items():
        for key in sorted(topic, key=lambda key: key.endswith("progress")):
            if key.startswith(f"{role}/"):
                task.restore(key.removeprefix(f"{role}/"), topic[key])
        task.load(again.settings)
    assert again.tasks["arrivals"].metrics() == story.tasks["arrivals"].metrics()
    models = (each.tasks["samples"].stage.models.peek("s") for each in (story, again))
    assert len({(model.active.to_bytes(), str(model.counts)) for model in models}) == 1


def test_a_log_that_an_earlier_join_ran_is_replayed_by_its_rules_until_a_checkpoint():
    def joins_a_stalled_label(name, at):
        later = [f"{name}{n}" for n in range(3)]
        rig.feed([event(name, at)])
        rig.feed([event(id_, at + 9000) for id_ in later], [label(id_, at + 9000) for id_ in later])
        rig.feed(labels=[label(name, at)])
        return name in [id_ for _, id_, _, _ in rig.joined]

    rig = Rig(learn=False, join={"window": "1s", "grace": "0s"})
    rig.checkpoint()
    rig.join.topic = {key: value for key, value in rig.join.topic.items() if "widest" not in key}
    rig.crash()
    assert not joins_a_stalled_label("before", 0)
    rig.checkpoint()
    assert joins_a_stalled_label("after", 20_000)


def test_an_earlier_joins_log_keeps_first_labels_and_their_spelling_until_a_checkpoint():
    def taught(id_):
        rig.feed([event(id_, 0)], [label(id_, n, y) for n, y in enumerate(("NA", "OK", "ok"))])
        rig.idle()
        return [value for _, own, value, _ in rig.joined if own == id_]

    rig = Rig(learn=False)
    rig.checkpoint()
    rig.join.topic = {key: value for key, value in rig.join.topic.items() if "corrects" not in key}
    rig.crash()
    assert taught("before") == ["NA"]
    rig.checkpoint()
    rig.crash()
    assert taught("after") == ["NA", "OK"]


@pytest.mark.parametrize("archive", ["version-4.zip"], indirect=True)
def test_a_label_that_an_earlier_release_took_can_be_corrected(archive):
    story = recovered(archive, "parsnet")
    before = story.tasks["samples"].stage.models.peek("s").counts.copy()
    story.feed(features=Story.events([5101]), labels=[label(4485, 5100, "even", stream="s")])
    after = story.tasks["samples"].stage.models.peek("s").counts
    assert (after["labels_scored"], after["labels_right"]) == (300, before["labels_right"] - 1)


def resume(rig, archive):
    """Restarts the rig's stages from the archive's checkpoints."""
    for name, host in zip(("join", "learn"), rig.hosts, strict=True):
        host.topic, host.generation = under(archive, f"{name}/"), 1
    rig.crash()


@pytest.mark.parametrize("archive", ["unsettled-4.zip"], indirect=True)
def test_open_windows_answers_and_an_allowance_carry_on(archive):
    rig = unsettled.rig()
    resume(rig, archive)
    rig.feed(answers=[label(0, 999, "ok")], labels=[label(4, 6, "fraud")])
    rig.feed([event(n, 5000 + n, [n % 4]) for n in range(100, 400)])
    counts = rig.model().counts
    assert (counts["answers_corrected"], counts["queries_opening"]) == (1, 30)
    assert [int(x) for _, _, y, (x,) in rig.joined if y == "fraud"] == [3, 4]
    assert rig.counts["events_silent"] == 38


@pytest.mark.parametrize("archive", ["operated-5.zip"], indirect=True)
def test_snapshots_challengers_and_controls_carry_on(archive):
    line = operated.line()
    resume(line, archive)
    line.sent, line.controls = 600, len(operated.CONTROLS)
    line.run(200, stream="s")
    assert line.accuracy(["good", "faulty", "faulty"]) > 0.97 and line.learned("s") == 150
    assert line.control("promote") == line.control("rollback", name="first") == 1
    assert line.run(200, stream="s") > 0.97

    model = learners.loads(archive.read("model"))
    assert (model.ignored_, model.predict([[0, 0, 5, 99]]).tolist()) == (["d"], ["faulty"])
    assert controls.control_in(Batch.from_bytes(archive.read("piece")).header).action == "pause"
    entries = map(controls.read, archive.read("control").splitlines())
    assert [entry.action for entry in entries][-3:] == ["pause", "start", "receipt"]


@pytest.mark.parametrize("archive", ["version-5.zip"], indirect=True)
def test_an_earlier_releases_event_can_be_forgotten_while_it_is_in_the_window(archive):
    story = recovered(archive, "parsnet")
    join, learn = (task.stage for task in story.tasks.values())

    def kept():
        return np.isfinite(learn.models.peek("s").active.model._engine.recent_rows()).all(1).sum()

    before, control = kept(), json.dumps({"action": "forget", "ids": ["4485"]})
    [(_, piece)] = join.process(Batch({"control": control, "offset": 0})).samples
    learn.process(Batch.from_bytes(piece.to_bytes()))
    assert kept() == before - 1


def test_an_encoder_file_opens(archive, tmp_path):
    assert open_encoder(archive.extract("encoder", tmp_path))(np.float32([[4]])).tolist() == [[7]]


def test_state_from_a_later_release_is_refused():
    with pytest.raises(Refusal, match="upgrade"):
        read_progress(b'{"version": 999}')

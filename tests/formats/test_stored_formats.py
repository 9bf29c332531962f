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
from pipeline.stages import packing
from pipeline.stages.batch import Batch
from pipeline.stages.intake import Source
from pipeline.stages.learn.open_queries import Query
from tests.formats.story import PROBES, Story, features, named
from tests.support.stages import label

each_kind = pytest.mark.parametrize("kind", ["parsnet", "mpart", "parsnet-published"])


@pytest.fixture(params=["version-1.zip", "version-1-84d334f.zip", "version-2.zip", "version-3.zip"])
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
        progress = read_progress(archive.read(f"{kind}/state/{role}/{role}"))
        task.source = Source(**progress["source"])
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


@pytest.mark.parametrize("archive", ["version-3.zip"], indirect=True)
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


def test_an_encoder_file_opens(archive, tmp_path):
    assert open_encoder(archive.extract("encoder", tmp_path))(np.float32([[4]])).tolist() == [[7]]


def test_state_from_a_later_release_is_refused():
    with pytest.raises(Refusal, match="upgrade"):
        read_progress(b'{"version": 999}')

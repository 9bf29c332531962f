"""Where the served models come from."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import learners
from learners import ActiveLearner
from pipeline.errors import Refusal
from pipeline.kafka.refusals import trying_to
from pipeline.runtime.committed import Committed
from pipeline.settings import Settings
from pipeline.stages import initial_model
from pipeline.web.serve.following import Follower
from pipeline.web.serve.reading import shapes
from pipeline.web.serve.scorer import Scorer
from pipeline.web.serve.served import Served


def from_file(settings: Settings, file: Path) -> Scorer:
    """One model answers for every stream."""
    model = learners.load(file, settings.learner.encoder, settings.features.text_model)
    model.spell_classes()
    if missing := initial_model.lacking(model, settings):
        raise Refusal(f"{file} has features that the settings do not: {', '.join(missing):.300}")
    served = Served(ActiveLearner(model), settings)
    return Scorer(shapes(settings, model), lambda stream: served, model.text_model)


@contextmanager
def from_pipeline(settings: Settings) -> Iterator[Scorer]:
    with trying_to("read the pipeline's state"):
        follower = Follower(Committed(settings))
    with closing(follower):
        yield Scorer(shapes(settings, None), follower, settings.features.text_model)

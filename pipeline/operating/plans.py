"""Says what a control will do, or refuses one that would do nothing or could not be undone."""

import re
from collections.abc import Iterator, Sequence

from learners import Spellings, class_key, column_name, is_blank
from pipeline.errors import Refusal
from pipeline.settings import Settings, roughly
from pipeline.stages import controls
from pipeline.stages.controls import AnyControl
from pipeline.stages.learn import Learn
from pipeline.stages.learn.models import Model
from pipeline.stages.learn.snapshots import NAMED, time_in

NAME = re.compile(r"(?!(before|after)-[a-z]+-\d+$)[A-Za-z][A-Za-z0-9._-]{0,63}")
MOST_NAMED = 32  # snapshots of one model
LISTED = 5

type Found = Sequence[tuple[Learn, Model]]


def plan(control: AnyControl, settings: Settings, found: Found) -> list[str]:
    """`found` are the models that it is addressed to."""
    touched = [own for own in found if own[0].operations.touches(control, own[1])]
    whom = _whom(touched)
    match control:
        case controls.Snapshot():
            _check_name(control.name, found, touched)
            return [f"This saves {whom} as {control.name}."]
        case controls.Delete():
            _require(touched, f"there is no snapshot {control.name}; see `weakstream model list`")
            return [f"This deletes the snapshot {control.name} of {whom}, for good."]
        case controls.Rollback():
            return list(_rollback(control.name, found, touched))
        case controls.Pause(action="pause"):
            return [
                f"This stops {whom} from learning and asking. Predictions go on.",
                "Labels and answers that come meanwhile are scored, and are never taught.",
            ]
        case controls.Pause():
            return [f"This lets {whom} learn and ask again."]
        case controls.Promote():
            _require(touched, "no model has a challenger; add a [challenger] section, and restart")
            return [
                f"This makes the challenger publish in place of {whom}, which becomes the "
                "challenger. Promoting again swaps them back.",
                "New streams still start as [learner] says.",
            ]
        case controls.Rename():
            return list(_rename(control, settings, touched))
        case controls.ChangeFeatures():
            return list(_features(control, settings, found))
        case controls.Forget(ids=None):
            return [f"This erases {whom} for good, with its snapshots, queries and waiting events."]
        case controls.Forget(ids=ids):
            return [
                f"This erases {len(ids or ()):,} event(s) for good: from the window, from the "
                f"queries, and from the stored rows and the snapshots of {whom}."
            ]


def _whom(found: Found) -> str:
    if len(found) != 1:
        return f"{len(found):,} models"
    stream = found[0][1].stream
    return "the model" if stream is None else f"the model of {stream!r}"


def _require(condition: object, otherwise: str) -> None:
    if not condition:
        raise Refusal(otherwise)


def _check_name(name: str, found: Found, touched: Found) -> None:
    rule = "a letter and then up to 63 letters, digits, dots or dashes, as in before-launch"
    _require(NAME.fullmatch(name), f"{name!r} cannot name a snapshot; use {rule}")
    _require(found, "the pipeline has no model yet")
    _require(len(touched) == len(found), f"there is a snapshot {name} already; delete it first")
    named = (sum(s.reason == NAMED for s in stage.snapshots.of(m.stream)) for stage, m in found)
    _require(max(named) < MOST_NAMED, f"a model has {MOST_NAMED} named snapshots; delete one first")


def _rollback(name: str, found: Found, touched: Found) -> Iterator[str]:
    time = time_in(name)
    cause = f"there is no snapshot {name}" if time is None else f"no model can go back to {name}"
    _require(touched, f"{cause}; see `weakstream model list`")
    ways = [(model, way) for stage, model in touched if (way := stage.snapshots.find(model, name))]
    to = ways[0][1].name if len(ways) == 1 else name
    age = roughly(max(model.life.taught_at - way.taught_at for model, way in ways))
    yield f"This takes {_whom(touched)} back to {to}, undoing up to {age} of learning."
    if left := [
        own for own in found if own[1].life.taught_at > (time or -1) and own not in touched
    ]:
        yield f"It leaves {_whom(left)}, which can go back to no such snapshot."
    if any(model.life.renames != way.renames for model, way in ways):
        yield "Classes get the names that they had then."
    yield "A snapshot is taken first, so this can be undone."


def _rename(control: controls.Rename, settings: Settings, touched: Found) -> Iterator[str]:
    old, new = control.old, control.new
    _require(touched, f"no model has the class {old!r}; `weakstream status` lists the classes")
    _require(not is_blank(new), f"{new!r} means no label; choose another name")
    others = (Spellings(model.active.classes).find(new) for _, model in touched)
    merges = class_key(old) != class_key(new) and any(others)
    verb = f"merges the class {old!r} into" if merges else f"renames the class {old!r} to"
    yield f"This {verb} {new!r} in {_whom(touched)}. A label {old!r} is then taught as {new!r}."
    if class_key(old) in settings.predictions.rules.keys() - {class_key(new)}:
        yield f"The rule for {old!r} under [predictions] will not hold until you rename it too."
    yield "A snapshot is taken first, so this can be undone."


def _features(control: controls.ChangeFeatures, settings: Settings, found: Found) -> Iterator[str]:
    before, after = control.layouts or ([], [])
    if added := [name for name in after if name not in before]:
        yield f"This adds {_listed(added)}, for workers that start with these settings from now on."
    elif before != after:
        yield "This lets workers start with these settings' features."
    if control.ignore:
        yield f"It makes {_whom(found)} do without {_listed(control.ignore)} at once."
    if used := [name for name in control.use if name not in added]:
        yield f"It lets {_whom(found)} use {_listed(used)}."
    if before != after and len(before) == len(after) and not settings.mapping.features:
        yield "Both lists are as long, so switch your producers just as the workers restart."
    yield "What has been learned stays. A snapshot is taken first, so this can be undone."


def _listed(names: Sequence[str]) -> str:
    columns = list(dict.fromkeys(map(column_name, names))) if len(names) > LISTED else names
    more = f" and {len(columns) - LISTED:,} more" * (len(columns) > LISTED)
    return ", ".join(columns[:LISTED]) + more

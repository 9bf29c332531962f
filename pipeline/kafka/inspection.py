"""Looks at a cluster before a pipeline runs there: its records, and what we may do."""

from collections.abc import Iterator
from contextlib import closing
from difflib import get_close_matches
from typing import NamedTuple
from uuid import uuid4

from confluent_kafka import KafkaError, KafkaException, TopicCollection
from confluent_kafka.admin import AclOperation, NewTopic

from pipeline.errors import Refusal
from pipeline.kafka import clients, topics
from pipeline.kafka.clients import TIMEOUT, Raw
from pipeline.kafka.group import Group
from pipeline.kafka.refusals import trying_to
from pipeline.settings import INPUTS, INTERNAL, OUTPUTS, Settings, kind_of

SAMPLED = 50_000
MAX_SAMPLE_BYTES = 64 * 2**20
STRETCHES = 5

RIGHTS = (
    dict.fromkeys(INPUTS, ("Read",))
    | dict.fromkeys(OUTPUTS, ("Write",))
    | dict.fromkeys(INTERNAL, ("Read", "Write", "Delete", "DescribeConfigs"))
    | {"state": ("Read", "Write", "DescribeConfigs"), "control": ("Read", "Write")}
)


class Sample(NamedTuple):
    records: list[Raw]
    whole: bool
    """Whether they are all that the topic holds."""


class Cluster:
    """Nothing here writes a record, makes a topic or moves an offset."""

    def __init__(self, settings: Settings) -> None:
        self.group = Group(settings)
        self._settings, self._admin = settings, self.group.admin
        found = self._admin.list_topics(timeout=TIMEOUT)
        self.brokers, self._topics = len(found.brokers), found.topics

    def has(self, role: str) -> bool:
        return self._settings.topic(role) in self._topics

    def absence(self, role: str) -> str:
        """Says that a topic is missing, and what may have been meant."""
        name = self._settings.topic(role)
        near = "".join(f" (did you mean {n}?)" for n in get_close_matches(name, self._topics, 1))
        return f"there is no topic {name} that this user may see{near}"

    def retention(self, role: str) -> tuple[int | None, bool]:
        """How many milliseconds a topic keeps records, if not for ever, and if it is compacted."""
        found = topics.configuration(self._admin, self._settings.topic(role))
        policy, keeps = found.get("cleanup.policy", "delete"), int(found.get("retention.ms", -1))
        return keeps if keeps >= 0 and "delete" in policy else None, "compact" in policy

    def sample_input(self, role: str) -> Sample:
        """Labels are few and late, so the newest of them reach back to events of every age."""
        return self.sample(role, SAMPLED, spread=kind_of(role) == "features")

    def sample(self, role: str, count: int, spread: bool = False) -> Sample:
        """About `count` records: the newest, or stretches from the newest back to the oldest."""
        name = self._settings.topic(role)
        with trying_to(f"read {name}"):
            held = clients.spans(self._settings, clients.partitions(self._admin, name))
            whole = sum(map(len, held.values())) <= count
            parts = STRETCHES if spread and not whole else 1
            share = count if whole else max(count // len(held) // parts, 2)
            records: list[Raw] = []
            for part in range(parts):
                wanted = {p: _stretch(span, share, part, parts) for p, span in held.items()}
                room = MAX_SAMPLE_BYTES // parts
                with closing(clients.read(self._settings, wanted)) as messages:
                    for message in messages:
                        if message.value() is not None:
                            records.append(clients.raw(message))
                        if (room := room - len(message)) < 0:
                            whole = False
                            break
        return Sample(records, whole)

    def missing_rights(self) -> Iterator[str]:
        """Each ACL on topics and transactions that a worker needs, and this user lacks."""
        yield from self._missing_on_topics()
        name = self._settings.name
        unused = f"{name}-{uuid4().hex[:12]}"
        try:
            clients.transactional_producer(self._settings, unused)
        except KafkaException as error:
            if error.args[0].code() != KafkaError.TRANSACTIONAL_ID_AUTHORIZATION_FAILED:
                raise Refusal(
                    f"cannot start a transaction: {error.args[0].str()}; a cluster of under three "
                    "brokers needs a lower transaction.state.log.replication.factor and min.isr"
                ) from None
            yield f"Write on transactional ids that start with {name}-"

    def _missing_on_topics(self) -> Iterator[str]:
        roles = {self._settings.topic(role): role for role in self._settings.roles()}
        if there := {name: kind_of(role) for name, role in roles.items() if self.has(role)}:
            described = self._admin.describe_topics(
                TopicCollection(list(there)), include_authorized_operations=True
            )
            for name, role in there.items():
                allowed = described[name].result().authorized_operations
                if lacking := [right for right in RIGHTS[role] if _lacks(allowed, right)]:
                    yield f"{' and '.join(lacking)} on the topic {name}"
        if new := [NewTopic(name, 1, 1) for name in roles if name not in there]:
            tried = self._admin.create_topics(new, validate_only=True, request_timeout=TIMEOUT)
            for name, outcome in tried.items():
                error = outcome.exception()
                if error and error.args[0].code() == KafkaError.TOPIC_AUTHORIZATION_FAILED:
                    yield f"Create on the topic {name}"


def _lacks(allowed: list[AclOperation] | None, right: str) -> bool:
    """A broker that does not say what is allowed is given the benefit of the doubt."""
    names = [operation.name.replace("_", "") for operation in allowed or ()]
    return bool(names) and right.upper() not in names


def _stretch(span: range, size: int, part: int, parts: int) -> range:
    """Part 0 is the newest `size` offsets and the last part the oldest, with growing gaps."""
    room = max(len(span) / size, parts)
    back = round(size * max(room ** (part / max(parts - 1, 1)), part + 1))
    return span[max(len(span) - back, 0) : max(len(span) - back + size, 0)]

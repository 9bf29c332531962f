"""Every setting, from a TOML file and the environment."""

from pipeline.settings.connections import Registry
from pipeline.settings.kafka import EVERY_TOPIC, Kafka
from pipeline.settings.mappings import FeatureMapping, LabelMapping, RecordMapping
from pipeline.settings.root import Settings
from pipeline.settings.sections import (
    Features,
    Join,
    Labels,
    Learner,
    Origin,
    Predictions,
    Queries,
    Topics,
    Web,
)
from pipeline.settings.values import (
    DAY,
    HOUR,
    INPUTS,
    INTERNAL,
    MINUTE,
    OUTPUTS,
    READ,
    ROLES,
    SECOND,
    SOURCES,
    UNITS,
    is_loopback,
    milliseconds,
    roughly,
    spelled,
)

__all__ = [
    "DAY",
    "EVERY_TOPIC",
    "HOUR",
    "INPUTS",
    "INTERNAL",
    "MINUTE",
    "OUTPUTS",
    "READ",
    "ROLES",
    "SECOND",
    "SOURCES",
    "UNITS",
    "FeatureMapping",
    "Features",
    "Join",
    "Kafka",
    "LabelMapping",
    "Labels",
    "Learner",
    "Origin",
    "Predictions",
    "Queries",
    "RecordMapping",
    "Registry",
    "Settings",
    "Topics",
    "Web",
    "is_loopback",
    "milliseconds",
    "roughly",
    "spelled",
]

"""Every setting, from a TOML file and the environment."""

from pipeline.settings.connections import Kafka, Registry
from pipeline.settings.mappings import FeatureMapping, LabelMapping, RecordMapping
from pipeline.settings.root import INPUTS, INTERNAL, OUTPUTS, ROLES, Settings
from pipeline.settings.sections import Features, Join, Learner, Queries, Topics, Web
from pipeline.settings.values import (
    DAY,
    HOUR,
    MINUTE,
    SECOND,
    UNITS,
    milliseconds,
    roughly,
    spelled,
)

__all__ = [
    "DAY",
    "HOUR",
    "INPUTS",
    "INTERNAL",
    "MINUTE",
    "OUTPUTS",
    "ROLES",
    "SECOND",
    "UNITS",
    "FeatureMapping",
    "Features",
    "Join",
    "Kafka",
    "LabelMapping",
    "Learner",
    "Queries",
    "RecordMapping",
    "Registry",
    "Settings",
    "Topics",
    "Web",
    "milliseconds",
    "roughly",
    "spelled",
]

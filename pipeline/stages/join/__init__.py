"""The second stage: arrivals in, events and joined labels out, in event-time order."""

from pipeline.stages.join.stage import Join

__all__ = ["Join"]

"""The third stage: samples in, predictions and queries out."""

from pipeline.stages.learn.cache import Memory
from pipeline.stages.learn.stage import Learn

__all__ = ["Learn", "Memory"]

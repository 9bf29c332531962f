"""The third stage: samples in, predictions and queries out."""

from pipeline.stages.learn.stage import Learn

__all__ = ["Learn"]

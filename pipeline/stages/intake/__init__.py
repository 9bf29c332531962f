"""The first stage: input records in, checked arrivals out."""

from pipeline.stages.intake.stage import KINDS, Intake, Read, Source

__all__ = ["KINDS", "Intake", "Read", "Source"]

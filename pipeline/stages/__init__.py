"""Intake, join and learn: deterministic functions of a log, which know no broker and no clock."""

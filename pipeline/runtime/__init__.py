"""The worker: Faust agents around the stages, with transactions, checkpoints and recovery."""

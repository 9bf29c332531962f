"""Benchmarks of whole workers on real Kafka. Run them as `python -m benchmarks.worker`."""

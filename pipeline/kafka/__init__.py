"""Everything that speaks to Kafka: the worker's runtime, and plain clients for the commands."""

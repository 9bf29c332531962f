"""Recordings of Kafka topics: the file, and its records in event-time order."""

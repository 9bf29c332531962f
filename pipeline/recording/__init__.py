"""Recordings of Kafka topics, and their replay with no broker."""

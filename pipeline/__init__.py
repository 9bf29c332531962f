"""The stages, their Kafka runtime, and the commands and pages around them."""

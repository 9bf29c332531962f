"""Plain Kafka clients, for the commands, the pages and the worker alike."""

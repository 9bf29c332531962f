"""Kafka records to and from Arrow columns, a batch at a time: ours, and a team's own.

A place in the records, such as `sensor.heat`, gives a few columns: one for each type that it
holds, in each version of the schema. Each is as long as the batch, and null where another has
the value. So a record's result never depends on its neighbours.
"""

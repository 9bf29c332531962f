"""What the clients assume of Kafka's transactions, on real Kafka."""

import time
from contextlib import closing

import pytest
from confluent_kafka import Consumer, KafkaError, KafkaException, Producer

from pipeline.kafka import clients
from pipeline.kafka.connection import QUIET
from pipeline.runtime.relay import Entry
from pipeline.runtime.transactions import Membership, Transactions, Write
from tests.support.deployment import eventually


def test_reading_ends_at_a_marker_and_at_an_aborted_batch(deploy):
    pipeline = deploy()
    pipeline.create("features")
    topic = pipeline.topic("features")
    options = {"bootstrap.servers": pipeline.broker.bootstrap, "transactional.id": pipeline.name}
    producer = Producer(options | QUIET)
    producer.init_transactions(30)
    for value, end in (
        (b"kept", producer.commit_transaction),
        (b"not", producer.abort_transaction),
    ):
        producer.begin_transaction()
        producer.produce(topic, value)
        producer.flush()
        end()
        held = clients.spans(pipeline.settings, [(topic, 0)])
        assert [message.value() for message in clients.read(pipeline.settings, held)] == [b"kept"]


def test_a_fenced_transaction_fails_with_kafkas_error(deploy):
    pipeline = deploy()
    pipeline.create("samples", partitions=2)
    logs = [(pipeline.topic("samples"), number) for number in range(2)]
    transactions = Transactions(pipeline.settings, pipeline.name)
    transactions.open()
    with pytest.raises(KafkaException) as refused, transactions.begin() as transaction:
        transaction.append(logs[0], first := Entry(b"before"))
        transaction.await_offsets([first])
        Transactions(pipeline.settings, "successor").fence(pipeline.name)
        transaction.append(logs[1], Entry(b"after"))
        time.sleep(0.5)  # so that the fatal error and the failed delivery are served together
        transaction.commit({logs[0]: 0}, Membership(pipeline.name, -1, ""))
    assert refused.value.args[0].fatal()


def test_only_the_groups_current_generation_can_commit(deploy):
    pipeline = deploy()
    pipeline.create("features")
    pipeline.create("predictions")
    options = {"bootstrap.servers": pipeline.broker.bootstrap, "group.id": pipeline.name}
    with closing(Consumer(options | QUIET)) as consumer:
        consumer.subscribe([pipeline.topic("features")])
        eventually(lambda: consumer.poll(0.1) or consumer.assignment())
        current = Membership(pipeline.name, 1, consumer.memberid())
        assert current.to_bytes() == consumer.consumer_group_metadata()

        transactions = Transactions(pipeline.settings, pipeline.name)

        def commit(value, membership):
            transactions.open()
            with transactions.begin() as transaction:
                transaction.write([Write(pipeline.topic("predictions"), [value])])
                transaction.commit({(pipeline.topic("features"), 0): 0}, membership)

        with pytest.raises(KafkaException) as refused:
            commit(b"stale", current._replace(generation=0))
        assert refused.value.args[0].code() == KafkaError.ILLEGAL_GENERATION
        commit(b"current", current)
    assert [m.value() for m in eventually(lambda: pipeline.messages("predictions"))] == [b"current"]
    assert len(pipeline.messages("predictions", "read_uncommitted")) == 2

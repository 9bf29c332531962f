"""Three nodes of real Apache Kafka, and what operators and accidents do to them."""

import asyncio
from contextlib import suppress
from pathlib import Path

from aiokafka.client import AIOKafkaClient
from aiokafka.protocol.admin import AlterPartitionReassignmentsRequest
from confluent_kafka import KafkaException
from confluent_kafka.admin import AdminClient

from pipeline.kafka.connection import QUIET
from tests.support.broker import Broker, free_port
from tests.support.deployment import eventually

GROUPS, TRANSACTIONS = COORDINATORS = "__consumer_offsets", "__transaction_state"
SETTINGS = [
    "offsets.topic.replication.factor=3",
    "transaction.state.log.replication.factor=3",
    "transaction.state.log.min.isr=2",
    "leader.imbalance.check.interval.seconds=1",  # so the first replica soon leads
    # Half of the usual time to notice a dead broker, and far less for a lagging replica.
    "broker.heartbeat.interval.ms=1000",
    "broker.session.timeout.ms=4500",
    "replica.lag.time.max.ms=10000",
]


class Cluster:
    replicas = 3

    def __init__(self, folder):
        Path(folder).mkdir(exist_ok=True)
        ports = {1: free_port()}
        for node in (2, 3):
            ports[node] = free_port(above=ports[node - 1])
        voters = ",".join(f"{node}@127.0.0.1:{port + 1}" for node, port in ports.items())
        settings = [*SETTINGS, f"controller.quorum.voters={voters}"]
        self.nodes = {
            node: Broker(Path(folder, str(node)), [*settings, f"node.id={node}"], port)
            for node, port in ports.items()
        }
        self.bootstrap = ",".join(broker.bootstrap for broker in self.nodes.values())

    def __enter__(self):
        try:
            for step in (Broker.launch, Broker.wait):
                for broker in self.nodes.values():
                    step(broker)
            self.heal()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *error):
        for broker in self.nodes.values():
            if broker.process:
                broker.kill()

    def admin(self):
        return AdminClient({"bootstrap.servers": self.bootstrap} | QUIET)

    def partitions(self):
        """What a broker says of each, or nothing if none answers."""
        with suppress(KafkaException):
            topics = self.admin().list_topics(timeout=5).topics
            return {(name, n): p for name, t in topics.items() for n, p in t.partitions.items()}
        return {}

    def leader(self, topic):
        return eventually(lambda: self.partitions().get((topic, 0))).leader

    def heal(self):
        """Waits until every broker is back, with every replica in step."""

        def is_whole(broker):
            with suppress(KafkaException):
                found = broker.admin().list_topics(timeout=5)
                partitions = [p for t in found.topics.values() for p in t.partitions.values()]
                in_step = all(len(p.isrs) == len(p.replicas) for p in partitions)
                return len(found.brokers) == 3 and in_step

        eventually(lambda: all(map(is_whole, self.nodes.values())), 180)

    def stop(self, node):
        """As an operator would: its partitions get new leaders first."""
        self.nodes[node].process.terminate()
        self.nodes[node].process.wait(120)

    def move_leaders(self, topics):
        """Gives each partition of these topics to its next replica."""
        partitions = {where: p for where, p in self.partitions().items() if where[0] in topics}
        orders = {}
        for where, partition in partitions.items():
            turn = partition.replicas.index(partition.leader) + 1
            orders[where] = partition.replicas[turn:] + partition.replicas[:turn]
        asyncio.run(self._reassign(orders))

        def have_moved():
            now = self.partitions()
            return now and all(now[where].leader == order[0] for where, order in orders.items())

        eventually(have_moved)

    async def _reassign(self, orders):
        moves = [
            (topic, [(n, order) for (name, n), order in orders.items() if name == topic])
            for topic in {topic for topic, _ in orders}
        ]
        client = AIOKafkaClient(bootstrap_servers=self.bootstrap)
        try:
            await client.bootstrap()
            await client.send(1, AlterPartitionReassignmentsRequest(30_000, moves))
        finally:
            await client.close()

"""Kafka for tests: librdkafka's in-process cluster, the broker in OTELMETRICS_TEST_KAFKA, or one from .tools/."""

import asyncio
import os
import subprocess
import time
import uuid
from contextlib import contextmanager
from pathlib import Path

import confluent_kafka
import msgspec
import pytest

from otelmetrics.config.kafka import KafkaSettings
from otelmetrics.model.row import Row
from tests.ports import free_port

ROOT = Path(__file__).parent.parent
QUIET = {"log_level": 0, "enable.metrics.push": False, "broker.address.family": "v4"}


@pytest.fixture(scope="session")
def kafka_address():
    if address := os.environ.get("OTELMETRICS_TEST_KAFKA"):
        yield address
    else:
        with mock_cluster() as address:
            yield address


@contextmanager
def mock_cluster():
    cluster = confluent_kafka.Producer({"test.mock.num.brokers": 1, **QUIET})
    (broker,) = cluster.list_topics(timeout=30).brokers.values()
    yield f"{broker.host}:{broker.port}"


@pytest.fixture
def kafka_settings(kafka_address):
    return own_topics(kafka_address)


@pytest.fixture
def broker(tmp_path):
    """A real broker of the test's own, not yet started."""
    if not (ROOT / ".tools/kafka/libs").is_dir():
        pytest.skip("run scripts/fetch-kafka first")
    broker = Broker(tmp_path / "broker")
    yield broker
    broker.kill()


class Broker:
    def __init__(self, folder):
        self.folder = folder
        self.port, self.controller_port = free_port(), free_port()
        self.address = f"127.0.0.1:{self.port}"
        self.process = None

    def start(self, *properties):
        command = [ROOT / "scripts/run-kafka", self.folder, str(self.port), str(self.controller_port), *properties]
        self.process = subprocess.Popen(command)
        client = confluent_kafka.Producer({"bootstrap.servers": self.address, "reconnect.backoff.max.ms": 200, **QUIET})
        while self.process.poll() is None:
            try:
                if client.list_topics(timeout=1).brokers:
                    return
            except confluent_kafka.KafkaException:
                time.sleep(0.1)
        pytest.fail("the broker did not start")

    def kill(self):
        if self.process:
            self.process.kill()
            self.process.wait()


def own_topics(address, **settings):
    """Settings whose topics and group no other test uses."""
    prefix = uuid.uuid4().hex[:8]
    names = {name: f"{prefix}.{name}" for name in KafkaSettings.model_fields if name.endswith("_topic")}
    return KafkaSettings(**{"brokers": address, "group": prefix, "partitions": 4, **names, **settings})


def produce(address, topic, *values):
    producer = confluent_kafka.Producer({"bootstrap.servers": address, **QUIET})
    for value in values:
        producer.produce(topic, value, partition=0)
    assert producer.flush(30) == 0


def read_messages(address, topic):
    """Every key and value now in a topic, in order for each partition."""
    options = {"group.id": "reader", "enable.auto.commit": False, "enable.partition.eof": True, "fetch.wait.max.ms": 10}
    consumer = confluent_kafka.Consumer({"bootstrap.servers": address, **options, **QUIET})
    unread = set(consumer.list_topics(topic, timeout=30).topics[topic].partitions)
    consumer.assign([confluent_kafka.TopicPartition(topic, n, confluent_kafka.OFFSET_BEGINNING) for n in unread])
    messages = []
    while unread:
        message = consumer.poll(30)
        if not message.error():
            messages.append((message.key(), message.value()))
        elif message.error().code() == confluent_kafka.KafkaError._PARTITION_EOF:
            unread.discard(message.partition())
    consumer.close()
    return messages


def latest_rows(address, topic):
    """The current rows of a JSON topic by identity: the highest revision of each, unless that retracts it."""
    rows = [msgspec.json.decode(value, type=Row) for _, value in read_messages(address, topic)]
    latest = {row.identity: row for row in sorted(rows, key=lambda row: row.revision)}
    return {identity: row for identity, row in latest.items() if row.status != "retracted"}


async def eventually(condition, seconds=90):
    async with asyncio.timeout(seconds):
        while not condition():  # noqa: ASYNC110
            await asyncio.sleep(0.02)

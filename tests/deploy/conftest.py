import confluent_kafka
import pytest

from tests.clickhouse_front import Front
from tests.deploy.containers import SECRET
from tests.kafka import QUIET


@pytest.fixture(scope="session")
def guarded_front(tmp_path_factory):
    """A ClickHouse that admits only the login that the deployments are given."""
    with Front(tmp_path_factory.mktemp("clickhouse"), login=f"otelmetrics:{SECRET['clickhouse-password']}") as front:
        yield front


@pytest.fixture
def peers(guarded_front):
    """The rendered settings keep the default topics and group, so each test has a Kafka of its own."""
    cluster = confluent_kafka.Producer({"test.mock.num.brokers": 1, **QUIET})
    (broker,) = cluster.list_topics(timeout=30).brokers.values()
    yield {"http://clickhouse:8123": guarded_front.new_database_url(), "kafka:9092": f"{broker.host}:{broker.port}"}

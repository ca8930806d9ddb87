import pytest

from otelmetrics.config.load import load_settings
from otelmetrics.model.errors import UserError

FILE = "session_idle: 1\nschedule: off\napi: 127.0.0.1:1\nkafka:\n  brokers: a:1\n  group: g\n  partitions: 3\n"


def written(tmp_path, content):
    path = tmp_path / "settings.yaml"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def test_flags_beat_variables_which_beat_the_file(tmp_path, monkeypatch):
    monkeypatch.setenv("OTELMETRICS_CONFIG", str(written(tmp_path, FILE)))
    monkeypatch.setenv("OTELMETRICS_SESSION_IDLE", "2")
    monkeypatch.setenv("OTELMETRICS_API", "127.0.0.1:2")
    monkeypatch.setenv("OTELMETRICS_KAFKA", "b:2")
    monkeypatch.setenv("OTELMETRICS_KAFKA__PARTITIONS", "4")
    monkeypatch.setenv("OTELMETRICS_LIMITS__INBOX_BYTES", "2GiB")
    settings = load_settings(api="127.0.0.1:3", session_idle=None, clickhouse="http://db:8123")
    assert (settings.schedule, settings.session_idle, settings.api) == ("off", 2, "127.0.0.1:3")
    assert (settings.kafka.brokers, settings.kafka.group, settings.kafka.partitions) == ("b:2", "g", 4)
    assert settings.clickhouse.url.get_secret_value() == "http://db:8123"
    assert settings.limits.inbox_bytes == 2 << 30


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_as_windows_saves_it_reads_the_same(tmp_path, encoding):
    clean = load_settings(written(tmp_path, FILE))
    assert load_settings(written(tmp_path, FILE.replace("\n", "\r\n\r\n").encode(encoding))) == clean


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("sesion_idle: 1", "unknown setting sesion_idle"),
        ("kafka: {grop: a}", "unknown setting kafka.grop"),
        ("session_idle: soon", "setting session_idle: Input should be a valid number"),
        ("grpc: '4317'", "setting grpc: expected HOST:PORT"),
        ("clickhouse: tcp://me:hunter2@db:9000", "setting clickhouse.url: expected the server's HTTP interface"),
        ("clickhouse: http://me:hunter2/x@db", "setting clickhouse.url: expected the server's HTTP interface"),
        ("role: worker", "role worker needs --kafka"),
        ("a: 1\nclickhouse: {password: hunter2\n", "line 3"),
        ("session_idle: 1\nsession_idle: 2\n", "line 2: session_idle is given twice"),
        ("- a", "expected lines of the form"),
        (b"api: \xe9", "not UTF-8"),
    ],
)
def test_a_bad_setting_names_itself_and_shows_no_secret(tmp_path, content, message):
    with pytest.raises(UserError, match=message) as raised:
        load_settings(written(tmp_path, content))
    assert "hunter2" not in str(raised.value)


def test_an_unknown_variable_is_named_but_those_of_kubernetes_pass(monkeypatch):
    for name in ("PORT", "SERVICE_HOST", "SERVICE_PORT_OTLP_GRPC", "PORT_4317_TCP_ADDR", "KAFKA_PORT"):
        monkeypatch.setenv(f"OTELMETRICS_{name}", "tcp://10.0.0.1:4317")
    assert load_settings().kafka.brokers is None
    monkeypatch.setenv("OTELMETRICS_KAFKA_GROUP", "g")
    with pytest.raises(UserError, match="OTELMETRICS_KAFKA_GROUP"):
        load_settings()

"""What the page says on the way from no data to expired data."""

import pytest

from otelmetrics.config.settings import Settings
from otelmetrics.store.opening import open_store
from tests.server import Server, eventually
from tests.spans import chat, request, span, tool
from tests.web.sample import TABS

ENV = {"OTELMETRICS_SECURITY__INGEST_TOKEN": "for-senders"}


@pytest.mark.slow
def test_each_state_is_explained(tmp_path):
    with Server(tmp_path, "--session-idle", 600, env=ENV) as server:

        def text(address):
            return " ".join(server.client.get(address).raise_for_status().text.split())

        def send(*spans, service="shop"):
            server.post(request(*spans, service=service), {"Authorization": "Bearer for-senders"}).raise_for_status()

        assert "authorization=Bearer%20$TOKEN" in text("./")
        assert "for-senders" not in text("./")
        assert "Traces have arrived" not in text("./")

        send(span(1, name="GET /health"))
        server.flush()
        assert "Traces have arrived, but there is no session yet" in text("./")

        send(*(tool(number, session="tools", trace=2) for number in (1, 2, 3)))
        eventually(lambda: "id=tools" in text("sessions"))
        assert "id=tools" in text("sessions?where=open=1")

        send(chat(1, session="timeless", trace=3, start=9, end=1), service="")
        server.flush()
        assert "open session" not in text("./")
        assert "No messages were recorded" in text("session?id=timeless&tab=conversation")
        assert "The reported times are impossible" in text("session?id=timeless")
        assert 'href="./?service="' in text("./")
        assert "id=tools" not in text("sessions?service=")
        assert "1970" not in text("./") + text("sessions")

        with open_store(Settings(data_dir=server.data_dir)) as database:
            database.execute("TRUNCATE TABLE trace_parts")
        expired = [tab for tab in TABS if "The spans have expired" in text(f"session?id=tools&tab={tab}")]
        assert expired == ["timeline", "conversation", "graph"]

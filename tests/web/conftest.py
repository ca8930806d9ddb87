import pytest

from tests.server import Server
from tests.web.sample import TOKEN, fill


@pytest.fixture(scope="session")
def site(tmp_path_factory):
    """A server with an API token and the sample. `empty` has what its views said before any data came."""
    options = {"env": {"OTELMETRICS_SECURITY__API_TOKEN": TOKEN}, "client": {"auth": ("anyone", TOKEN)}}
    with Server(tmp_path_factory.mktemp("page"), **options) as server:
        server.empty = {path: server.client.get(path) for path in ("/", "/sessions", "/alerts", "/report", "/runs")}
        server.demo = fill(server)
        yield server

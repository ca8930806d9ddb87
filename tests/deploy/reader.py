"""Queries a data folder with the rights and profile that clickhouse-user.xml gives Grafana.

The embedded engine always logs in as `default`, so the file's user gets that name. It runs in a process of its own,
since a process can open only one engine.
"""

import json
import os
import subprocess
import sys
from contextlib import contextmanager
from xml.etree import ElementTree

from tests.deploy.render import DEPLOY, ROOT

USER_FILE = DEPLOY / "grafana/clickhouse-user.xml"


class QueryFailed(Exception):
    pass


@contextmanager
def reading_as_grafana(data_dir):
    """Yields a function from SQL to ClickHouse's JSON result."""
    config, path = ElementTree.parse(USER_FILE), data_dir / "users.xml"
    user = config.find("users/grafana")
    user.tag = "default"
    ElementTree.SubElement(config.find("profiles"), "default")
    ElementTree.SubElement(config.getroot(), "users_config").text = str(path)
    config.write(path)

    def query(sql):
        print(json.dumps(sql), file=process.stdin, flush=True)
        if isinstance(result := json.loads(process.stdout.readline()), str):
            raise QueryFailed(result)
        return result

    command = [sys.executable, "-m", __name__, f"{data_dir / 'clickhouse'}?config-file={path}"]
    env = os.environ | {user.find("password").get("from_env"): ""}
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, cwd=ROOT, env=env
    ) as process:
        yield query


def main(address):
    import chdb

    connection = chdb.connect(address)
    connection.query("USE otelmetrics")
    # The data source sets the first. The others make a result easy to check.
    connection.query(
        "SET max_execution_time = 65, output_format_json_quote_64bit_integers = 0, "
        "output_format_json_quote_denormals = 1, date_time_output_format = 'iso'"
    )
    for line in sys.stdin:
        try:
            result = json.loads(connection.query(json.loads(line), "JSON").bytes() or "{}")
        except RuntimeError as error:
            result = str(error)
        print(json.dumps(result), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])

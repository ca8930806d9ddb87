"""Runs what a container would run, as a process. Only addresses and paths are changed."""

import json
import os
import re
import subprocess
from pathlib import Path
from unittest.mock import patch

import httpx

from otelmetrics.config.load import load_settings
from tests.deploy.render import DEPLOY, of_kind, our_container, pods
from tests.server import COMMAND, Server, eventually

SECRET = {"api-token": "to-read", "ingest-token": "to-send", "clickhouse-password": "of-clickhouse"}
DOCKERFILE = (DEPLOY / "Dockerfile").read_text()
IMAGE_ENV = dict(re.findall(r"^ENV (OTELMETRICS_\w+)=(.*)", DOCKERFILE, re.MULTILINE))
ENTRYPOINT = json.loads(re.search(r"^ENTRYPOINT (.*)", DOCKERFILE, re.MULTILINE)[1])


class Container(Server):
    """`mounts` has each mounted folder's files. `peers` gives the local address of each other service."""

    def __init__(self, folder, arguments, env, mounts, peers, client=None, probes=()):
        super().__init__(folder, client=client)
        self.probes = probes
        self._local = peers | {path: str(self.folder / path.lstrip("/")) for path in mounts}
        for host in ("0.0.0.0", "127.0.0.1"):
            self._local |= {f"{host}:4317": self.grpc, f"{host}:4318": self.http, f"{host}:4319": self.api}
        for path, files in mounts.items():
            Path(self._local[path]).mkdir(parents=True)
            for name, text in files.items():
                Path(self._local[path], name).write_text(self.localised(text))
        env = IMAGE_ENV | env
        self.flags = [self.localised(argument) for argument in arguments]
        self.env = {name: self.localised(value) for name, value in env.items()}
        with patch.dict(os.environ, self.env):
            self.settings = load_settings()
        assert self.settings.data_dir.is_relative_to(self.folder), "the data folder is not on a volume"
        self._check_tokens(arguments, env)

    def localised(self, text):
        longest_first = sorted(self._local, key=len, reverse=True)
        return re.sub("|".join(map(re.escape, longest_first)), lambda found: self._local[found[0]], text)

    def start(self):
        command = [Path(COMMAND).with_name(ENTRYPOINT[0]), *ENTRYPOINT[1:], *self.flags]
        with (self.folder / "log").open("ab") as log:
            self.process = subprocess.Popen(command, stdout=log, stderr=log, env=os.environ | self.env)
        try:
            eventually(self._is_ready)
        except AssertionError:
            self.kill()
            raise
        return self

    def _is_ready(self):
        """By its own probes, if it has any."""
        if not self.probes:
            return super()._is_ready()
        assert self.process.poll() is None, self.log
        try:
            return probes_pass(self)
        except httpx.TransportError:
            return False

    def _check_tokens(self, arguments, env):
        """On loopback the server needs no token, so ask it about the addresses as they were rendered."""
        flags = dict(argument.split("=") for argument in arguments if "=" in argument)
        ports = ["api"] if flags.get("--role") == "worker" else ["api", "grpc", "http"]
        for port in ports:
            address = flags.get(f"--{port}", env[f"OTELMETRICS_{port.upper()}"])
            assert self.localised(address) == getattr(self, port)
            self.settings.security.token_for("api" if port == "api" else "ingest", address)


def from_manifests(folder, manifests, workload, peers, *, secret=SECRET, tls=None, client=None):
    pod = pods(manifests)[workload]
    container = our_container(pod)
    config_maps = {each["metadata"]["name"]: each["data"] for each in of_kind(manifests, "ConfigMap")}
    contents = {}
    for volume in pod["spec"]["volumes"]:
        if "configMap" in volume:
            contents[volume["name"]] = config_maps[volume["configMap"]["name"]]
        elif "secret" in volume:
            contents[volume["name"]] = tls
    # The folder for temporary files is the machine's own.
    mounted = (mount for mount in container["volumeMounts"] if mount["mountPath"] != "/tmp")
    mounts = {mount["mountPath"]: contents.get(mount["name"], {}) for mount in mounted}
    env = {}
    for variable in container["env"]:
        if "value" in variable:
            env[variable["name"]] = variable["value"]
        elif (source := variable["valueFrom"]["secretKeyRef"])["key"] in secret or not source.get("optional"):
            env[variable["name"]] = secret[source["key"]]
    options = {"headers": {"Authorization": f"Bearer {secret['api-token']}"}} | (client or {})
    probes = [probe["httpGet"] for name, probe in container.items() if name.endswith("Probe")]
    return Container(folder / workload, container["args"], env, mounts, peers, options, probes)


def probes_pass(container):
    """As the kubelet asks: with no token."""
    assert container.probes
    assert all(probe["port"] == 4319 for probe in container.probes)
    urls = (f"{probe.get('scheme', 'HTTP').lower()}://{container.api}{probe['path']}" for probe in container.probes)
    return all(container.client.get(url, headers={"Authorization": ""}).status_code == 200 for url in urls)

"""Renders the chart, and stands in for the kubelet: there is no cluster here, so a pod is a folder and a process."""

import base64
import json
import re
import subprocess
import urllib.error
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import yaml

from programs import DEPLOY, LIMIT_SECONDS, SIDING, run, wait_for

CHART = DEPLOY / "helm/siding"
Json = dict[str, Any]
# By name, the keys and values of Secrets that the chart does not make.
Secrets = dict[str, dict[str, str]]


class Release:
    def __init__(self, values: Json, *flags: str, name: str = "prod") -> None:
        values = {"image": {"repository": "registry.example.com/siding"}, **values}
        text = run("helm", "template", name, CHART, "--values", "-", *flags, stdin=json.dumps(values))
        self.resources: list[Json] = [resource for resource in yaml.safe_load_all(text) if resource]

    def all(self, kind: str) -> list[Json]:
        return [resource for resource in self.resources if resource["kind"] == kind]

    def one(self, kind: str) -> Json:
        (resource,) = self.all(kind)
        return resource

    @property
    def template(self) -> Json:
        return self.one("Deployment")["spec"]["template"]

    @property
    def container(self) -> Json:
        (container,) = self.template["spec"]["containers"]
        return container

    @property
    def acls(self) -> list[tuple[str, str, str]]:
        """Each one's resource type, name and operation."""
        rules = self.one("KafkaUser")["spec"]["authorization"]["acls"]
        assert all(rule["resource"]["patternType"] == "literal" for rule in rules)
        return [(rule["resource"]["type"], rule["resource"]["name"], op) for rule in rules for op in rule["operations"]]


class Pod:
    """Has only the files and variables that the Deployment gives it, with each mount moved under `root`."""

    def __init__(self, release: Release, root: Path, secrets: Secrets) -> None:
        secrets = secrets | {
            secret["metadata"]["name"]: {key: base64.b64decode(text).decode() for key, text in secret["data"].items()}
            for secret in release.all("Secret")
        }
        maps = {config["metadata"]["name"]: config["data"] for config in release.all("ConfigMap")}
        container, self.root, self.url = release.container, root, ""
        mounts = {mount["name"]: mount["mountPath"] for mount in container["volumeMounts"]}
        mounted = re.compile("|".join(map(re.escape, mounts.values())))

        def moved(text: str) -> str:
            return mounted.sub(lambda path: f"{root}{path[0]}", text)

        for volume in release.template["spec"]["volumes"]:
            folder = Path(moved(mounts[volume["name"]]))
            folder.mkdir(parents=True)
            files = maps[volume["configMap"]["name"]] if "configMap" in volume else {}
            files = secrets[volume["secret"]["secretName"]] if "secret" in volume else files
            for name, text in files.items():
                (folder / name).write_bytes(moved(text).encode())

        self.env: dict[str, str] = {}
        for source in container.get("envFrom", []):
            self.env |= secrets[source["secretRef"]["name"]]
        for variable in container["env"]:
            key = variable.get("valueFrom", {}).get("secretKeyRef")
            self.env[variable["name"]] = secrets[key["name"]][key["key"]] if key else variable["value"]
        self.command, *self.flags = map(moved, container["args"])

    def check(self) -> str:
        return run(SIDING, "check", *(flag for flag in self.flags if flag != "--watch"), env=self.env)

    @contextmanager
    def running(self) -> Iterator[None]:
        """On a free port of loopback. It must stop cleanly at SIGTERM."""
        loopback, log = self.root / "loopback.toml", self.root / "log"
        loopback.write_text('service.listen = "127.0.0.1:0"')
        with log.open("w") as output:
            command = [SIDING, self.command, *self.flags, "--config", loopback]
            process = subprocess.Popen(command, env=self.env, stdout=output, stderr=output)
        try:
            wait_for(lambda: "listening on" in log.read_text() or process.poll() is not None, log.read_text)
            address = re.search(r"listening on (http://[\d.:]+)", log.read_text())
            assert address, log.read_text()
            self.url = address[1]
            yield
            process.terminate()
            assert process.wait(LIMIT_SECONDS) == 0, log.read_text()
        finally:
            process.kill()
            process.wait()

    def call(self, path: str, body: bytes | None = None, token: str = "") -> tuple[int, str]:
        request = urllib.request.Request(self.url + path, body, {"Authorization": f"Bearer {token}"} if token else {})
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        try:
            with direct.open(request, timeout=LIMIT_SECONDS) as answer:
                return answer.status, answer.read().decode()
        except urllib.error.HTTPError as refusal:
            return refusal.code, refusal.read().decode()

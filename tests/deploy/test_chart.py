"""What the Helm chart renders, and what it refuses."""

import os
import re
import tomllib
import uuid
from pathlib import Path

import kubernetes_validate
import pytest
import yaml

from programs import ROOT, SIDING, Failed, run
from release import CHART, Json, Pod, Release

CONFIG = """
[providers.kafka]
bootstrap_servers = "${BROKERS}"

[queues.orders]
topic = "orders"
mode = "continuous"
endpoint = "erp"

[endpoints.erp]
type = "http"
url = "http://127.0.0.1:9/orders"

[auth.tokens.ops]
token = "${OPS_TOKEN}"
role = "operator"
"""
SQLITE: Json = {
    "config": CONFIG,
    "database": {"sqlite": {"enabled": True}},
    "env": {"BROKERS": os.environ["SIDING_TEST_KAFKA"]},
    "secrets": {"env": {"OPS_TOKEN": "the-token"}},
}
POSTGRES: Json = SQLITE | {"database": {"postgres": {"secret": "db"}}, "replicas": 2}
STRIMZI: Json = {"cluster": "main", "topics": {"create": True}, "user": {"create": True}}
EVERYTHING: Json = POSTGRES | {
    "image": {"repository": "siding", "tag": "1.0", "pullSecrets": ["registry"]},
    "files": {"order.json": "{}"},
    "secrets": {"env": {"OPS_TOKEN": "the-token"}, "envFrom": ["more"], "mount": ["ca"]},
    "volumes": [{"name": "share", "persistentVolumeClaim": {"claimName": "share"}}],
    "volumeMounts": [{"name": "share", "mountPath": "/share"}],
    "service": {"port": 80, "annotations": {"a": "b"}},
    "ingress": {"host": "siding.example.com", "className": "edge", "tlsSecret": "tls", "annotations": {"a": "b"}},
    "serviceMonitor": {"tokenSecret": "more", "labels": {"a": "b"}, "tlsConfig": {"serverName": "siding"}},
    "podAnnotations": {"a": "b"},
    "podLabels": {"a": "b"},
    "nodeSelector": {"a": "b"},
    "tolerations": [{"operator": "Exists"}],
    "affinity": {"nodeAffinity": {}},
    "strimzi": STRIMZI,
}


def test_helm_finds_no_fault(tmp_path: Path) -> None:
    (tmp_path / "values.yaml").write_text(yaml.safe_dump(EVERYTHING))
    run("helm", "lint", "--strict", CHART, "--values", tmp_path / "values.yaml")


def test_the_chart_names_this_version() -> None:
    assert yaml.safe_load((CHART / "Chart.yaml").read_text())["appVersion"] == run(SIDING, "--version").split()[-1]


@pytest.mark.parametrize(("values", "version"), [(SQLITE, "1.37"), (EVERYTHING, "1.30")])
def test_resources_fit_kubernetes_schemas(values: Json, version: str) -> None:
    for resource in Release(values).resources:
        if resource["kind"] not in ("KafkaTopic", "KafkaUser", "ServiceMonitor"):
            kubernetes_validate.validate(resource, version, strict=True)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"database": {}}, "need a database that outlives the pod"),
        ({"replicas": 2}, "SQLite serves one replica"),
        ({"database": {"sqlite": {"enabled": True}, "postgres": {"secret": "db"}}}, "choose one"),
        ({"image": {}}, "image.repository is empty"),
        ({"config": ""}, "config is empty"),
        ({"config": "[queues"}, "config is not TOML"),
        ({"config": CONFIG.split("[auth")[0]}, "config has no [auth]"),
        (POSTGRES | {"config": "service.node = 'one'" + CONFIG}, "must differ between replicas"),
        ({"replicaCount": 2}, "replicaCount"),
        ({"files": {"chart.toml": ""}}, "chart.toml"),
        ({"strimzi": STRIMZI | {"cluster": ""}}, "strimzi.cluster is empty"),
        ({"strimzi": STRIMZI | {"provider": "other"}}, 'no provider "other"'),
        ({"strimzi": STRIMZI | {"user": {"create": True, "sendTo": ["order"]}}}, 'no queue "order"'),
        ({"strimzi": STRIMZI | {"topics": {"create": True, "overrides": {"order": {}}}}}, "which no queue reads"),
        ({"strimzi": STRIMZI, "config": CONFIG.replace('"orders"', '"${TOPIC}"')}, "in queues.orders.topic"),
    ],
)
def test_a_release_that_could_not_work_is_refused_with_the_cause(change: Json, cause: str) -> None:
    with pytest.raises(Failed, match=re.escape(cause)):
        Release(SQLITE | change)


def test_one_replica_keeps_its_sqlite_file_on_a_claim_that_outlives_the_release(tmp_path: Path) -> None:
    release = Release(SQLITE | {"config": f"service.name = '{uuid.uuid4()}'" + CONFIG})
    claim = release.one("PersistentVolumeClaim")["metadata"]
    assert claim["annotations"]["helm.sh/resource-policy"] == "keep"
    assert release.one("Deployment")["spec"]["strategy"] == {"type": "Recreate"}
    assert not release.all("PodDisruptionBudget")
    volumes = release.template["spec"]["volumes"]
    (volume,) = (volume for volume in volumes if volume.get("persistentVolumeClaim") == {"claimName": claim["name"]})
    (mount,) = (mount for mount in release.container["volumeMounts"] if mount["name"] == volume["name"])
    pod = Pod(release, tmp_path, {})
    with pod.running():
        assert Path(f"{tmp_path}{mount['mountPath']}/siding.db").exists()


def test_a_pod_on_postgres_answers_its_probes_and_only_those_without_a_token(tmp_path: Path) -> None:
    server, name = os.environ["SIDING_TEST_POSTGRES"], f"chart_{uuid.uuid4().hex}"
    run("psql", f"{server}/postgres", "--command", f"CREATE DATABASE {name}")
    release = Release(POSTGRES | {"config": f"service.name = '{name}'" + CONFIG})
    pod = Pod(release, tmp_path, {"db": {"uri": f"{server}/{name}"}})
    (port,) = release.container["ports"]
    service = tomllib.loads(release.one("ConfigMap")["data"]["chart.toml"])["service"]
    assert service["listen"] == f"0.0.0.0:{port['containerPort']}"
    with pod.running():
        for probe in ("startupProbe", "livenessProbe", "readinessProbe"):
            request = release.container[probe]["httpGet"]
            assert (request["port"], request["scheme"], pod.call(request["path"])[0]) == (port["name"], "HTTP", 200)
        assert (pod.call("/metrics")[0], pod.call("/metrics", token="the-token")[0]) == (401, 200)
    assert run("psql", f"{server}/{name}", "-At", "--command", "SELECT count(*) FROM store") == "1\n"


def test_the_service_and_the_disruption_budget_select_the_pods() -> None:
    release = Release(EVERYTHING)
    budget, labels = release.one("PodDisruptionBudget")["spec"], release.template["metadata"]["labels"]
    assert budget["maxUnavailable"] == 1
    for selector in (budget["selector"]["matchLabels"], release.one("Service")["spec"]["selector"]):
        assert selector and selector.items() <= labels.items()


def test_the_repositorys_maximo_config_passes_check_as_windows_saves_it(tmp_path: Path) -> None:
    config = tmp_path / "maximo.toml"
    config.write_text((ROOT / "maximo.toml").read_text(), encoding="utf-8-sig", newline="\r\n")
    names = ["KAFKA_USERNAME", "KAFKA_PASSWORD", "MAXIMO_API_KEY", "SAP_PASSWORD", "EXTSYS_TOKEN"]
    values = SQLITE | {"secrets": SQLITE["secrets"] | {"envFrom": ["maximo"]}}
    release = Release(values, "--set-file", f"config={config}")
    assert "sqout" in Pod(release, tmp_path, {"maximo": {name: name for name in names}}).check()


def test_the_manuals_release_passes_check(tmp_path: Path) -> None:
    section = (ROOT / "docs/deployment.md").read_text().split("## Kubernetes")[1]
    config = section.split("```toml\n")[1].split("```")[0]
    values: Json = {"config": config}
    for example in section.split("```yaml\n")[1:]:
        values |= yaml.safe_load(example.split("```")[0])
    secrets = {
        "siding-database": {"uri": "postgres://localhost/siding"},
        "siding-secrets": {"OPS_TOKEN": "one", "METRICS_TOKEN": "another"},
        "siding": {"password": "from Strimzi"},
    }
    assert "orders" in Pod(Release(values, name="siding"), tmp_path, secrets).check()


def test_files_and_mounted_secrets_reach_the_config_and_probes_follow_its_tls(tmp_path: Path) -> None:
    certificates = Path(os.environ["SIDING_TEST_TLS"])
    config = 'service.tls = { cert = "server.pem", key = "/run/siding/tls/tls.key" }' + CONFIG
    values = {"config": config, "files": {"server.pem": (certificates / "server.pem").read_text()}}
    release = Release(SQLITE | values | {"secrets": SQLITE["secrets"] | {"mount": ["tls"]}})
    Pod(release, tmp_path, {"tls": {"tls.key": (certificates / "server.key").read_text()}}).check()
    assert release.container["readinessProbe"]["httpGet"]["scheme"] == "HTTPS"


def test_pods_roll_only_for_what_a_reload_cannot_apply() -> None:
    template = Release(POSTGRES).template
    edits = ({"config": CONFIG + "#"}, {"files": {"a": "b"}})
    for change in ({"replicas": 3}, *edits):
        assert Release(POSTGRES | change).template == template
    assert Release(POSTGRES | {"secrets": {"env": {"OPS_TOKEN": "new"}}}).template != template
    source = (ROOT / "src/config/service.rs").read_text().split("pub const FIXED")[1].split("];")[0]
    for key in set(re.findall(r'\("(\w+)", \|', source)) - {"listen", "database"}:
        changed = {"replicas": 1, "config": f'service.{key} = "other"' + CONFIG}
        assert Release(POSTGRES | changed).template != template, key
    unwatched = POSTGRES | {"watch": False}
    assert all(Release(unwatched | edit).template != Release(unwatched).template for edit in edits)


def test_a_stop_ends_within_the_grace_period() -> None:
    release = Release(SQLITE | {"terminationGracePeriodSeconds": 300})
    timeout = tomllib.loads(release.one("ConfigMap")["data"]["chart.toml"])["service"]["shutdown_timeout"]
    needed = release.container["lifecycle"]["preStop"]["sleep"]["seconds"] + int(timeout.removesuffix("s"))
    assert 280 < needed < release.template["spec"]["terminationGracePeriodSeconds"]


def test_on_openshift_a_pod_is_restricted_and_picks_no_user_or_group() -> None:
    release = Release(SQLITE, "--api-versions", "security.openshift.io/v1")
    restricted = {"runAsNonRoot": True, "seccompProfile": {"type": "RuntimeDefault"}}
    assert release.template["spec"]["securityContext"] == restricted
    assert release.container["securityContext"] == {
        "allowPrivilegeEscalation": False,
        "capabilities": {"drop": ["ALL"]},
        "readOnlyRootFilesystem": True,
    }
    assert Release(SQLITE | {"openshift": True}).template == release.template
    assert Release(SQLITE).template["spec"]["securityContext"] == restricted | {"fsGroup": 10001}


def test_strimzi_gets_each_topic_once_and_nothing_of_another_cluster() -> None:
    config = """
        [providers]
        Kafka.bootstrap_servers = "a:9092"
        far.bootstrap_servers = "b:9092"
        [queues]
        a = { provider = "KAFKA", topic = "Plant_1.in", mode = " Sequential", endpoint = "far", retention = "1d" }
        b = { provider = "kafka", topic = "Plant_1.in", mode = "continuous", endpoint = "far", group_id = "own" }
        c = { provider = "kafka", topic = "wide", mode = "continuous", endpoint = "far", retention = "1d" }
        d = { provider = "far", topic = "${FAR}", mode = "continuous", endpoint = "far" }
        [endpoints]
        far = { type = "kafka", provider = "far", topic = "copy" }
        [sources]
        meaweb = { type = "esqueue", routes = [{ system = "SAP", queue = "C" }, { queue = "d" }] }
        [auth.tokens]
        ops = { token = "secret", role = "operator" }
    """
    overrides = {"wide": {"partitions": 12, "config": {"retention.ms": 2592000000}}}
    topics = {"create": True, "replicas": 3, "overrides": overrides}
    release = Release(SQLITE | {"config": config, "strimzi": STRIMZI | {"topics": topics}})
    size = {"max.message.bytes": str((10 << 20) + (128 << 10))}
    assert [topic["spec"] for topic in release.all("KafkaTopic")] == [
        {"topicName": "Plant_1.in", "partitions": 1, "replicas": 3, "config": size},
        {"topicName": "wide", "partitions": 12, "replicas": 3, "config": size | {"retention.ms": 2592000000}},
    ]
    for topic in release.all("KafkaTopic"):
        assert re.fullmatch("[a-z0-9][a-z0-9-]*", topic["metadata"]["name"])
        assert topic["metadata"]["annotations"]["helm.sh/resource-policy"] == "keep"
    assert release.acls == [
        ("topic", "Plant_1.in", "Read"),
        ("topic", "Plant_1.in", "DescribeConfigs"),
        ("topic", "wide", "Read"),
        ("topic", "wide", "Write"),
        ("group", "siding.a", "Read"),
        ("group", "own", "Read"),
        ("group", "siding.c", "Read"),
    ]

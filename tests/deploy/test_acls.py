"""The chart's KafkaUser on the real broker. The test does the work of Strimzi's operators, for the user `limited`."""

import os
import re
import uuid
from contextlib import ExitStack
from pathlib import Path

import pytest
from confluent_kafka import ConsumerGroupTopicPartitions, TopicPartition, admin

from programs import wait_for
from release import Pod, Release

# Every way in which Siding uses Kafka. A message sent to orders is copied to a topic, which no queue reads. One file
# in the inbox goes through ledger to the outbox, and another straight to a topic.
CONFIG = """
[service]
name = "NAME"

[providers.kafka]
bootstrap_servers = "${BROKERS}"
security_protocol = "SASL_PLAINTEXT"
sasl_mechanism = "PLAIN"
username = "limited"
password = "${KAFKA_PASSWORD}"

[queues]
orders = { topic = "NAME-orders", mode = "continuous", endpoint = "copy" }
ledger = { topic = "NAME-ledger", mode = "sequential", endpoint = "outbox", retention = "7d" }

[endpoints]
copy = { type = "kafka", topic = "NAME-copy" }
outbox = { type = "file", directory = "/share/outbox" }

[sources]
entries = { type = "directory", directory = "/share", pattern = "*.entry", min_age = "0s", queue = "ledger" }
reports = { type = "directory", directory = "/share", pattern = "*.report", min_age = "0s", topic = "NAME-reports" }

[auth.tokens]
ops = { token = "the-token", role = "operator" }
"""
TROUBLE = re.compile('"(error|warning)":"|denies')
OPERATIONS = {
    "Read": admin.AclOperation.READ,
    "Write": admin.AclOperation.WRITE,
    "DescribeConfigs": admin.AclOperation.DESCRIBE_CONFIGS,
}


class Installation:
    """Has topics and groups of its own, and the chart's ACLs but for the one at index `without`."""

    def __init__(self, kafka: admin.AdminClient, root: Path, without: int | None) -> None:
        self.name = f"acl-{uuid.uuid4().hex[:12]}"
        values = {
            "config": CONFIG.replace("NAME", self.name),
            "database": {"sqlite": {"enabled": True}},
            "env": {"BROKERS": os.environ["SIDING_TEST_KAFKA_SASL"]},
            "volumes": [{"name": "share", "emptyDir": {}}],
            "volumeMounts": [{"name": "share", "mountPath": "/share"}],
            "strimzi": {"cluster": "main", "topics": {"create": True}, "user": {"create": True, "sendTo": ["orders"]}},
        }
        release = Release(values)
        self.acls = release.acls
        self.missing = None if without is None else self.acls.pop(without)
        for granted in kafka.create_acls([binding(*acl) for acl in self.acls]).values():
            granted.result()

        specs = [topic["spec"] for topic in release.all("KafkaTopic")]
        topics = [admin.NewTopic(spec["topicName"], spec["partitions"], config=spec["config"]) for spec in specs]
        topics += [admin.NewTopic(f"{self.name}-{name}", 1) for name in ("copy", "reports")]
        for created in kafka.create_topics(topics).values():
            created.result()

        secret = {release.one("KafkaUser")["metadata"]["name"]: {"password": os.environ["SIDING_TEST_PASSWORD"]}}
        self.pod, self.share, self.sent = Pod(release, root / self.name, secret), root / self.name / "share", ""
        (self.share / "1.entry").write_text("an entry")
        (self.share / "1.report").write_text("a report")

    def call(self, path: str, body: bytes | None = None) -> tuple[int, str]:
        return self.pod.call(f"/api/v1/{path}", body, token="the-token")

    def send(self) -> None:
        self.sent = self.call("queues/orders/messages", b"an order")[1]

    def reports(self) -> str:
        return "\n".join([self.sent, *(self.call(path)[1] for path in ("queues", "endpoints", "sources"))])


def binding(kind: str, name: str, operation: str) -> admin.AclBinding:
    literal, allow = admin.ResourcePatternType.LITERAL, admin.AclPermissionType.ALLOW
    resource = admin.ResourceType[kind.upper()]
    return admin.AclBinding(resource, name, literal, "User:limited", "*", OPERATIONS[operation], allow)


@pytest.fixture
def kafka() -> admin.AdminClient:
    return admin.AdminClient({"bootstrap.servers": os.environ["SIDING_TEST_KAFKA"]})


def test_the_acls_are_enough(kafka: admin.AdminClient, tmp_path: Path) -> None:
    installation = Installation(kafka, tmp_path, None)
    name = installation.name

    def written(topic: str) -> int:
        (end,) = kafka.list_offsets({TopicPartition(f"{name}-{topic}", 0): admin.OffsetSpec.latest()}).values()
        return end.result().offset

    def committed(queue: str) -> int:
        (group,) = kafka.list_consumer_group_offsets([ConsumerGroupTopicPartitions(f"{name}.{queue}")]).values()
        return sum(partition.offset for partition in group.result().topic_partitions)

    with installation.pod.running():
        installation.send()
        wait_for(
            lambda: (written("copy"), written("reports"), committed("orders"), committed("ledger")) == (1, 1, 1, 1),
            installation.reports,
        )
        assert [file.read_text() for file in (installation.share / "outbox").iterdir()] == ["an entry"]
        assert "an order" in installation.call("queues/orders/messages?from=earliest")[1]
        assert installation.call("queues/orders/seek", b'{"to": "earliest"}')[0] == 200
        wait_for(lambda: written("copy") == 2, installation.reports)
        assert not TROUBLE.search(installation.reports())


def test_each_acl_is_needed_and_granting_it_is_enough_to_recover(kafka: admin.AdminClient, tmp_path: Path) -> None:
    first = Installation(kafka, tmp_path, 0)
    installations = [first, *(Installation(kafka, tmp_path, index + 1) for index in range(len(first.acls)))]
    with ExitStack() as pods:
        for installation in installations:
            pods.enter_context(installation.pod.running())
            installation.send()
        for installation in installations:
            await_denial(installation)
        for granted in kafka.create_acls([binding(*each.missing) for each in installations if each.missing]).values():
            granted.result()
        for installation in installations:
            await_recovery(installation)


def await_denial(installation: Installation) -> None:
    assert installation.missing
    kind, name, _ = installation.missing
    denial = "Kafka denies access to " + (f"topic {name}" if kind == "topic" else "the queue's consumer group")
    wait_for(lambda: denial in installation.reports(), lambda: f"{installation.missing}: {installation.reports()}")


def await_recovery(installation: Installation) -> None:
    def has_recovered() -> bool:
        if "denies" in installation.sent:
            installation.send()
        return not TROUBLE.search(installation.reports())

    wait_for(has_recovered, lambda: f"{installation.missing}: {installation.reports()}")

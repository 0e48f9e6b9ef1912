"""The Prometheus rules and the Grafana dashboard, against the metrics that Siding has."""

import json
import re
import shutil
from collections import defaultdict
from pathlib import Path

import pytest
import yaml

from programs import DEPLOY, ROOT, Failed, run

PROMETHEUS = DEPLOY / "prometheus"
(GROUP,) = yaml.safe_load((PROMETHEUS / "rules.yaml").read_text())["groups"]
DASHBOARD = json.loads((DEPLOY / "grafana/siding.json").read_text())
PANELS = [target["expr"] for panel in DASHBOARD["panels"] for target in panel["targets"]]
VARIABLES = [variable["query"] for variable in DASHBOARD["templating"]["list"] if variable["type"] == "query"]
# Prometheus adds these to every series.
TARGET_LABELS = {"namespace", "job", "instance"}


def snapshot(pattern: str) -> str:
    """Siding's own tests keep these equal to what it serves. A live scrape would lack the series of faults."""
    (path,) = ROOT.glob(f"src/*/snapshots/*{pattern}*.snap")
    return path.read_text().split("---\n", 2)[2]


def known_metrics() -> dict[str, dict[str, set[str]]]:
    """Each metric's labels, and their values."""
    metrics: dict[str, dict[str, set[str]]] = {}
    for name, labels in re.findall(r"^(siding_\w+)(\S*) ", snapshot("metric_names"), re.MULTILINE):
        known = metrics.setdefault(name, defaultdict(set))
        for label, value in re.findall(r'(\w+)="([^"]*)"', labels):
            known[label].add(value)
    kinds = json.loads(snapshot("openapi"))["components"]["schemas"]["AlertKind"]["enum"]
    metrics["siding_open_alerts"]["kind"].update(kinds)
    return metrics


METRICS = known_metrics()


def unknown_names(query: str) -> set[str]:
    """The metrics, labels and label values in a query that Siding does not have."""
    unknown, labels = set(), set(TARGET_LABELS)
    for name, matchers in re.findall(r"\b(siding_\w+)(\{[^}]*\})?", query):
        if name not in METRICS:
            unknown.add(name)
            continue
        labels |= METRICS[name].keys()
        for label, values in re.findall(r'(\w+)[=!~]+"([^"]*)"', matchers):
            if label not in TARGET_LABELS | METRICS[name].keys():
                unknown.add(label)
            elif not values.startswith("$"):
                unknown |= set(values.split("|")) - METRICS[name][label]
    for grouping in re.findall(r"\b(?:by|on|ignoring) \(([^)]*)\)", query):
        unknown |= set(grouping.split(", ")) - labels
    return unknown


def test_every_metric_label_and_value_that_is_named_exists() -> None:
    queries = [rule["expr"] for rule in GROUP["rules"]] + PANELS + VARIABLES
    assert all(re.search(r"\b(siding_\w+|up\{)", query) for query in queries)
    assert {query: unknown_names(query) for query in queries if unknown_names(query)} == {}


def test_a_misspelt_name_would_be_found() -> None:
    query = 'sum by (que) (siding_parked_messages{status=~"held|retry", state="x"}) + siding_tries'
    assert unknown_names(query) == {"que", "held", "state", "siding_tries"}


def test_prometheus_takes_the_configuration_and_its_rules(tmp_path: Path) -> None:
    shutil.copytree(PROMETHEUS, tmp_path, dirs_exist_ok=True)
    (tmp_path / "siding-token").write_text("a token")
    assert f"{len(GROUP['rules'])} rules found" in run("promtool", "check", "config", tmp_path / "prometheus.yaml")


def test_rules_fire_when_they_should() -> None:
    run("promtool", "test", "rules", PROMETHEUS / "rules.test.yaml")


def test_every_rule_has_a_test_that_fires_it_and_a_remedy_in_the_manual() -> None:
    tests = yaml.safe_load((PROMETHEUS / "rules.test.yaml").read_text())["tests"]
    fired = {case["alertname"] for test in tests for case in test["alert_rule_test"] if case["exp_alerts"]}
    described = set(re.findall(r"^\| `(Siding\w+)` \|", (ROOT / "docs/deployment.md").read_text(), re.MULTILINE))
    assert {rule["alert"] for rule in GROUP["rules"]} == fired == described


def test_the_dashboards_queries_are_promql(tmp_path: Path) -> None:
    def check(queries: list[str]) -> None:
        rules = [{"record": f"panel{index}", "expr": query} for index, query in enumerate(queries)]
        (tmp_path / "panels.yaml").write_text(yaml.safe_dump({"groups": [{"name": "panels", "rules": rules}]}))
        run("promtool", "check", "rules", tmp_path / "panels.yaml")

    check([query.replace("$__rate_interval", "2m") for query in PANELS])
    with pytest.raises(Failed):
        check(["rate(siding_tries_total)"])

"""scripts/package, the versions in deploy/, and the release workflow as far as it can be checked without GitHub."""

import hashlib
import platform
import re
import shutil
import tarfile
import tomllib
from pathlib import Path

import pytest
import yaml

from programs import DEPLOY, ROOT, SIDING, Failed, run

VERSION = tomllib.loads((ROOT / "Cargo.toml").read_text())["package"]["version"]
WORKFLOW = ROOT / ".github/workflows/release.yml"
SETTINGS = yaml.safe_load(WORKFLOW.read_text())
JOBS = SETTINGS["jobs"]


def package(binary: Path, folder: Path) -> Path:
    env = {"SIDING_BINARY": str(binary), "SIDING_GZIP_LEVEL": "1"}
    return Path(run(ROOT / "scripts/package", folder, env=env).strip())


def assert_has_its_checksum(file: Path) -> None:
    digest = hashlib.sha256(file.read_bytes()).hexdigest()
    assert Path(f"{file}.sha256").read_text() == f"{digest}  {file.name}\n"


def run_step(job: str, folder: Path, **env: str) -> None:
    """Runs the step whose id is its job's name, with the shell options that GitHub gives it."""
    (script,) = (step["run"] for step in JOBS[job]["steps"] if step.get("id") == job)
    run("env", "-C", folder, "bash", "-eo", "pipefail", "-c", script, env=env)


@pytest.fixture
def checkout(tmp_path: Path) -> Path:
    shutil.copy(ROOT / "Cargo.toml", tmp_path)
    shutil.copytree(DEPLOY / "helm", tmp_path / "deploy/helm")
    return tmp_path


def test_the_archive_has_the_binary_and_what_an_installation_needs(tmp_path: Path) -> None:
    name = f"siding-{VERSION}-{platform.machine()}-unknown-linux-gnu"
    archive = package(SIDING, tmp_path / "a new folder")
    assert archive == tmp_path / "a new folder" / f"{name}.tar.gz"
    assert_has_its_checksum(archive)

    with tarfile.open(archive) as tar:
        members = {str(Path(member.name).relative_to(name)): member for member in tar}
    files = {path: member for path, member in members.items() if member.isfile()}
    manual = {str(path.relative_to(ROOT)) for path in (ROOT / "docs").rglob("*.*")}
    completions = {"completions/siding.bash", "completions/siding.fish", "completions/_siding"}
    others = {"LICENSE", "README.md", "queues.toml", "maximo.toml", "deploy/systemd/siding.service"}
    assert manual | completions | others <= {path for path, member in files.items() if member.size}
    assert "deploy/compose" not in members, "its .env has passwords"
    assert {(member.uid, member.gid) for member in members.values()} == {(0, 0)}
    binary = files.pop("siding")
    assert (binary.mode, binary.size) == (0o755, SIDING.stat().st_size)
    assert {member.mode for member in files.values()} == {0o644}


def test_a_binary_of_another_version_leaves_no_archive(tmp_path: Path) -> None:
    stale = tmp_path / "stale"
    stale.write_text("#!/bin/sh\necho siding 0.0.1\n")
    stale.chmod(0o755)
    with pytest.raises(Failed, match=f"the binary is siding 0.0.1, but Cargo.toml has version {VERSION}"):
        package(stale, tmp_path / "dist")
    assert not (tmp_path / "dist").exists()


def test_deploy_and_its_page_have_the_version_of_cargo_toml() -> None:
    chart = yaml.safe_load((DEPLOY / "helm/siding/Chart.yaml").read_text())
    assert chart["version"] == chart["appVersion"] == VERSION
    for file in (DEPLOY / "Dockerfile", DEPLOY / "compose/compose.yaml", ROOT / "docs/deployment.md"):
        assert set(re.findall(r"(?:siding[:-]|\bv)(\d+\.\d+\.\d+)", file.read_text())) == {VERSION}, file


def test_actionlint_passes_the_workflow_and_fails_a_broken_one(tmp_path: Path) -> None:
    run("actionlint", WORKFLOW)
    broken = tmp_path / "broken.yml"
    for right, wrong, complaint in (
        ("needs: version", "needs: versions", "does not exist"),
        ("macos-15-intel", "macos-15-intl", "is unknown"),
        ('>"$file"', ">$file", "SC2086"),
    ):
        broken.write_text(WORKFLOW.read_text().replace(right, wrong))
        with pytest.raises(Failed, match=complaint):
            run("actionlint", broken)


def test_only_a_pushed_tag_can_publish_and_no_script_has_text_pasted_in() -> None:
    assert JOBS["publish"]["if"] == "github.event_name == 'push'"
    assert set(JOBS["publish"]["needs"]) == set(JOBS) - {"publish"}
    for name, job in JOBS.items():
        assert not any("${{" in step.get("run", "") for step in job["steps"]), name
        if name != "publish":
            assert job["permissions"] == {"contents": "read"}, name
            assert "secrets." not in str(job), name


def test_the_archives_and_the_image_are_built_by_the_same_rust() -> None:
    assert f"/rust:{SETTINGS['env']['RUSTUP_TOOLCHAIN']}-" in (DEPLOY / "Dockerfile").read_text()


def test_the_workflow_stops_when_the_tag_or_the_chart_has_another_version(checkout: Path) -> None:
    def compare(kind: str, ref: str) -> None:
        run_step("version", checkout, GITHUB_REF_TYPE=kind, GITHUB_REF_NAME=ref, GITHUB_OUTPUT="output")

    compare("tag", f"v{VERSION}")
    compare("branch", "main")
    assert (checkout / "output").read_text() == f"version={VERSION}\n" * 2
    with pytest.raises(Failed, match="the tag is v0.0.1"):
        compare("tag", "v0.0.1")
    chart = checkout / "deploy/helm/siding/Chart.yaml"
    text = chart.read_text()
    for key in ("version", "appVersion"):
        chart.write_text(text.replace(f"\n{key}: {VERSION}", f"\n{key}: 0.0.1"))
        with pytest.raises(Failed, match=f"the chart's {key} differs"):
            compare("tag", f"v{VERSION}")


def test_the_workflow_packages_the_chart(checkout: Path) -> None:
    run_step("chart", checkout, VERSION=VERSION)
    chart = checkout / f"dist/siding-{VERSION}.tgz"
    assert_has_its_checksum(chart)
    assert yaml.safe_load(run("helm", "show", "chart", chart))["appVersion"] == VERSION

"""The Dockerfile, the Compose file and the systemd unit, as far as they can be checked without running them."""

import json
import re
import shlex
import signal
import subprocess
import tomllib
from pathlib import Path

import pytest

from programs import DEPLOY, ROOT, SIDING, Failed, run

DOCKERFILE = (DEPLOY / "Dockerfile").read_text()
UNIT = (DEPLOY / "systemd/siding.service").read_text()


def compose(variables: str, folder: Path) -> str:
    (folder / "env").write_text(variables)
    files = ["--file", str(DEPLOY / "compose/compose.yaml"), "--env-file", str(folder / "env")]
    return run("docker-compose", *files, "config", "--format", "json")


def test_the_image_is_built_by_a_rust_that_is_new_enough_and_does_not_run_as_root() -> None:
    needed = tomllib.loads((ROOT / "Cargo.toml").read_text())["package"]["rust-version"]
    ((major, minor, debian),) = re.findall(r"^FROM \S+/rust:(\d+)\.(\d+)-(\w+)", DOCKERFILE, re.MULTILINE)
    assert [int(major), int(minor)] >= [int(part) for part in needed.split(".")[:2]]
    final = DOCKERFILE.split("\nFROM ")[-1]
    assert f"debian:{debian}-slim" in final, "the binary needs the C library that it was built with"
    assert re.search(r"^USER [1-9]\d*:", final, re.MULTILINE)


def test_compose_gives_siding_a_config_that_passes_check_and_names_its_neighbours(tmp_path: Path) -> None:
    password_hash = run(SIDING, "hash-password", stdin="a long password").strip()
    variables = f"POSTGRES_PASSWORD=one\nSIDING_TOKEN=another\nADMIN_PASSWORD_HASH='{password_hash}'\n"
    services = json.loads(compose(variables, tmp_path))["services"]
    siding = services["siding"]
    assert siding["image"] == ":".join(run(SIDING, "--version").split())
    (config,) = (Path(volume["source"]) for volume in siding["volumes"] if volume["type"] == "bind")
    # Compose prints a literal $ doubled.
    environment = {name: value.replace("$$", "$") for name, value in siding["environment"].items()}
    assert "orders" in run(SIDING, "check", "--config", config, env=environment)

    settings, kafka = tomllib.loads(config.read_text()), services["kafka"]["environment"]
    assert kafka["KAFKA_ADVERTISED_LISTENERS"] == f"PLAINTEXT://{settings['providers']['kafka']['bootstrap_servers']}"
    assert settings["service"]["listen"] == f"0.0.0.0:{siding['ports'][0]['target']}"
    assert services["postgres"]["environment"]["POSTGRES_PASSWORD"] == environment["POSTGRES_PASSWORD"]
    assert {port["host_ip"] for service in services.values() for port in service.get("ports", [])} == {"127.0.0.1"}


def test_compose_has_no_default_secrets(tmp_path: Path) -> None:
    with pytest.raises(Failed, match="set it in .env"):
        compose("", tmp_path)


def test_systemd_takes_the_unit_and_finds_it_confined(tmp_path: Path) -> None:
    unit = tmp_path / "siding.service"
    unit.write_text(UNIT.replace("/usr/local/bin/siding", str(SIDING)))
    # An unknown key is only a warning, on standard error.
    verified = subprocess.run(["systemd-analyze", "verify", unit], capture_output=True, text=True, check=True)
    assert unit.name not in verified.stderr
    run("systemd-analyze", "security", "--offline=true", "--threshold=20", unit)


def test_the_unit_does_not_restart_its_command_on_a_bad_config(tmp_path: Path) -> None:
    (command,) = re.findall(r"^ExecStart=\S+ (.*)", UNIT, re.MULTILINE)
    (tmp_path / "queues.toml").write_text("[queues")
    arguments = command.replace("/etc/siding", str(tmp_path)).split()
    refused = subprocess.run([SIDING, *arguments], capture_output=True, text=True, check=False)
    assert "bad TOML" in refused.stderr
    assert f"\nRestartPreventExitStatus={refused.returncode}\n" in UNIT


def test_a_reload_of_the_unit_fails_on_a_bad_config_and_otherwise_sends_a_hangup(tmp_path: Path) -> None:
    check, hang_up = re.findall(r"^ExecReload=(.*)", UNIT, re.MULTILINE)
    (tmp_path / "queues.toml").write_text("[queues")
    with pytest.raises(Failed, match="bad TOML"):
        run(SIDING, *check.replace("/etc/siding", str(tmp_path)).split()[1:])
    # Under nohup, a child would inherit that the signal is ignored.
    inherited = signal.signal(signal.SIGHUP, signal.SIG_DFL)
    with subprocess.Popen(["sleep", "60"]) as service:
        signal.signal(signal.SIGHUP, inherited)
        run(*shlex.split(hang_up.replace("$MAINPID", str(service.pid)).replace("$$", "$")))
        assert service.wait(10) == -signal.SIGHUP

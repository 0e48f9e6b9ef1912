"""Runs the programs that judge the files, and Siding itself."""

import os
import subprocess
import time
from collections.abc import Callable, Mapping
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
DEPLOY = ROOT / "deploy"
SIDING = Path(os.environ["SIDING_BINARY"]).resolve()
LIMIT_SECONDS = 120


class Failed(Exception):
    """A program's exit status was not 0. The text is what it printed."""


def run(*command: str | Path, stdin: str = "", env: Mapping[str, str] | None = None) -> str:
    """Its standard output. `env` is added to the environment."""
    done = subprocess.run(
        command,
        input=stdin,
        env={**os.environ, **(env or {})},
        capture_output=True,
        text=True,
        timeout=LIMIT_SECONDS,
        check=False,
    )
    if done.returncode != 0:
        raise Failed(done.stdout + done.stderr)
    return done.stdout


def wait_for(condition: Callable[[], object], explain: Callable[[], str]) -> None:
    deadline = time.monotonic() + LIMIT_SECONDS
    while not condition():
        assert time.monotonic() < deadline, explain()
        time.sleep(0.2)

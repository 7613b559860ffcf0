"""What several test files share."""

import importlib.util
import json
import os
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
DATA = Path(__file__).parent / "data"


def rows(name):
    """The records of a JSON Lines file under tests/data."""
    return [json.loads(line) for line in (DATA / name).read_text(encoding="utf-8").splitlines()]


def need(found, what):
    """Skip on a user's machine that lacks `what`. CI installs everything, so there it is a failure."""
    if not found:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {what}")


def need_module(name):
    parts = name.split(".")
    for depth in range(1, len(parts) + 1):  # looking for a submodule imports its parents
        need(importlib.util.find_spec(".".join(parts[:depth])), f"the Python package {name}")
    return importlib.import_module(name)

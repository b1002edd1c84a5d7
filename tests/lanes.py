"""Sorts the tests for scripts/test.sh: two lanes side by side, then the rest, with a light lane beside their start."""

import fcntl

import pytest

from pytest_queuelag.brokers import registered
from tests.support.paths import ROOT

# These start many nodes at once, or install things.
HEAVY = {"test_compose", "test_endings", "test_installed", "test_shapes"}
# These hold figures to arithmetic, and so wait for the light lane to end. They come last, with the examples.
EXACT = {"test_capacity", "test_right_answers"}
LIGHT_LANE = ROOT / ".cache/light-lane.log"  # locked while it runs


def lane_of(item):
    if item.path.stem in HEAVY | EXACT or item.path.parent.name != "real":
        return None
    chosen = item.callspec.params.get("broker_cluster") if hasattr(item, "callspec") else None
    used = {name for name, broker in registered().items() if name == chosen or broker.fixture in item.fixturenames}
    if used & {"redis", "sqs"}:
        return "light_lane"
    if item.path.stem == "test_process_runtime":
        return "second_lane"
    return None if len(used) > 1 else "first_lane" if used == {"rabbitmq"} else "second_lane"


def is_exact(item):
    return (item.path.stem in EXACT and item.path.parent.name == "real") or item.path.parent.name == "examples"


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    # Even idle, the shared clusters take CPU, so the tests that need none come first.
    items.sort(key=lambda item: (is_exact(item), item.path.stem not in ("test_compose", "test_endings")))
    for item in items:
        if lane := lane_of(item):
            item.add_marker(lane)


def pytest_runtest_setup(item):
    if is_exact(item) and LIGHT_LANE.exists():
        with LIGHT_LANE.open() as lock:
            fcntl.flock(lock, fcntl.LOCK_SH)

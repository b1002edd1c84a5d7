"""Sorts the tests on real brokers into the lanes that scripts/test.sh runs side by side."""

import pytest

from pytest_queuelag.brokers import registered

# These start many nodes at once, or install things. They run after the other lanes, in two of their own.
HEAVY = {"test_compose", "test_endings", "test_links", "test_shapes"}
INSTALLING = {"test_django_example", "test_go", "test_installed"}
BUILDING = ("tests/compose/", "examples/test_compose.py")  # these build images, and start brokers of their own
# This one installs too, but its Kafka consumer really falls behind while nodes start beside it on two cores. So it
# takes its turn with the heavy tests, late enough for the other installs to be over.
STARTER = "test_the_starter_from_a_wheel_with_the_lowest_dependencies"
# These hold figures to arithmetic. They come last in each lane, with the examples, when the others start no nodes.
EXACT = {"test_capacity", "test_right_answers"}
# These need no shared cluster. They come first, since a cluster takes CPU even when it is idle.
FIRST = {"test_compose", "test_endings", "test_process_runtime"}


def lane_of(item):
    if item.path.parent.name not in ("real", "examples"):
        return None
    if item.nodeid.startswith(BUILDING):
        return "installing_lane"
    if item.path.stem in INSTALLING:
        return "heavy_lane" if item.name == STARTER else "installing_lane"
    if item.path.stem in HEAVY:
        return "heavy_lane"
    chosen = item.callspec.params.get("broker_cluster") if hasattr(item, "callspec") else None
    used = {name for name, broker in registered().items() if name == chosen or broker.fixture in item.fixturenames}
    if used & {"redis", "sqs"}:
        return "light_lane"
    if item.path.stem == "test_process_runtime":
        return "second_lane"
    return "heavy_lane" if len(used) > 1 else "first_lane" if used == {"rabbitmq"} else "second_lane"


def place_of(item):
    """The example of a link stays beside the tests of links, whose two clusters it shares."""
    stem = item.path.stem
    late = stem in EXACT or item.path.parent.name == "examples" or item.name == STARTER
    return stem == "test_links", late, stem not in FIRST


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    items.sort(key=place_of)
    for item in items:
        if lane := lane_of(item):
            item.add_marker(lane)

"""The contract, on each built-in broker."""

import pytest

from pytest_queuelag.brokers import BUILT_IN
from tests.brokers.contract import Contract


@pytest.mark.parametrize("broker_cluster", BUILT_IN, indirect=True)
class TestContract(Contract):
    pass

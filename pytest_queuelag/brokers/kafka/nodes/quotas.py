"""Client quotas, as a fault.

On our own cluster they are the default for every client id but the sampler's. On an existing one they are set for
the harness's clients alone.
"""

from collections.abc import Mapping
from contextlib import closing

from .... import arguments
from ....errors import UsageError
from ....waiting import wait_for
from ...faults import Fault
from ..clients.admin import KafkaAdmin
from ..clients.client import expect_ok
from ..clients.library import AlterClientQuotasRequest, DescribeClientQuotasRequest
from ..clients.probe import CLIENT_ID as SAMPLER
from ..clients.publisher import CLIENT_ID as LOAD
from ..clients.receiver import CLIENT_ID as WORKERS

UNLIMITED = 1e12
EXACT, DEFAULT = 0, 1

Rates = Mapping[str, float | None]  # None: no such quota


def quota(admin: KafkaAdmin, wanted: Rates, *, load_only: bool = False) -> Fault:
    admin.cluster.faults.require_allowed("quota")
    rates = {key: float(arguments.whole(key, rate, low=1)) for key, rate in wanted.items() if rate is not None}
    if not rates:
        raise UsageError("quota() needs producer_byte_rate= or consumer_byte_rate=, in bytes a second")
    during: dict[str | None, Rates] = {None: rates, SAMPLER: dict.fromkeys(rates, UNLIMITED)}
    if admin.cluster.shape.url or load_only:
        during = {LOAD: rates, WORKERS: rates}
    before: dict[str | None, Rates] = {}

    def apply() -> None:
        for client in during:
            current = _describe(admin, client)[0]
            before[client] = {key: current.get(key) for key in rates}
        _alter(admin, during)

    def everywhere(state: Mapping[str | None, Rates]) -> bool:
        return all(
            view.get(key) == rate
            for client, values in state.items()
            for view in _describe(admin, client)
            for key, rate in values.items()
        )

    def undo() -> None:
        _alter(admin, before)
        wait_for("the quota to be lifted", lambda: everywhere(before), timeout=20)

    return Fault(admin.cluster.faults, "quota", None, apply, lambda: everywhere(during), undo)


def _alter(admin: KafkaAdmin, state: Mapping[str | None, Rates]) -> None:
    entry = AlterClientQuotasRequest.EntryData
    entries = [
        entry(
            entity=[entry.EntityData(entity_type="client-id", entity_name=client)],
            ops=[entry.OpData(key=key, value=rate or 0.0, remove=rate is None) for key, rate in rates.items()],
        )
        for client, rates in state.items()
    ]
    for result in admin.administer(AlterClientQuotasRequest(entries=entries, validate_only=False)).entries:
        expect_ok(result.error_code, f"setting a quota ({result.error_message})")


def _describe(admin: KafkaAdmin, client: str | None) -> list[dict[str, float]]:
    """A client's quotas, as each live broker has them."""
    component = DescribeClientQuotasRequest.ComponentData(
        entity_type="client-id", match_type=DEFAULT if client is None else EXACT, match=client
    )
    with closing(admin.client()) as connection:
        brokers = connection.metadata([]).brokers
        answers = connection.ask_all(
            {b.node_id: DescribeClientQuotasRequest(components=[component], strict=True) for b in brokers}
        )
    return [{value.key: value.value for entry in answer.entries or () for value in entry.values} for answer in answers]

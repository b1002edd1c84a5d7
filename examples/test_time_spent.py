"""Where a consumer's time went. The recording is of django_shop, without select_related in its task."""

from pathlib import Path

from pytest_queuelag import Recording

RECORDING = Path(__file__).with_name("n_plus_1.jsonl.gz")


def test_the_time_goes_to_one_query():
    run = Recording.load(RECORDING)  # the same as what queuelag.run() returns
    spent, database = run.time_spent, run.dependencies[0]

    print(f"{spent.working:.0%} working, {spent.starved:.0%} idle, {spent.no_cpu:.0%} waiting for a core")
    for line in run.profile:
        print(f"{line.share:.0%} at {line.file}:{line.line}, in {line.call}, {line.on_cpu:.0%} of it on the CPU")
    for call in (database, *database.statements[:1]):
        print(f"{call.name}: {call.calls_per_message:.0f} calls and {call.seconds_per_message:.2f} s for each message")

    assert run.profile[0].function == "write_invoice"
    assert database.statements[0].calls_per_message == 40  # one for each product of an order

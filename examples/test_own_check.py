"""A check of your own, on a run and again on its saved recording."""

from pytest_queuelag import Recording, Workers, check, checks, preload


@check
def peak_below(run, limit):
    return run.backlog.peak < limit, f"the backlog peaks at {run.backlog.peak:,}"


def test_a_small_backlog(kafka_cluster, queuelag, tmp_path):
    run = queuelag.run(kafka_cluster.queue("orders"), preload(100), Workers(4, work="10ms"))
    run.expect(peak_below(1000), checks.nothing_lost())

    run.save(tmp_path / "before-the-fix.jsonl.gz")
    Recording.load(tmp_path / "before-the-fix.jsonl.gz").expect(checks.drains_within("10s"))

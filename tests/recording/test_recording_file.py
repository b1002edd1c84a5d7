import gzip
import os
from types import SimpleNamespace

import pytest

from pytest_queuelag import Recording, RecordingError, checks
from pytest_queuelag.recording.entries import Sample, Sent
from pytest_queuelag.recording.history import spool
from tests.support.histories import BURST, fluid, plus, timings
from tests.support.paths import RECORDINGS

RUN = plus(fluid(*BURST), timings("time_lag", {0.5: 99, 4: 1}))


def test_a_saved_run_can_be_judged_again(tmp_path):
    RUN.save(tmp_path / "new" / "run.jsonl.gz")
    loaded = Recording.load(str(tmp_path / "new" / "run.jsonl.gz"))

    assert loaded == RUN
    assert loaded.judge(checks.drains_within(9, after="burst")) == RUN.judge(checks.drains_within(9, after="burst"))
    assert [path.name for path in (tmp_path / "new").iterdir()] == ["run.jsonl.gz"]


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda data: b"seconds,backlog\n", "is not a queuelag recording"),
        (lambda data: b"", "is not a queuelag recording"),
        (lambda data: data[: len(data) // 2], "damaged or cut short"),
        (lambda data: gzip.compress(b"\n".join(gzip.decompress(data).split(b"\n")[:50])), "damaged or cut short"),
        (lambda data: gzip.compress(b'{"queuelag_recording":99}\n'), "has format 99.*upgrade"),
    ],
)
def test_a_bad_file_is_named_with_its_cause(tmp_path, damage, message):
    path = tmp_path / "run.jsonl.gz"
    RUN.save(path)
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(RecordingError, match=f"run.jsonl.gz .*{message}"):
        Recording.load(path)


@pytest.mark.parametrize("broker", ["rabbitmq", "kafka"])
def test_format_1_opens_whole(broker):
    """These files are runs of examples/test_quickstart.py. They are never to be made anew."""
    run = Recording.load(RECORDINGS / f"format-1-{broker}.jsonl.gz")

    assert (run.setup.broker, run.counts.confirmed, run.counts.processed, run.time_lag.count) == (broker, *[13_000] * 3)
    assert run.backlog.peak == pytest.approx(3000, rel=0.05)
    assert run.drain_time(after="burst") == pytest.approx(15, rel=0.05)
    assert run.time_lag.max == pytest.approx(7.5, rel=0.05)


def test_released_recordings_of_redis_and_sqs_open_with_what_is_particular_to_them():
    jobs, storm = (Recording.load(RECORDINGS / f"format-1-{n}.jsonl.gz") for n in ("bullmq", "sqs"))

    assert (jobs.setup.kind, jobs.counts.processed, jobs.counts.dead_lettered) == ("bullmq", 15, 5)
    assert jobs.findings[0].numbers == {"retries": 5, "given_up": 5}
    assert (storm.findings[0].numbers["amplification"], storm.requests["DeleteMessageBatch"]) == (21 / 3, 21)


def test_a_run_that_crashed_keeps_what_was_written_and_cannot_pass(tmp_path):
    path, written = tmp_path / "run.jsonl.gz", []
    on_disk = spool(path, [SimpleNamespace(setup=RUN.setup, since=lambda count: written[count:])])
    sizes = []
    for until in (10, 20):
        written += [
            entry for entry in RUN.history.all(Sample) + RUN.history.all(Sent) if until - 10 < entry.at <= until
        ]
        on_disk.write()
        sizes.append(path.stat().st_size)
    whole = Recording.load(path)
    path.write_bytes(path.read_bytes()[: sizes[0] + 20])
    torn = Recording.load(path)

    assert (torn.counts.confirmed, whole.counts.confirmed) == (200 * 10, 200 * 15 + 1000 * 5)
    assert whole.backlog.peak == pytest.approx(3000)
    wanted = (checks.lag_bounded(), checks.lag_below(10**6), checks.nothing_lost(), checks.never_blocked())
    assert {verdict.status for run in (whole, torn) for verdict in run.judge(*wanted)} == {"inconclusive"}


def test_a_full_disk_is_named_and_spares_the_earlier_file(tmp_path):
    RUN.save(path := tmp_path / "run.jsonl.gz")
    path.with_name(f"{path.name}.{os.getpid()}.partial").symlink_to("/dev/full")

    with pytest.raises(OSError, match=r"No space left on device: .*run\.jsonl\.gz'"):
        fluid(("steady", 1, 1)).save(path)
    assert Recording.load(path) == RUN


def test_a_pickle_is_not_run(tmp_path):
    path, touched = tmp_path / "run.jsonl.gz", tmp_path / "touched"
    path.write_bytes(gzip.compress(b"cos\nmkdir\n(V%b\ntR." % bytes(touched)))

    with pytest.raises(RecordingError, match="is not a queuelag recording"):
        Recording.load(path)
    assert not touched.exists()


def test_an_unfinished_file_of_format_1_opens_whole():
    """A run of 20 msg/s whose pytest was killed after 8 s. It is never to be made anew."""
    run = Recording.load(RECORDINGS / "format-1-unfinished.jsonl.gz")

    assert (run.counts.confirmed, len(run.history.all(Sample))) == (20 * 8, 40)
    assert [verdict.status for verdict in run.judge(checks.lag_below(1000))] == ["inconclusive"]

"""One run in locust's master, or in its only process: from the broker's URL to the verdicts."""

import logging
import traceback
from collections.abc import Callable
from contextlib import ExitStack, suppress
from datetime import datetime
from pathlib import Path
from typing import Any

import gevent
from gevent.event import Event

from ..analysis import wording as say
from ..analysis.evidence.needs import Need
from ..analysis.verdict import Check, inconclusive, passed, worst_of
from ..brokers.urls import redacted
from ..errors import EXIT_CODES, BrokerError, ChecksFailed, HarnessError, Inconclusive, UsageError, exit_code_of
from ..generator.handle import in_a_child
from ..generator.locust.master import LOCAL, Master, workers_of
from ..recording.recording import Row
from ..reporting.folder import prune
from ..reporting.output import RunOutput, folder_name
from ..run.existing_queue import cluster_at, queue_on
from ..run.live import LiveRun
from ..run.plan import Plan
from .request import Request
from .statistics import Statistics

log = logging.getLogger("queuelag")

SENT_SOMETHING = Check(
    "sent_something",
    lambda curves: (
        passed("") if curves.ledger.confirmed else inconclusive(curves, "anything", "not one message was confirmed")
    ),
    needs=Need.LOAD,
)


class LocustRun:
    def __init__(self, environment: Any, request: Callable[[], Request]) -> None:
        self.exit_code = EXIT_CODES["inconclusive"]
        self.rows: list[Row] = [("INCONCLUSIVE", "the run was stopped before it had begun")]
        self.planned = True
        self._environment = environment
        self._url = ""
        self._live: LiveRun | None = None
        self._begun = Event()
        self.greenlet = gevent.spawn(self._run, request)

    def begins(self) -> bool:
        """Wait until the clock runs, or until it is clear that it never will. Each step has its own deadline."""
        gevent.wait([self._begun, self.greenlet], count=1)
        return bool(self._begun.is_set())

    @property
    def under_load(self) -> bool:
        return self._live is not None and self._live.under_load

    def end_load(self) -> None:
        assert self._live
        self._live.end_load()

    def _run(self, make_request: Callable[[], Request]) -> None:
        try:
            request = make_request()
            self._url, self.planned = request.url, request.planned
            with cluster_at(request.url, self._environment.parsed_options.management_url) as cluster:
                queue = queue_on(cluster, request.queue, request.queue_options, simulated=request.workers is not None)
                self._perform(request, request.plan(queue, len(workers_of(self._environment.runner))))
        except Exception as error:
            known = isinstance(error, UsageError | BrokerError | HarnessError)
            problem = ("ERROR", redacted(str(error) if known else traceback.format_exc(), self._url))
            self.rows = [*self.rows, problem] if self._begun.is_set() else [problem]
            self.exit_code = EXIT_CODES["fail"] if self.exit_code == EXIT_CODES["fail"] else exit_code_of(error)

    def _perform(self, request: Request, plan: Plan) -> None:
        environment, workers = self._environment, workers_of(self._environment.runner)
        options, runner = environment.parsed_options, environment.runner
        title = f"{Path(environment.locustfile or 'locust').stem}-{request.queue}"
        folder = Path(options.output).absolute() / folder_name(f"{title}-{datetime.now():%Y%m%d-%H%M%S}")
        output = RunOutput(folder, None, title=title)
        # Alone, a schedule still gets a process of its own, where neither the sampler nor the web UI can delay it.
        alone = request.planned and workers == [LOCAL]
        launch = in_a_child if alone else lambda job, on_progress: Master(runner, workers, job, on_progress)
        self._live = live = LiveRun(plan, output, options.metrics, launch)
        statistics = Statistics(runner.stats, request.queue, publishes=request.planned)
        try:
            with suppress(ChecksFailed, Inconclusive), ExitStack() as attending, live:
                log.info("Load for %s on %s, then the drain", say.span(plan.schedule.duration), request.queue)
                runner.stats.clear_all()  # or its rates would count the start-up
                self._begun.set()
                attending.callback(gevent.spawn(self._attend, live, statistics).kill)
        finally:
            if live.ended:
                self._conclude(live, plan, statistics)
                self.rows = output.rows()
            output.close()
            with suppress(OSError):
                prune(folder.parent)

    def _attend(self, live: LiveRun, statistics: Statistics) -> None:
        users_run = not self.planned
        while True:
            gevent.sleep(0.05)
            statistics.take(live.feeds[0].since(statistics.seen))
            if users_run and not live.under_load:
                users_run = False
                gevent.spawn(self._environment.runner.stop)

    def _conclude(self, live: LiveRun, plan: Plan, statistics: Statistics) -> None:
        recording = live.recording
        with suppress(ChecksFailed, Inconclusive):
            if not len(recording.verdicts):
                recording.expect(*plan.checks)
            if all(recording.verdicts) and not recording.counts.confirmed:
                recording.expect(SENT_SOMETHING)
        self.exit_code = EXIT_CODES[worst_of(recording.verdicts).status]
        statistics.finish(recording, recording.verdicts)

"""Notices when a part of the harness or one of the user's programs dies, and puts that on the timeline."""

from collections.abc import Sequence

from ...consumers.base import ConsumerHandle
from ...consumers.service import Service
from ...generator.handle import Generator
from ...recording.causes import EventKind
from ..sampling.queue_recorder import QueueRecorder


class Exits:
    def __init__(self, generator: Generator, recorders: Sequence[QueueRecorder], services: Sequence[Service]) -> None:
        self.no_consumer_left = False  # whether the last program of some queue has exited
        self._generator, self._recorders = generator, recorders
        self._handles = {r: r.consumers.handle for r in recorders if r.consumers.handle}
        self._services, self._exited_services = services, set[Service]()
        self._failures: set[str] = set()
        self.reports: dict[QueueRecorder, list[str]] = {recorder: [] for recorder in self._handles}  # a report on each

    @property
    def harness_broken(self) -> bool:
        """Whether the generator, the workers or the relay has died."""
        return bool(self._failures)

    @property
    def service_exited(self) -> bool:
        return bool(self._exited_services)

    def notice(self) -> None:
        self._notice_failure(EventKind.GENERATOR_DIED, self._generator)
        for service in self._services:
            if service not in self._exited_services and (report := service.exit_report()):
                self._exited_services.add(service)
                self._recorders[0].journal.event(EventKind.SERVICE_EXITED, report)
        for recorder, handle in self._handles.items():
            self._notice_failure(EventKind.RELAY_DIED if handle.monitor else EventKind.WORKERS_DIED, handle)
            for report in handle.exits():
                if handle.failure():  # a program that loses the relay is not at fault
                    continue
                recorder.journal.event(EventKind.CONSUMER_EXITED, report)
                self.reports[recorder].append(report)
                self.no_consumer_left |= not handle.count

    def _notice_failure(self, kind: EventKind, part: Generator | ConsumerHandle) -> None:
        if kind not in self._failures and (failure := part.failure()):
            self._failures.add(kind)
            sent = self._recorders[0].journal.sent
            last_report = sent.at if sent else 0.0  # a lost worker is noticed seconds after it
            for recorder in self._recorders:
                recorder.journal.event(kind, failure, last_report if part is self._generator else None)

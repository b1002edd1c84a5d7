"""A run's figures, worked out once for all outputs."""

import math
from dataclasses import asdict
from functools import cached_property
from typing import Any

import numpy as np
from msgspec import to_builtins

from ..analysis import wording as say
from ..analysis.evidence.summary import summary
from ..analysis.measures.latency.durations import Durations
from ..analysis.measures.messages.drain import drain_of
from ..analysis.measures.timeline import Series, lowest_from_then_on
from ..recording.entries import Sent
from ..recording.recording import Recording
from .text import csv_cell

PROFILE_LINES = 10
CSV_HEADING = "seconds,queue,phase,backlog,ready,in_flight,consumers,offered,confirmed,finished,error\n"


class QueueFigures:
    """The figures of one queue in a run."""

    def __init__(self, recording: Recording) -> None:
        self.recording = recording
        self.name = recording.setup.queue

    @cached_property
    def timings(self) -> dict[str, Durations]:
        run = self.recording
        return {
            "time_lag": run.time_lag,
            "handling": run.handling_time,
            "publish_latency": run.publish_latency,
            "end_to_end": run.end_to_end,
        }

    @cached_property
    def finished(self) -> Series:
        """The running total at each sample. The measure comes from readings of different ages, and so can fall."""
        derived = self.recording.curves.finished
        return np.where(np.isnan(derived), np.nan, np.maximum(0, lowest_from_then_on(derived)))

    @cached_property
    def data(self) -> dict[str, Any]:
        run = self.recording
        setup = to_builtins(run.setup)
        return {
            "queue": self.name,
            "broker": run.setup.broker,
            "started": run.setup.started,
            "seconds": run.history.end,
            "counts": asdict(run.counts),
            "requests": run.requests,
            "backlog": asdict(run.backlog),
            "throughput": run.throughput(),
            "drain_time": run.drain_time(),
            **{kind: _percentiles(durations) for kind, durations in self.timings.items()},
            "time_spent": asdict(run.time_spent),
            "evidence": summary(run.curves),
            "phases": setup["phases"],
            "faults": [
                {"name": name, "node": fault.node, "start": fault.start, "effect": fault.effect, "end": fault.end}
                for name, fault in run.faults.items()
            ],
            "alarms": [asdict(alarm) for alarm in run.alarms],
            "blocked": [asdict(blockage) for blockage in run.blocked],
            "events": [{"at": event.at, "kind": event.kind, "detail": event.detail} for event in run.events],
            "consumers": {"kind": run.setup.consumers.kind, **setup.get("consumers", {})},
            "consumer_seconds": run.consumer_seconds,
            "profile": [asdict(line) for line in run.profile[:PROFILE_LINES]],
            "programs": [asdict(program) for program in run.consumers],
            "dependencies": [asdict(dependency) for dependency in run.dependencies],
            "settings": {
                **{name: getattr(run.setup, name) for name in ("producer", "group", "partitions", "sample_interval")},
                "kind": run.setup.kind or None,
                **setup.get("limits", {}),
                **run.setup.settings,
            },
            "versions": run.setup.versions,
            "machine": run.setup.machine,
        }

    @property
    def headline(self) -> dict[str, Any]:
        """The few figures that are worth following from build to build."""
        data = self.data
        return {
            "peak_backlog": data["backlog"]["peak"],
            "trend": data["backlog"]["trend"],
            "throughput": data["throughput"],
            "time_lag_p99": data["time_lag"]["p99"],
            "drain_time": data["drain_time"],
            "lost": data["counts"]["lost"],
        }

    def in_a_line(self) -> str:
        peak, trend, _, p99, drain, _ = self.headline.values()
        parts = [
            "backlog unknown" if peak is None else f"peak backlog {peak:,}",
            "" if trend == "inconclusive" else trend,
            "" if p99 is None else f"p99 time lag {say.span(p99)}",
            self._why_no_drain() if drain is None else f"empty {say.span(drain)} after the load",
        ]
        return ", ".join(filter(None, parts))

    def _why_no_drain(self) -> str:
        drain = drain_of(self.recording.curves, None)
        left = 0 if drain.back is not None else round(drain.left)
        counts = {"left the queue unprocessed": drain.dropped, "unfinished at the last reading": left}
        return ", ".join(f"{count:,} {what}" for what, count in counts.items() if count) or "drain time unknown"

    def csv_rows(self) -> str:
        """A row of CSV for each sample. An empty cell is unknown."""
        curves, phases = self.recording.curves, self.recording.phases
        times = curves.times
        reported = curves.evidence.arrivals_known and bool(curves.history.all(Sent))
        load = [curves.total(Sent, field, times) if reported else times * np.nan for field in ("due", "confirmed")]
        columns = [*map(curves.sampled, ("total", "ready", "in_flight", "consumers")), *load, self.finished]
        names = [csv_cell(phase.name) for phase in phases] + [""]
        in_phase = np.searchsorted([phase.end for phase in phases], times, side="right").tolist()
        queue = csv_cell(self.name)
        rows = []
        for sample, phase, values in zip(curves.samples, in_phase, np.stack(columns, axis=1).tolist(), strict=True):
            cells = ",".join("" if math.isnan(value) else str(round(value)) for value in values)
            rows.append(f"{sample.at},{queue},{names[phase]},{cells},{csv_cell(sample.error or '')}\n")
        return "".join(rows)


def _percentiles(durations: Durations) -> dict[str, float | None]:
    return {
        "count": durations.count,
        **{f"p{p}": durations.percentile(p) for p in (50, 90, 99)},
        "max": durations.max,
        "still_waiting": durations.open,
        "resolution": durations.resolution,
    }

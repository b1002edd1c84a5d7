"""The entries of a run's timeline. These classes are the file format: see docs/reference/formats.md.

Times are seconds since the load began. Counts are totals so far, unless a comment says otherwise.
"""

from .account import DeadLetters, Facts, Ledger, OwnIds, Tally
from .dependencies import DependencyCalls, ProxyUsage
from .events import End, Event, FaultSpan
from .host import HostUsage, ProcessExit
from .jobs import JobError, JobFailures, JobSlots
from .programs import ConsumerEvent, LoggedErrors, Relayed, SlotTraffic, Traffic, Usage
from .progress import OUTCOMES, TIME_LAG_BOUNDS, Jobs, LoadJobs, Sent, TimingKind, Timings, Witnessed, Worked
from .readings import Alarm, Health, NodeUsage, OtherBacklog, Sample
from .setup import (
    ALARMS,
    DEAD_LETTERS,
    DISK_ALARMS,
    FEDERATION,
    NO_ACK,
    ON_CONFIRM,
    ON_PUBLISH,
    OVERFLOW,
    SHOVEL,
    ConsumerSetup,
    Limits,
    LinkSetup,
    Origin,
    PhaseSpan,
    Setup,
)
from .stacks import Frame, Frames, NotSampled, Stacks, StackTime
from .traces import CallTotals, SpanCalls, SpanTotals, Traced
from .verdicts import Budget, BudgetKind, Figure, Judgement

_OfTheHost = HostUsage | ProcessExit | DependencyCalls | ProxyUsage
OfAProgram = (
    Frames | Stacks | NotSampled | Relayed | Traffic | SlotTraffic | Usage | ConsumerEvent | LoggedErrors | _OfTheHost
)
Entry = (
    Setup
    | Sample
    | OtherBacklog
    | Sent
    | Worked
    | Witnessed
    | Jobs
    | JobFailures
    | Timings
    | Event
    | Health
    | FaultSpan
    | Ledger
    | End
    | OfAProgram
    | Facts
    | DeadLetters
    | Traced
    | SpanTotals
    | SpanCalls
    | OwnIds
)

__all__ = [
    "ALARMS",
    "DEAD_LETTERS",
    "DISK_ALARMS",
    "FEDERATION",
    "NO_ACK",
    "ON_CONFIRM",
    "ON_PUBLISH",
    "OUTCOMES",
    "OVERFLOW",
    "SHOVEL",
    "TIME_LAG_BOUNDS",
    "Alarm",
    "Budget",
    "BudgetKind",
    "CallTotals",
    "ConsumerEvent",
    "ConsumerSetup",
    "DeadLetters",
    "DependencyCalls",
    "End",
    "Entry",
    "Event",
    "Facts",
    "FaultSpan",
    "Figure",
    "Frame",
    "Frames",
    "Health",
    "HostUsage",
    "JobError",
    "JobFailures",
    "JobSlots",
    "Jobs",
    "Judgement",
    "Ledger",
    "Limits",
    "LinkSetup",
    "LoadJobs",
    "LoggedErrors",
    "NodeUsage",
    "NotSampled",
    "OfAProgram",
    "Origin",
    "OtherBacklog",
    "OwnIds",
    "PhaseSpan",
    "ProcessExit",
    "ProxyUsage",
    "Relayed",
    "Sample",
    "Sent",
    "Setup",
    "SlotTraffic",
    "SpanCalls",
    "SpanTotals",
    "StackTime",
    "Stacks",
    "Tally",
    "TimingKind",
    "Timings",
    "Traced",
    "Traffic",
    "Usage",
    "Witnessed",
    "Worked",
]

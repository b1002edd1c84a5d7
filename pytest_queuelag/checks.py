"""Everything that `Recording.expect` and `Recording.judge` take."""

from .analysis.checks.alarm import alarm_raised, never_blocked, no_alarms, publishers_blocked, publishers_resume
from .analysis.checks.delivery import dead_lettered, in_order, no_duplicates, nothing_lost
from .analysis.checks.drain import drains_within, recovers_within
from .analysis.checks.errors import error_rate_below
from .analysis.checks.flow import overflow_rejected, refused_with, throttled
from .analysis.checks.lag import lag_below, lag_bounded
from .analysis.checks.latency import end_to_end_below, publish_latency_below, time_lag_below
from .analysis.checks.malformed import gets_past
from .analysis.checks.memory import memory_bounded
from .analysis.checks.pace import consumers_progress, throughput_at_least
from .analysis.checks.reconnect import consumers_return
from .prometheus.alert_checks import alert_fires, alert_silent

__all__ = [
    "alarm_raised",
    "alert_fires",
    "alert_silent",
    "consumers_progress",
    "consumers_return",
    "dead_lettered",
    "drains_within",
    "end_to_end_below",
    "error_rate_below",
    "gets_past",
    "in_order",
    "lag_below",
    "lag_bounded",
    "memory_bounded",
    "never_blocked",
    "no_alarms",
    "no_duplicates",
    "nothing_lost",
    "overflow_rejected",
    "publish_latency_below",
    "publishers_blocked",
    "publishers_resume",
    "recovers_within",
    "refused_with",
    "throttled",
    "throughput_at_least",
    "time_lag_below",
]

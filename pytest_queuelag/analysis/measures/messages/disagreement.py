"""Where a witness and the broker disagree about the backlog."""

import numpy as np

from ...windows import Window, under_load
from ..curves import Curves
from ..time.programs import acknowledged_by
from ..timeline import Series
from .rates import arrival_rate

AGREEMENT = 1.0  # seconds of arrivals by which they may differ and still agree


def acknowledged_early(curves: Curves) -> Series:
    """Messages that the broker takes for finished and the witness does not, beyond the jitter of readings."""
    fetched_before_compaction = np.maximum(0, curves.superseded_unread - curves.superseded)
    excess = np.nan_to_num(curves.backlog - curves.depth - fetched_before_compaction)
    if curves.by_witness and curves.evidence.deliveries and not curves.evidence.auto_ack:
        # Messages that a closed channel hands back are missing from the broker's count for a moment.
        sent = acknowledged_by(curves.programs, curves.times + curves.setup.sample_interval)
        excess = np.fmin(excess, sent - curves.finished)
    return np.where(excess > jitter(curves), excess, 0.0)


def never_committed(curves: Curves) -> bool:
    """Whether the witness shows work that the broker never learns of, or spans that of a group without a commit."""
    if curves.by_spans:
        return curves.setup.commits_offsets and not np.diff(curves.partition_offsets[2], axis=0).any()
    if not curves.by_witness:
        return False
    ahead = witnessed_ahead(curves)
    return bool(len(ahead) and ahead[-1] > jitter(curves) and ahead[-1] >= 0.9 * ahead.max())


def witnessed_ahead(curves: Curves) -> Series:
    """The messages that the witness had and the broker still counted as lag, at each reading."""
    return curves.known(curves.depth - curves.backlog, Window(0, np.inf))[1]


def jitter(curves: Curves) -> float:
    """Returns by how many messages two readings of one backlog may differ."""
    return 2 + AGREEMENT * arrival_rate(curves, under_load(curves.history))

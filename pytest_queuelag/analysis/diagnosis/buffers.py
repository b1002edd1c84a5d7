"""The cause of a failed check on memory."""

from ..measures.curves import Curves
from ..measures.messages.buffered import buffered
from .finding import Finding


def unbounded_memory(curves: Curves) -> Finding | None:
    """Consumers set no prefetch limit, take messages faster than they finish them, or keep what they have finished."""
    if (found := buffered(curves)) is None or found.memory is None:
        return None
    held, (before, after) = round(found.messages.max()), found.memory
    numbers = {"held": held, "memory_before": before, "memory_after": after}
    if found.prefetch == 0:
        cause = f"A consumer sets no prefetch limit, so the broker sent it {held:,} messages ahead of its work."
        remedy = "Set a prefetch, such as 20 for each handler, and turn off automatic acknowledgement, which has none."
    elif held > found.backlog / 2:
        cause = f"The consumers took {held:,} messages into their memory, although their handlers were busy."
        remedy = "Bound the queue or the pool inside the consumer, and take or poll no more while that is full."
    else:
        cause = f"A consumer grew by {(after - before) / 2**20:,.0f} MiB while it held at most {held:,} messages."
        remedy = "Look for what it keeps of each message, such as a list or a cache, or lower its prefetch."
    return Finding("unbounded_memory", cause, remedy, numbers)

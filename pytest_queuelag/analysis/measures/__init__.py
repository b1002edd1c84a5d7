"""The figures of a run: backlog, rates, drain time, time lag and loss."""

"""Our own child processes and the user's programs: starting them, and cleaning up after them."""

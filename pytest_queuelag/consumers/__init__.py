"""The consumers of a run: simulated workers, handlers, and the user's own programs."""

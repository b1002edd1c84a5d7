"""The load generator: it sends each message when it is due, from one process or several, and reports the outcomes."""

"""The result of an audit, and the cause of each scenario that did not pass."""

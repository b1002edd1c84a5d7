"""Two services, written as their teams would write them. Nothing in them knows of the harness."""

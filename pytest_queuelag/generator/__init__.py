"""What sends a load: the schedule as a job, its pacing, and the processes that do it."""

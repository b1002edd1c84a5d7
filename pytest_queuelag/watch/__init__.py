"""`queuelag watch`: reads queues that belong to someone else, with the same measures as a run."""

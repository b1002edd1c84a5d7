from pytest_queuelag.recording.entries import Jobs


def outcomes(run):
    """Succeeded, failed and shared, as the framework reported them at the end of the run. None if it did not."""
    final = [jobs for jobs in run.history.all(Jobs) if jobs.at >= run.history.end]
    return (final[-1].succeeded, final[-1].failed, final[-1].shared) if final else None

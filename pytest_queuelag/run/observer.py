"""What a run needs of the front that started it."""

from pathlib import Path
from typing import Protocol

from ..analysis.conclusion import Conclusion
from ..analysis.verdict import Verdict
from ..recording.entries import Origin, Sample, Sent
from ..recording.recording import Recording


class Observer(Protocol):
    """The front that started a run. It shows the run's progress, and keeps its results."""

    origin: Origin

    def next_stem(self) -> Path:
        """The path, without a suffix, after which the files of a new run are named."""

    def next_service_stem(self) -> Path:
        """The same for the log of a new service."""

    def announce(self, activity: str) -> None:
        """Names what the next runs are a part of, for the progress line. An empty text ends that."""

    def progress(self, duration: float, sample: Sample, sent: Sent | None) -> None: ...
    def not_saved(self, path: Path, reason: str) -> None: ...
    def recorded(self, recording: Recording, stem: Path) -> None: ...
    def judged(self, recording: Recording, verdicts: list[Verdict]) -> str: ...

    def concluded(self, result: Conclusion) -> None: ...

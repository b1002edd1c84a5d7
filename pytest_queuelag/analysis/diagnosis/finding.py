"""One result of the diagnosis."""

from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Finding:
    code: str
    cause: str
    remedy: str
    numbers: Mapping[str, float | str | None] = field(default_factory=dict)
    queue: str = ""

    @property
    def message(self) -> str:
        return f"{self.cause} {self.remedy}"

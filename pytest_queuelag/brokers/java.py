"""For brokers that run as local Java processes: the JVM, and jars that Maven resolves once into a cache."""

import os
import re
import shutil
import subprocess
import tempfile
import zlib
from contextlib import suppress
from pathlib import Path

from ..errors import BrokerError
from ..runtime.nodes.base import Need

RESOLVE_TIMEOUT = 900


class Jars:
    """The dependencies of a pom.xml. `instead` is advice on how to do without Maven."""

    def __init__(self, title: str, pom: Path, instead: str = "") -> None:
        self._title, self._pom = title, pom
        self._instead = f"; or {instead}" if instead else ""

    @property
    def folder(self) -> Path:
        cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
        return cache / "pytest-queuelag" / f"{self._title.lower()}-{zlib.crc32(self._pom.read_bytes()):08x}"

    def need(self) -> Need:
        later = "Maven will fetch it on first use" if shutil.which("mvn") else ""
        remedy = f"`apt-get install maven` or `brew install maven`{self._instead}"
        return Need(self._title, str(self.folder) if self.folder.exists() else later, remedy)

    def resolved(self) -> Path:
        if not (libs := self.folder).exists():
            libs.parent.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=libs.parent) as work:
                self._resolve(work)
                with suppress(OSError):  # another process was quicker
                    Path(work, "libs").rename(libs)
        return libs

    def _resolve(self, work: str) -> None:
        maven = ["mvn", "--quiet", "--batch-mode", "--file", shutil.copy(self._pom, work)]
        maven += ["dependency:copy-dependencies", "-DincludeScope=runtime", f"-DoutputDirectory={work}/libs"]
        failed = f"Maven could not fetch {self._title}. Fix that{self._instead}."
        try:
            subprocess.run(maven, capture_output=True, text=True, check=True, timeout=RESOLVE_TIMEOUT)
        except subprocess.CalledProcessError as error:
            raise BrokerError(f"{failed}\n{error.stdout}") from None
        except subprocess.TimeoutExpired:
            raise BrokerError(f"{failed} It took over {RESOLVE_TIMEOUT} s.") from None


def program() -> str:
    home = os.environ.get("JAVA_HOME")
    return shutil.which("java", path=f"{home}/bin" if home else None) or ""


def need() -> Need:
    remedy = "`apt-get install default-jre-headless` or `brew install openjdk`; or set JAVA_HOME"
    return Need("Java 17 or later", program() if _release() >= 17 else "", remedy)


def _release() -> int:
    with suppress(OSError, subprocess.TimeoutExpired):
        asked = subprocess.run([program(), "-XX:-UsePerfData", "-version"], capture_output=True, text=True, timeout=60)
        if found := re.search(r'version "(\d+)', asked.stderr):
            return int(found[1])
    return 0

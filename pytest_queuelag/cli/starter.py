"""The files that `queuelag init` writes: this project's own, rearranged to stand alone."""

import io
import re
import zipfile
from importlib.metadata import distribution
from pathlib import Path

_PACKAGE = Path(__file__).parents[1]
# A wheel has them in the package, and a checkout beside it.
_SOURCE = _PACKAGE / "shipped" if (_PACKAGE / "shipped").exists() else _PACKAGE.parent


def starter_test(broker: str, folder: str) -> dict[str, bytes]:
    """A test, and beside it the consumer that it runs."""
    source = _SOURCE / "examples/starter"
    return {
        f"{folder}test_queuelag.py": (source / "test_queuelag.py").read_bytes().replace(b"rabbitmq", broker.encode()),
        f"{folder}queuelag_consumer.py": (source / f"{broker}_consumer.py").read_bytes(),
    }


def locustfile() -> dict[str, bytes]:
    return {"locustfiles/steady.py": (_SOURCE / "locustfiles/steady.py").read_bytes()}


def compose_folder() -> dict[str, bytes]:
    made = {"compose/.gitignore": b"# It holds the broker's password.\n.env\n"}

    def copied(reference: re.Match[str]) -> str:
        """Copies the broker settings or alert rules that a Compose file names in the package. Returns the new path."""
        place = re.sub(r"^\w+/|/nodes/files\b|/node\b", "", reference[1])
        for path in _files_in(_PACKAGE / reference[1]):
            made[str("compose" / Path(place) / path.relative_to(_PACKAGE / reference[1]))] = path.read_bytes()
        return f"./{place}"

    for path in _files_in(_SOURCE / "compose"):
        text = re.sub(r"\.\./pytest_queuelag/([\w./]+)", copied, path.read_text(encoding="utf-8"))
        text = re.sub(r" See docs/[\w/]+\.md\.", "", text)
        text = re.sub(r"(COPY .*\n)+", "COPY compose/*.whl /source/\n", text)
        made[str(path.relative_to(_SOURCE))] = text.replace("'/source[", "$(echo /source/*.whl)'[").encode()
    made["compose/Dockerfile.dockerignore"] = b"*\n!compose/*.whl\n"
    return made | _wheel()


def _wheel() -> dict[str, bytes]:
    """Packs this installation as a wheel for the locust image, whose build may be unable to download it."""
    installed, packed = distribution("pytest-queuelag"), io.BytesIO()
    stem = f"pytest_queuelag-{installed.version}"
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as wheel:
        for path in _files_in(_PACKAGE):
            wheel.write(path, path.relative_to(_PACKAGE.parent))
        for name in ("METADATA", "WHEEL", "entry_points.txt"):
            wheel.writestr(f"{stem}.dist-info/{name}", installed.read_text(name) or "")
        listed = [*wheel.namelist(), f"{stem}.dist-info/RECORD"]
        wheel.writestr(listed[-1], "".join(f"{name},,\n" for name in listed))
    return {f"compose/{stem}-py3-none-any.whl": packed.getvalue()}


def _files_in(path: Path) -> list[Path]:
    found = sorted([path, *path.rglob("*")])
    return [file for file in found if file.is_file() and not file.name.startswith(".") and file.suffix != ".pyc"]

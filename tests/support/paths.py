"""Where the tests find the project's files."""

from pathlib import Path

ROOT = Path(__file__).parents[2]
PROGRAMS = ROOT / "tests/support/programs"
RECORDINGS = ROOT / "tests/support/recordings"
MEMORY_BROKER = ROOT / "tests/support/memory_broker"  # on the PYTHONPATH, it is an installed package

import textwrap

import pytest

from pytest_queuelag.compose.stack import Stack


@pytest.fixture
def read(tmp_path):
    """Returns a function that has Compose read a file, and gives its stack without starting anything."""
    stacks = []

    def read(text, broker=None, files=None, **options):
        for name, content in {"compose.yml": text, **(files or {})}.items():
            (tmp_path / name).parent.mkdir(exist_ok=True)
            (tmp_path / name).write_text(textwrap.dedent(content).lstrip("\n"))
        usual = {"profiles": (), "env": None, "env_file": None, "publish": None, "writable": (), "url": None}
        stacks.append(Stack(tmp_path / "compose.yml", broker, **usual | options, timeout=1))
        return stacks[-1]

    yield read
    for stack in stacks:
        stack.close()

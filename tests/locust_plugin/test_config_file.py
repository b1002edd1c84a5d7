"""locust keeps only the last of the lines for one option in its configuration file."""

import subprocess
import sys

import pytest

PARSE = """
from locust.argument_parser import get_parser
import pytest_queuelag.headless
print(get_parser().parse_args().expect)
"""


@pytest.mark.parametrize(
    ("text", "code", "said"),
    [
        (
            "expect = lag_bounded # why\n--expect: [lag_below=5]\n",
            2,
            "Write one line: expect = [lag_bounded, lag_below=5]",
        ),
        ("queue = a\nqueue-options = kind=list\nqueue = b\n", 2, "locust.conf has 2 lines for queue,"),
        (
            "# expect = no\nexpect = [lag_bounded, lag_below=5]\nexpect-workers = 2\n",
            0,
            "['lag_bounded', 'lag_below=5']",
        ),
    ],
    ids=["checks", "queues", "a list"],
)
def test_a_repeated_option_is_refused_with_the_right_spelling(tmp_path, text, code, said):
    (tmp_path / "locust.conf").write_text(text)
    done = subprocess.run([sys.executable, "-c", PARSE], cwd=tmp_path, capture_output=True, text=True, timeout=120)
    assert said in done.stdout + done.stderr
    assert done.returncode == code

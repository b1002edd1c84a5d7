"""The Django example, in a pytest process of its own, since Django's settings hold for a whole process."""

import gzip
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from pytest_queuelag import Recording
from tests.support.paths import ROOT
from tests.support.postgres import postgres

EXAMPLE = ROOT / "examples/django_shop"


@pytest.fixture(scope="module")
def environment():
    with postgres() as login:
        path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        yield {**os.environ, "PATH": path, **{f"PG{name.upper()}": str(value) for name, value in login.items()}}


@pytest.fixture
def shop(tmp_path):
    return shutil.copytree(EXAMPLE, tmp_path / "shop", ignore=shutil.ignore_patterns(".*", "__pycache__"))


def run_pytest(folder, environment):
    command = [sys.executable, "-m", "pytest", "-p", "no:asyncio", "--queuelag-output=.queuelag"]
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True, timeout=240)
    print(done.stdout, done.stderr)
    (path,) = folder.glob(".queuelag/*/run-1.jsonl.gz")
    return done, Recording.load(path), path.parent


def test_the_shop_passes(shop, environment):
    done, run, output = run_pytest(shop, environment)
    assert (done.returncode, run.counts.processed, run.setup.services) == (0, 48, ("gunicorn",))
    assert "Listening at" in (output / "service-1-gunicorn-1.log").read_text()


def test_a_planted_n_plus_1_fails_and_its_query_is_named_without_its_values(shop, environment):
    tasks, right = shop / "shop/tasks.py", '.select_related("product")'
    assert tasks.read_text().count(right) == 1
    environment = {**environment, "BANNED": "mallory@example.com"}
    tasks.write_text("import os\n" + tasks.read_text().replace(right, '.exclude(order__customer=os.environ["BANNED"])'))

    done, run, output = run_pytest(shop, environment)

    assert (done.returncode, [verdict.status for verdict in run.verdicts]) == (1, ["fail", "pass", "pass"])
    top = run.dependencies[0].statements[0]
    assert (top.name, top.calls_per_message) == ("SELECT shop_product", pytest.approx(40, rel=0.05))
    assert "SELECT shop_product" in run.findings[0].cause
    assert "SELECT shop_product" in done.stdout
    texts = [gzip.decompress(f.read_bytes()) if f.suffix == ".gz" else f.read_bytes() for f in output.iterdir()]
    assert not [text for text in texts if b"mallory" in text or environment["PGPASSWORD"].encode() in text]

"""The docs keep up with the code."""

import ast
import re
import runpy

import pytest

import pytest_queuelag
from pytest_queuelag import checks
from pytest_queuelag.analysis.diagnosis import rules as diagnosis
from pytest_queuelag.analysis.windows import FAULT_KINDS
from tests.support.paths import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def python_blocks(page):
    return re.findall(r"```python[^\n]*\n(.*?)```", page.read_text(), re.DOTALL)


@pytest.mark.parametrize(("page", "example"), [("README.md", "quickstart"), ("docs/how-to/capacity.md", "capacity")])
def test_a_page_shows_an_example_that_is_run(page, example):
    assert python_blocks(ROOT / page) == [(ROOT / f"examples/test_{example}.py").read_text()]


def test_the_generated_reference_is_fresh():
    fresh = runpy.run_path(str(ROOT / "scripts/reference.py"))["page"]()
    assert (ROOT / "docs/reference.md").read_text() == fresh, "run `make reference`"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere_and_examples_use_real_checks(page):
    for target in re.findall(r"\]\(([^)#]+)", page.read_text()):
        assert (page.parent / target).exists(), target
    for block in python_blocks(page):
        ast.parse(block)
    assert set(re.findall(r"\bchecks\.(?!md)(\w+)", page.read_text())) <= set(checks.__all__)


@pytest.mark.parametrize(
    ("page", "names"),
    [
        ("checks.md", [f"`{name}(" for name in checks.__all__]),
        ("faults.md", [f".{kind.removeprefix('dependency_').removeprefix('link_')}(" for kind in FAULT_KINDS]),
        (
            "diagnosis.md",
            [
                f"`{rule.__name__}`"
                for rule in (*diagnosis.CAUSES, *diagnosis.OTHERS)
                if rule.__name__ != "closed_by_a_poison_message"
            ],
        ),
    ],
)
def test_the_reference_is_complete(page, names):
    text = (ROOT / "docs" / page).read_text()
    assert [name for name in names if name not in text] == []


def test_every_public_name_loads():
    assert all(getattr(pytest_queuelag, name) for name in pytest_queuelag.__all__)

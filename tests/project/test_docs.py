"""The docs keep up with the code, and their examples are ones that CI runs."""

import re
import runpy
import shlex
import textwrap

import pytest
from typer.testing import CliRunner

import pytest_queuelag
from pytest_queuelag import checks
from pytest_queuelag.analysis.windows import FAULT_KINDS
from pytest_queuelag.cli import app
from tests.support.pages import PAGES, blocks_of, name_of
from tests.support.paths import ROOT

# by real/test_installed.py
FOLLOWED = {"tutorial.md", "reference/ci.md", "reference/locust.md", "reference/capacity.md"}
# The guides that start from an empty folder, with the folder of their example and the files that it consists of.
FROM_NOTHING = {
    "guides/django.md": ("examples/django_shop", ["pytest.ini", "*.py", "shop/*.py"]),
    "guides/spring.md": ("examples", ["test_spring.py", "spring/pom.xml", "spring/src/**/*.*"]),
    "guides/compose.md": ("examples", ["test_compose.py", "stack/*"]),
}
RUN_BY_CI = [
    *(ROOT / "examples").glob("*.py"),
    *(ROOT / "examples/starter").glob("*.py"),
    ROOT / "examples/django_shop/test_invoices.py",
    ROOT / "locustfiles/steady.py",
    ROOT / "pytest_queuelag/run/audit/scenarios.py",
    ROOT / "tests/brokers/real/test_own_container.py",
    ROOT / "tests/traces/real/test_instrumented.py",
    ROOT / "tests/support/memory_broker/queuelag_memory/__init__.py",
    ROOT / "tests/support/tiny_framework/queuelag_tiny/__init__.py",
]
each_page = pytest.mark.parametrize("page", PAGES, ids=name_of)


def anchors_of(page):
    prose = re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)  # a comment in a code block is no heading
    headings = re.findall(r"^#+ (.*)", prose, re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def test_the_generated_reference_is_fresh():
    fresh = runpy.run_path(str(ROOT / "scripts/reference.py"))["page"]()
    assert (ROOT / "docs/reference/api.md").read_text() == fresh, "run `make reference`"


def test_every_public_name_loads_and_is_in_the_reference():
    text = (ROOT / "docs/reference/api.md").read_text()
    names = pytest_queuelag.__all__
    assert [name for name in names if not (getattr(pytest_queuelag, name) and re.search(rf"`{name}\b", text))] == []


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=name_of)
def test_links_lead_somewhere_and_checks_exist(page):
    for path, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / (path or page.name)
        assert target.exists(), path
        assert not anchor or anchor in anchors_of(target), f"{path}#{anchor}"
    assert set(re.findall(r"\bchecks\.(?!md|py)(\w+)", page.read_text())) <= set(checks.__all__)


def test_the_index_lists_every_page_of_the_reference():
    index = ROOT / "docs/reference/README.md"
    listed = set(re.findall(r"\]\(([\w-]+\.md)\)", index.read_text()))
    assert listed == {page.name for page in index.parent.glob("*.md")} - {index.name}


def test_the_pages_that_the_source_names_exist():
    patterns = ("pytest_queuelag/**/*.py", "benchmarks/*.py", "examples/*.py", "compose/*.yml", "scripts/**/*.sh")
    source = "".join(path.read_text() for pattern in patterns for path in ROOT.glob(pattern))
    named = set(re.findall(r"docs/[\w/-]+\.md", source))
    assert named
    assert [page for page in named if not (ROOT / page).exists()] == []


@each_page
def test_each_example_is_run_or_is_a_part_of_a_file_that_is(page):
    sources = [path.read_text() for path in RUN_BY_CI]
    for language, title, text in blocks_of(page):
        if title or language == "sh":
            assert name_of(page) in FOLLOWED or (title and name_of(page) in FROM_NOTHING), text
        elif language == "python" and name_of(page) != "README.md":
            indented = [textwrap.indent(text, " " * width) for width in (0, 4, 8)]
            assert any(part in source for part in indented for source in sources), text


@pytest.mark.parametrize("name", FROM_NOTHING)
def test_a_guide_from_an_empty_folder_ends_with_the_files_of_its_example(name):
    example, patterns = ROOT / FROM_NOTHING[name][0], FROM_NOTHING[name][1]
    files = [path for pattern in patterns for path in example.glob(pattern) if path.is_file()]
    written = {title: text for _, title, text in blocks_of(ROOT / "docs" / name) if title}
    assert written == {path.relative_to(example).as_posix(): path.read_text() for path in files}


def test_the_readme_shows_the_tutorials_failing_test_and_its_output():
    tutorial = [text for _, _, text in blocks_of(ROOT / "docs/tutorial.md")]
    shown = [text for language, _, text in blocks_of(ROOT / "README.md") if language in ("python", "")]
    assert [text in tutorial for text in shown] == [True, True]


def test_the_readme_shows_the_audit_of_its_guide():
    (shown,) = [text for language, _, text in blocks_of(ROOT / "README.md") if language == "text"]
    assert shown in (ROOT / "docs/guides/audit.md").read_text()


@pytest.mark.parametrize("text", [text for page in PAGES for kind, _, text in blocks_of(page) if kind == "console"])
def test_a_command_prints_what_the_docs_show(text, monkeypatch):
    monkeypatch.chdir(ROOT / "examples")
    command, _, shown = text.partition("\n")
    assert CliRunner().invoke(app(), shlex.split(command.removeprefix("$ queuelag"))).output == shown


def finding_codes():
    source = "".join(path.read_text() for path in (ROOT / "pytest_queuelag/analysis/diagnosis").glob("*.py"))
    return sorted(set(re.findall(r'(?:Finding|: )\(\s*"([a-z_]+)",', source)))


@pytest.mark.parametrize(
    ("page", "names"),
    [
        ("reference/api.md", [f".{kind.removeprefix('dependency_').removeprefix('link_')}(" for kind in FAULT_KINDS]),
        ("reference/findings.md", [f"| `{code}` |" for code in finding_codes()]),
    ],
    ids=["faults", "findings"],
)
def test_a_list_is_complete(page, names):
    text = (ROOT / "docs" / page).read_text()
    assert [name for name in names if name not in text] == []

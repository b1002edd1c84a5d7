"""Reads the code blocks of the docs."""

import re

from .paths import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def name_of(page):
    """The path from the root, since a guide and a page of the reference may share a name."""
    return page.relative_to(ROOT).as_posix().removeprefix("docs/")


def blocks_of(page):
    """Each block's language, the name of the file that it is, if any, and its text."""
    return re.findall(r'```(\w*)(?: title="(.*?)")?\n(.*?)```', page.read_text(), re.DOTALL)

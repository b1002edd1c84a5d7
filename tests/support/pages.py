"""Reads the code blocks of the docs."""

import re

from .paths import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks_of(page):
    """Each block's language, the name of the file that it is, if any, and its text."""
    return re.findall(r'```(\w*)(?: title="(.*?)")?\n(.*?)```', page.read_text(), re.DOTALL)

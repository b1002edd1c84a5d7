"""A page in headless Chromium, which `make test` installs if it is missing."""

import shutil
from contextlib import closing, contextmanager

from playwright.sync_api import sync_playwright

NAMES = ("chromium", "chromium-browser", "google-chrome")


@contextmanager
def browser_page(**options):
    path = next(filter(None, map(shutil.which, NAMES)), None)
    assert path, f"none of {NAMES} is on PATH"
    with sync_playwright() as playwright, closing(playwright.chromium.launch(executable_path=path)) as browser:
        yield browser.new_page(**options)

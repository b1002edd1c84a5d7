"""Fills the HTML templates. A page is one file, and its policy forbids it any request."""

import base64
import hashlib
import re
from functools import cache
from pathlib import Path
from urllib.parse import quote

import jinja2
from markupsafe import Markup

from .chart import shown
from .text import plain, shortened

SIGNATURE = "<!-- Made by pytest-queuelag. The next run may replace this file. -->"

_BEFORE_A_UNIT = re.compile(r"(?<=\d) (?=(ms|s|msg/s)\b)")  # where a line should not break
_TEMPLATES = Path(__file__).parent / "templates"


def render(template: str, **values: object) -> str:
    return _environment().get_template(template).render(values)


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_TEMPLATES),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=lambda value: plain(value) if type(value) is str else value,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
        optimized=False,  # it costs more to compile than it saves
    )
    style, script = ((_TEMPLATES / name).read_text(encoding="utf-8") for name in ("style.css", "hover.js"))
    environment.filters |= {
        "shown": shown,
        "href": lambda path: quote(str(path)),
        "units_kept": lambda text: _BEFORE_A_UNIT.sub("\u00a0", text),
        "shortened": lambda text, length: shortened(plain(text), length),
    }
    environment.globals |= {
        "signature": Markup(SIGNATURE),
        "style": Markup(style),
        "script": Markup(script),
        "script_hash": Markup(base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()),
    }
    return environment

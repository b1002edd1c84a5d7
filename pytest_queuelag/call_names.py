"""Names for calls and errors that are the same for each message, and that leave out the values in them."""

import re
from functools import lru_cache
from urllib.parse import urlsplit

from .passwords import without_passwords

LONGEST = 120
_QUOTED = re.compile(r"""(?<!\w)'(?:[^'\\]|\\.)*(?:'|$)|"(?:[^"\\]|\\.)*(?:"|$)""", re.S)
_LITERAL = re.compile(r"'(?:[^'\\]|\\.)*(?:'|$)|\$\w*\$.*|/\*.*?(?:\*/|$)|--[^\n]*", re.S)
# An address, what follows "name=" or "password:", and a word with digits other than one such as s3, v1 or psycopg2.
_VALUE = re.compile(
    r"\S+@\S+|(?<==)\S+|(?i:(?:(?<=password: )|(?<=secret: )|(?<=token: )|(?<=bearer ))\S+)"
    r"|\b(?![A-Za-z]+\d\b)\w*\d[\w-]*(?:\.\d+)*"
)
_SQL = re.compile(r"""\s*(?:(UPDATE)|(SELECT|INSERT|DELETE)\b[^;]*?\b(?:FROM|INTO))\s+([\w."`]+)""", re.I)
_SQL_VERB = re.compile(r"\s*(SELECT|INSERT|UPDATE|DELETE|WITH|CALL|BEGIN|COMMIT|ROLLBACK)\b", re.I)


@lru_cache(maxsize=4096)
def without_values(text: str) -> str:
    """Returns the first line of a text, with ? for each quotation, number, id and address."""
    line = without_passwords(text.strip().partition("\n")[0])[: 4 * LONGEST]
    return _VALUE.sub("?", _QUOTED.sub("?", line))[:LONGEST]


@lru_cache(maxsize=1024)
def statement_name(statement: str) -> str:
    """Returns the verb and the first table of an SQL statement, and nothing for any other text."""
    # Whether \' ends a quotation depends on the database, so what follows may be a value.
    bare = _LITERAL.sub(" ", statement.partition("\\'")[0])
    if found := _SQL.match(bare):
        table = re.sub('["`]', "", found[3])
        return without_values(f"{(found[1] or found[2]).upper()} {table}")
    return found[1].upper() if (found := _SQL_VERB.match(bare)) else ""


def host_of(url: str) -> str:
    """Leaves out the path first: it differs for each message, and urlsplit() caches its results."""
    try:
        return urlsplit("/".join(url.split("/", 3)[:3])).hostname or ""
    except ValueError:
        return ""

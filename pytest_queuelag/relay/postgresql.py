"""Names the SQL statements that a PostgreSQL client sends through a proxy. It keeps none of their values."""

from ..call_names import statement_name

LONGEST_MESSAGE = 2**14  # bytes of a message that are read; the rest is skipped
MOST_PREPARED = 1000  # statements of one connection
_LONGEST_STARTUP = 10_000  # as in the server
_VERSION = b"\x00\x03"
_ENCRYPTION_REQUEST = b"\x04\xd2"  # if the server declines, a plain startup message follows
_QUERY, _PARSE, _BIND = b"QPB"


class Statements:
    """Reads what one client sends. It finds nothing in another protocol, or under TLS."""

    def __init__(self) -> None:
        self._readable, self._started = True, False
        self._unread = b""
        self._skip = 0  # bytes of the current message that are still to come
        self._prepared: dict[bytes, str] = {}

    def run_by(self, data: bytes) -> list[str]:
        """Takes the client's next bytes, and returns the names of the statements that they execute."""
        if not self._readable:
            return []
        names: list[str] = []
        data, at = self._unread + data, self._skip
        while len(data) - at >= (5 if self._started else 8):
            start = at + self._started  # only after the startup message does each begin with its type
            length = int.from_bytes(data[start : start + 4])
            if length < 4 or not (self._started or _may_start(length, data[at + 4 : at + 6])):
                self._readable = False
                break
            if not self._started:
                self._started = data[at + 4 : at + 6] == _VERSION
            elif data[at] in (_QUERY, _PARSE, _BIND):
                if (end := start + min(length, LONGEST_MESSAGE)) > len(data):
                    break
                names.append(self._name(data[at], data[start + 4 : end]))
            at = start + length
        self._unread, self._skip = data[at:], max(0, at - len(data))
        return list(filter(None, names))

    def _name(self, kind: int, body: bytes) -> str:
        first, second, *_ = *body.split(b"\0", 2), b""
        if kind == _BIND:
            return self._prepared.get(second, "")
        name = statement_name((first if kind == _QUERY else second).decode(errors="replace"))
        if kind == _QUERY:
            return name
        self._prepared.pop(first, None)
        self._prepared[first] = name
        if len(self._prepared) > MOST_PREPARED:
            del self._prepared[next(iter(self._prepared))]
        return ""


def _may_start(length: int, code: bytes) -> bool:
    return length <= _LONGEST_STARTUP and code in (_VERSION, _ENCRYPTION_REQUEST)

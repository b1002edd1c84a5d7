"""The answer to a Prometheus range query: whole, or just its `data` or `result`, as jq and promtool print them."""

import re

import msgspec
import numpy as np

from ..errors import UsageError
from .model import Hints, Series, shown

_WANTED = "save the answer of /api/v1/query_range"


class _Result(msgspec.Struct):
    metric: dict[str, str] = {}
    values: list[tuple[float, float | None]] | None = None


class _Answer(msgspec.Struct):
    status: str = "success"
    error: str = ""
    data: "_Answer | None" = None
    result: list[_Result] | None = None


def looks_like(text: str) -> bool:
    return re.match(r'\s*(\{\s*["}]|\[\s*[\[{\]])', text) is not None


def series_in(text: str, hints: Hints) -> list[Series]:
    results = _results(text)
    names = [_name(result.metric) for result in results]
    readings = [np.array(result.values, dtype=np.float64).reshape(-1, 2) for result in results]
    ends = [(float(pairs[:, 0].min()), float(pairs[:, 0].max())) for pairs in readings if len(pairs)]
    if not ends:
        raise UsageError("the query matched no series: check its labels and its time range")
    end = max(last for _, last in ends)
    if not np.isfinite(ends).all():
        raise UsageError(f"a time is not a number: {_WANTED}")
    made = []
    for place in hints.chosen(names):
        pairs = np.unique(readings[place], axis=0)
        if len(clashes := np.flatnonzero(np.diff(pairs[:, 0]) == 0)):
            raise UsageError(f"{shown(names[place])} has two values at {pairs[clashes[0], 0]:.15g}: remove one")
        # Prometheus leaves out what it could not scrape. A series that stops before the others is unknown from there.
        if not len(pairs) or pairs[-1, 0] < end:
            pairs = np.vstack((pairs, [end, np.nan]))
        times, values = pairs.T
        unit = 1e-3 if times[0] >= 1e11 else 1.0
        made.append(
            Series(names[place], np.round((times - times[0]) * unit, 6), np.where(np.isinf(values), np.nan, values))
        )
    return made


def _results(text: str) -> list[_Result]:
    text = re.sub(r'"\+Inf"(?=\s*\])', '"Inf"', text)  # msgspec reads no plus sign
    try:
        answer = msgspec.json.decode(text, type=_Answer | list[_Result], strict=False)
    except msgspec.ValidationError as error:
        raise UsageError(f"this is not a Prometheus range query ({error}): {_WANTED}") from None
    except (msgspec.DecodeError, RecursionError) as error:
        raise UsageError(f"this is not complete JSON ({error}): {_WANTED}") from None
    if isinstance(answer, _Answer) and answer.status == "error":
        raise UsageError(f"Prometheus answered with an error, {shown(answer.error)}: correct the query")
    results: list[_Result] | None = (answer.data or answer).result if isinstance(answer, _Answer) else answer
    if results is None or any(result.values is None for result in results):
        raise UsageError(f"this JSON has no series of `values`, and an instant query has none: {_WANTED}")
    return results


def _name(metric: dict[str, str]) -> str:
    labels = ",".join(f'{key}="{value}"' for key, value in sorted(metric.items()) if key != "__name__")
    return metric.get("__name__", "") + (f"{{{labels}}}" if labels else "") or "value"

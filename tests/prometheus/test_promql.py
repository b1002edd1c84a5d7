"""A selector that is overlooked could let a rule pass for silent without its data."""

import pytest

from pytest_queuelag.prometheus.promql import parse


@pytest.mark.parametrize(
    ("text", "reach_by_selector"),
    [
        ("a > 1e+3 or b == bool Inf", {"a": 0, "b": 0}),
        ("SUM BY (x, y) (a) / on (x) group_left (z) max(b:c) without (y)", {"a": 0, "b:c": 0}),
        ("a * on (x) group_left b unless {c='}'}", {"a": 0, "b": 0, "{c='}'}": 0}),
        ('label_replace(a {b="[5m] # c"}, "d", "e(", "", "") # f[1h]', {'a{b="[5m] # c"}': 0}),
        ("rate(a[1h30m] offset 1d) > b offset 500ms", {"a": 5400 + 86400, "b": 0.5}),
        ("max_over_time((sum(rate(a[5m])) by (x) - b)[1h:1m] offset 1m) + c", {"a": 3960, "b": 3660, "c": 0}),
        ("count > rate", {"count": 0, "rate": 0}),
        ("topk(scalar(a), -b) > clamp(c, 0, scalar(d offset 1m))", {"a": 0, "b": 0, "c": 0, "d": 60}),
        (r'a{b=~`\d+"`,c!~"\\Qx.y\\E",d!="\303\251\""}', {r'a{b=~`\d+"`,c!~"\\Qx.y\\E",d!="\303\251\""}': 0}),
        ("a # it's\n or b # isn't", {"a": 0, "b": 0}),
        ('a{"b.c"="d"}', {'a{"b.c"="d"}': 0}),
    ],
)
def test_selectors_and_how_far_back_they_read(text, reach_by_selector):
    found = parse(text)
    assert {selector.text: selector.reach for selector in found.selectors} == reach_by_selector
    assert found.obstacle is None


@pytest.mark.parametrize("text", ["a @ 100", "a offset -5m", "a and day_of_week() < 6", "rate(a[5m * 2])"])
def test_what_a_recording_cannot_answer_is_noticed(text):
    assert parse(text).obstacle


@pytest.mark.parametrize(
    "text", ["rate(a[5m] @ end())", "sum_over_time(a[5m:] offset -1m)", "sum_over_time(a[5m:] @ 9)"]
)
def test_so_is_a_modifier_on_a_range(text):
    assert parse(text).obstacle


def test_only_rates_are_scaled():
    found = parse('deriv(rate(a{b="rate(c)"}[1m])[5m:]) ^ 2 > delta(d[1m])')
    assert found.with_rates_times(30) == '(deriv((rate(a{b="rate(c)"}[1m]) * 30)[5m:]) * 30) ^ 2 > delta(d[1m])'
    assert found.with_rates_times(1) == found.text


def test_comments_and_strings_do_not_confuse_the_scaling():
    found = parse("sum by (a) (rate # (\n (b:rate{c=`)`}[1m500ms]))")
    assert found.with_rates_times(2) == "sum by (a) ((rate \n (b:rate{c=`)`}[1m500ms]) * 2))"

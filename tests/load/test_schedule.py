import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pytest_queuelag import idle, preload, ramp, steady
from pytest_queuelag.load.schedule import Schedule


def all_due(schedule):
    return schedule.due(np.arange(schedule.total))


def test_phases_follow_each_other():
    schedule = Schedule([preload(2), steady(4, 1), idle(2), steady(2, "1s")])

    assert all_due(schedule).tolist() == [0, 0, 0, 0.25, 0.5, 0.75, 3, 3.5]
    assert [span.name for span in schedule.spans] == ["preload", "steady-1", "idle", "steady-2"]
    assert (schedule.preloaded, schedule.duration, schedule.due_by(0.6), schedule.due_by(99)) == (2, 4, 5, 8)


@pytest.mark.parametrize(("start", "end", "first_half"), [(0, 1000, 1250), (1000, 0, 3750), (200, 600, 1500)])
def test_a_ramp_sends_the_area_under_its_line(start, end, first_half):
    schedule = Schedule(ramp(start, end, 10))
    assert schedule.total == (start + end) * 5
    assert schedule.due_by(5) == pytest.approx(first_half, abs=1)


def test_poisson_arrivals_are_seeded_and_have_poisson_statistics():
    load = steady(100, 1000, arrivals="poisson")
    due = all_due(Schedule(load, seed=1))
    gaps, per_second = np.diff(due), np.bincount(due.astype(int))

    assert gaps.std() == pytest.approx(0.01, rel=0.02)
    assert per_second.var() == pytest.approx(100, rel=0.15)
    assert np.array_equal(due[[70_000, 3]], Schedule(load, seed=1).due(np.array([70_000, 3])))
    assert not np.array_equal(due, all_due(Schedule(load, seed=2)))


rates, lengths = st.floats(0, 3000), st.floats(0.01, 5)
phases = st.one_of(
    st.builds(ramp, rates, rates, lengths, arrivals=st.sampled_from(["even", "poisson"])),
    st.builds(idle, lengths),
    st.builds(preload, st.integers(1, 50)),
)


@settings(derandomize=True, deadline=None, max_examples=60, database=None)
@given(st.lists(phases, min_size=1, max_size=4))
def test_messages_are_due_in_order_and_within_their_phase(load):
    schedule = Schedule(load)
    due = all_due(schedule)

    assert (np.diff(due) >= -1e-9).all()
    for index, span in enumerate(schedule.spans):
        own = due[schedule.phase_of(np.arange(schedule.total)) == index]
        assert len(own) == span.messages
        assert ((own >= span.start) & (own <= span.end + 1e-9)).all()


def test_a_load_that_is_cut_short_keeps_its_due_times():
    schedule = Schedule([steady(10, 2), steady(100, 50, "long", arrivals="poisson"), idle(5)])
    before = all_due(schedule)
    schedule.cut(7)

    assert all_due(schedule).tolist() == before[before <= 7].tolist()
    assert [(span.end, span.messages) for span in schedule.spans] == [(2, 20), (7, schedule.total - 20)]


def test_the_number_due_by_a_time_is_the_count_of_the_due_times_up_to_it():
    schedule = Schedule([preload(17), steady(900, 7, arrivals="poisson"), idle(1), preload(300), ramp(0, 50, 3)])
    due = all_due(schedule)
    for time in [-1, 0, 7.5, 8, 99, *due[::211], *np.nextafter(due[::223], -1), due[-1]]:
        assert schedule.due_by(time) == (due <= time).sum()

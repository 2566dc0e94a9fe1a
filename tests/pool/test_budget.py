"""A job's time, with a clock that the test sets."""

import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sandpool.model.limits import Bounds
from sandpool.pool.budget import MAX_HOLD, MIN_HOLD, Account, Budget

BOUNDS = Bounds(timeout_ms=5000, tool_timeout_ms=60_000)


def test_each_account_is_charged_only_for_its_own_time():
    budget = Budget(BOUNDS, 100)
    assert budget.deadline == 105
    budget.switch(Account.TOOLS, 101)
    assert budget.deadline == 161
    budget.switch(Account.SCRIPT, 111)
    assert budget.deadline == 115
    budget.switch(Account.TOOLS, 112)
    assert budget.deadline == 162


def test_a_wait_for_a_slot_has_no_deadline_and_costs_the_script_nothing():
    budget = Budget(BOUNDS, 0)
    budget.switch(Account.POOL, 1)
    assert budget.deadline == math.inf
    budget.switch(Account.SCRIPT, 1001)
    assert budget.deadline == 1005
    budget.switch(Account.TOOLS, 1001)
    assert budget.deadline == 1061


@pytest.mark.parametrize(("began", "deadline"), [(10.25, 15.25), (3, 15), (99, 16), (math.inf, 16), (math.nan, 15)])
def test_a_late_start_is_given_back_but_a_worker_is_believed_for_one_second_at_most(began, deadline):
    budget = Budget(BOUNDS, 10)
    budget.script_began(began)
    assert budget.deadline == deadline


def test_a_job_keeps_its_slot_briefly_until_it_has_been_made_to_wait_for_one():
    budget = Budget(BOUNDS, 0)
    budget.switch(Account.TOOLS, 0)
    assert budget.hold_until == MIN_HOLD
    budget.switch(Account.POOL, 1)
    budget.switch(Account.TOOLS, 1.1)
    assert budget.hold_until == pytest.approx(1.2 + MIN_HOLD)
    budget.switch(Account.POOL, 2)
    budget.switch(Account.TOOLS, 100)
    assert budget.hold_until == 100 + MAX_HOLD


@given(st.lists(st.floats(0, 0.2), max_size=300), st.floats(0, 5))
def test_beside_a_backlog_short_calls_take_at_most_twice_their_time_and_one_other_job(calls, other_job):
    budget, now, waited, held = Budget(BOUNDS, 0), 0, 0, 0
    for call in calls:
        budget.switch(Account.TOOLS, now)
        held += max(0, min(call, budget.hold_until - now) - MIN_HOLD)
        lost_its_slot = now + call > budget.hold_until
        now += call
        if lost_its_slot:
            budget.switch(Account.POOL, now)
            now, waited = now + other_job, waited + other_job
        budget.switch(Account.SCRIPT, now)
    assert now <= 2 * sum(calls) + other_job + 1e-6
    assert held <= waited + 1e-6

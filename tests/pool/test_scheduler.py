"""The scheduler's decisions, with no process and no clock."""

import math
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule, run_state_machine_as_test

from sandpool.pool import dispatcher
from sandpool.pool.admission import Admission
from sandpool.pool.scheduler import Scheduler
from sandpool.pool.state import (
    ANSWERING,
    DONE,
    HOLDING,
    NEW,
    PAUSED,
    QUEUED,
    RESUMING,
    RUNNING,
    SERVING,
    STORING,
    TRANSITIONS,
    WAITING,
    Lane,
    Ledger,
    State,
    Ticket,
)


@pytest.fixture(autouse=True)
def dispatch_at_once(monkeypatch):
    """The main thread would hand each decision to another thread, and the test would have to wait for it."""
    monkeypatch.setattr(Scheduler, "dispatch", Scheduler._dispatch_here)


class Supply:
    """Workers that are only names."""

    def __init__(self, *idle):
        self.idle, self.discarded = list(idle), []

    def has_idle(self):
        return bool(self.idle)

    def assign(self, ticket):
        ticket.worker = self.idle.pop() if self.idle else None

    def discard(self, ticket):
        self.discarded.append(ticket.worker)
        ticket.worker = None


def enter(scheduler, size=0, **lane):
    ticket = Ticket(Lane(**lane), size)
    scheduler.enter(ticket)
    return ticket


def states(*tickets):
    return [ticket.state for ticket in tickets]


@pytest.mark.parametrize("old", [state for state in State if state is not DONE], ids=lambda state: state.name)
def test_a_move_that_is_not_in_the_table_is_refused_and_changes_nothing(old):
    for new in set(State) - TRANSITIONS[old] - {ANSWERING, DONE}:
        ticket = Ticket(Lane())
        ticket.state = old
        with pytest.raises(RuntimeError, match=f"from {old.name} to {new.name}"):
            Ledger().move(ticket, new)
        assert ticket.state is old


def test_jobs_past_the_queue_wait_outside_it_and_come_in_by_turn():
    scheduler = Scheduler(1, Admission(2))
    tickets = [enter(scheduler) for _ in range(5)]
    assert (states(*tickets), scheduler.has_room("derive")) == ([RUNNING, QUEUED, QUEUED, WAITING, WAITING], False)
    scheduler.leave(tickets[0])
    assert states(*tickets) == [DONE, RUNNING, QUEUED, QUEUED, WAITING]
    assert scheduler.cancel(tickets[2])
    assert states(*tickets) == [DONE, RUNNING, ANSWERING, QUEUED, QUEUED]


def test_the_queue_is_full_by_bytes_too_and_a_request_larger_than_that_still_gets_in():
    scheduler = Scheduler(1, Admission(100, max_bytes=1000))
    tickets = [enter(scheduler, size) for size in (5000, 5000, 1)]
    assert states(*tickets) == [RUNNING, QUEUED, WAITING]
    scheduler.leave(tickets[0])
    assert states(*tickets) == [DONE, RUNNING, QUEUED]


def test_each_other_op_has_room_of_its_own():
    scheduler = Scheduler(1, Admission(1, max_of_one_op=2))
    searches = [enter(scheduler, op="search") for _ in range(3)]
    assert states(*searches, enter(scheduler, op="status")) == [SERVING, SERVING, WAITING, SERVING]
    scheduler.leave(searches[0])
    assert searches[2].state is SERVING


def test_a_slot_comes_with_an_idle_worker_and_leaving_ends_a_worker_that_was_not_given_back():
    scheduler = Scheduler(2, Admission(9), supply := Supply("warm"))
    first, second = enter(scheduler), enter(scheduler)
    assert (first.worker, second.worker) == ("warm", None)
    scheduler.leave(first)
    scheduler.leave(first)
    assert supply.discarded == ["warm"]


def test_a_held_slot_is_kept_from_new_jobs_but_not_from_one_that_resumes_or_is_nested():
    scheduler = Scheduler(1, Admission(9))
    early, late = enter(scheduler), enter(scheduler)
    scheduler.hold(early)
    scheduler.pause(early)
    scheduler.hold(late)
    new = enter(scheduler)
    assert states(early, late, new) == [PAUSED, HOLDING, QUEUED]
    scheduler.resume(early)
    scheduler.resume(late)
    assert states(early, late, new) == [RUNNING, RESUMING, QUEUED]
    scheduler.leave(early)
    scheduler.hold(late)
    assert states(enter(scheduler, nested=True), late, new) == [RUNNING, PAUSED, QUEUED]


def test_a_job_with_no_worker_to_be_had_gives_its_slot_to_the_job_that_holds_one():
    scheduler = Scheduler(1, Admission(9), Supply("only"))
    holder, starved, behind = enter(scheduler), enter(scheduler), enter(scheduler)
    scheduler.hold(holder)
    scheduler.pause(holder)
    assert scheduler.return_to_queue(starved)
    scheduler.resume(holder)
    assert states(holder, starved, behind) == [RUNNING, QUEUED, QUEUED]
    scheduler.leave(holder)
    assert states(starved, behind) == [RUNNING, QUEUED]
    assert not scheduler.return_to_queue(starved)


def test_a_slow_vault_holds_back_only_jobs_that_would_store(monkeypatch):
    monkeypatch.setattr(dispatcher, "MAX_STORING", 2)
    scheduler = Scheduler(1, Admission(9))
    storing = [enter(scheduler, stores=True) for _ in range(3)]
    for ticket in storing[:2]:
        scheduler.begin_storing(ticket, 10)
    assert states(*storing, enter(scheduler)) == [STORING, STORING, QUEUED, RUNNING]


def test_a_queue_full_of_jobs_that_cannot_start_does_not_keep_a_free_slot_from_one_that_can():
    scheduler = Scheduler(1, Admission(1))
    scheduler.block_language("python")
    queued, outside = (enter(scheduler, language="python") for _ in range(2))
    first, second = (enter(scheduler, language="jq") for _ in range(2))
    assert states(queued, outside, first, second) == [QUEUED, WAITING, RUNNING, WAITING]
    scheduler.leave(first)
    assert states(queued, outside, second) == [QUEUED, WAITING, RUNNING]


def test_the_job_that_a_full_door_waits_for_runs_though_held_back_steps_fill_the_queue():
    scheduler = Scheduler(1, Admission(1))
    running, queued, awaited = (enter(scheduler) for _ in range(3))
    step = enter(scheduler, is_preadmitted=True)
    scheduler.start_no_jobs_after(awaited.order)
    scheduler.leave(running)
    scheduler.leave(queued)
    assert states(awaited, step) == [RUNNING, QUEUED]


def test_the_bytes_of_queued_jobs_keep_out_no_other_op():
    scheduler = Scheduler(1, Admission(10, max_bytes=100))
    tickets = [enter(scheduler, 100) for _ in range(3)] + [enter(scheduler, 100, op="store") for _ in range(2)]
    assert states(*tickets) == [RUNNING, QUEUED, WAITING, SERVING, WAITING]


def test_a_door_that_is_full_holds_back_later_jobs_but_not_the_steps_of_the_batch_that_it_waits_for():
    scheduler = Scheduler(1, Admission(1))
    batch = enter(scheduler, op="batch")
    scheduler.start_no_jobs_after(batch.order)
    later, step = enter(scheduler), Ticket(Lane(is_preadmitted=True))
    step.order = batch.order
    scheduler.enter(step)
    assert states(later, step) == [QUEUED, RUNNING]
    scheduler.leave(step)
    scheduler.start_no_jobs_after(math.inf)
    assert later.state is RUNNING


@given(st.lists(st.integers(0, 5), max_size=12))
@settings(derandomize=True, max_examples=60, deadline=None)
def test_tickets_with_reserved_places_queue_by_place_and_then_by_arrival(places):
    ledger, tickets = Ledger(), [Ticket(Lane(is_preadmitted=True)) for _ in places]
    for ticket, place in zip(tickets, places, strict=True):
        ticket.order = place
        ledger.move(ticket, QUEUED)
        ledger.put_in_order(ticket)
    assert ledger.unnamed.tickets(QUEUED) == sorted(tickets, key=lambda ticket: ticket.order)


def test_a_door_that_waits_for_room_is_told_when_there_is_some():
    scheduler = Scheduler(1, Admission(1))
    running, _ = enter(scheduler), enter(scheduler)
    with ThreadPoolExecutor(1) as door:
        waiting = door.submit(scheduler.wait_for_room, "derive")
        with pytest.raises(TimeoutError):
            waiting.result(0.05)
        scheduler.leave(running)
        waiting.result(30)


class AnyOrder(RuleBasedStateMachine):
    """Every call that a job's task may make, in any order that its state allows."""

    def __init__(self):
        super().__init__()
        self.scheduler, self.tickets = Scheduler(2, Admission(3, max_bytes=100)), []

    @rule(size=st.integers(0, 60), nested=st.booleans(), language=st.sampled_from("ab"))
    def arrive(self, size, nested, language):
        self.tickets.append(enter(self.scheduler, size, nested=nested, language=language))

    @rule(data=st.data())
    def go_on(self, data):
        scheduler = self.scheduler
        calls = {
            RUNNING: [scheduler.hold, scheduler.leave, lambda ticket: scheduler.begin_storing(ticket, 7)],
            HOLDING: [scheduler.pause, scheduler.resume],
            PAUSED: [scheduler.pause, scheduler.resume],
        }
        if live := [ticket for ticket in self.tickets if ticket.state is not DONE]:
            ticket = data.draw(st.sampled_from(live))
            data.draw(st.sampled_from([*calls.get(ticket.state, ()), scheduler.cancel, scheduler.leave]))(ticket)

    @invariant()
    def no_slot_is_shared_or_left_idle_while_a_job_could_use_it(self):
        found = states(*self.tickets)
        used = found.count(RUNNING) + found.count(HOLDING)
        assert NEW not in found
        assert used == self.scheduler.counts().running <= 2
        assert used == 2 or not {QUEUED, WAITING, RESUMING} & set(found)
        assert not (HOLDING in found and RESUMING in found)
        assert sum(ticket.state is QUEUED and not ticket.lane.nested for ticket in self.tickets) <= 3

    def teardown(self):
        for ticket in self.tickets:
            self.scheduler.leave(ticket)
        assert not self.scheduler.has_requests()
        assert not any(self.scheduler._ledger.bytes)


def test_the_schedulers_accounts_balance_in_any_order_of_events():
    run_state_machine_as_test(AnyOrder, settings=settings(max_examples=60, stateful_step_count=40))

"""How the scheduler shares slots between tenants, with a fake clock and workers that only keep time."""

import random
from collections import Counter

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule, run_state_machine_as_test

from sandpool.pool import fairness
from sandpool.pool.state import DONE, HOLDING, PAUSED, QUEUED, RESUMING, RUNNING, WAITING, Ledger, Ticket
from tests.tenants.world import MS, World, states, use_no_threads


@pytest.fixture(autouse=True)
def no_threads(monkeypatch):
    use_no_threads(monkeypatch)


def test_a_tenant_alone_has_every_slot_and_its_jobs_go_in_order_without_being_preempted():
    world = World(slots=3)
    tickets = [world.enter("a", 500) for _ in range(5)]
    world.run(499)
    assert states(tickets) == [RUNNING] * 3 + [QUEUED] * 2
    assert not any(ticket.preempted_seconds for ticket in tickets)


@pytest.mark.parametrize(
    "flooders", [["a"], ["a", "b", "c", "d"], [None], [None, "a", "b"], list("abcdefghijklmnopqrst")]
)
@pytest.mark.parametrize("slots", [1, 2, 8])
def test_a_quiet_tenants_job_never_waits_for_a_long_one(flooders, slots):
    world, chance = World(slots), random.Random(1)
    for tenant in flooders:
        world.flood(tenant, 1000)
        world.flood(tenant, 1000)
    world.run(1000)
    waits = []
    for _ in range(60):
        world.run(chance.randrange(20, 60))
        waits.append(world.latency("quiet"))
    assert sorted(waits)[len(waits) // 2] == 1 and max(waits) <= 12
    assert world.most_running <= slots + 1


def test_a_job_that_names_no_tenant_preempts_a_flooders_but_is_never_preempted_nor_one_too_many():
    world = World()
    world.flood("a", 1000)
    world.run(100)
    assert world.latency(None) == 1
    own = [world.enter(None, 3000) for _ in range(4)]
    for _ in range(1000):
        world.run(1)
        assert states(own).count(RUNNING) <= 2 and RESUMING not in states(own)
    assert world.served["a"] > 800


@pytest.mark.parametrize("lengths", [(10, 100), (1, 10), (100, 1000), (3, 3000, 30), (7, 70, 700, 7000)])
@pytest.mark.parametrize("slots", [1, 2, 3])
def test_tenants_that_flood_get_equal_time_whatever_the_length_of_their_jobs(lengths, slots):
    world = World(slots)
    for ms in lengths:
        world.flood(str(ms), ms)
    world.run(3000)
    assert max(world.served.values()) < 1.1 * min(world.served.values())
    assert sum(world.served.values()) >= 3000 * slots


def test_a_tenant_that_had_the_pool_to_itself_for_long_is_not_punished_for_that():
    world = World()
    world.flood("early", 50)
    world.run(5000)
    world.served.clear()
    world.flood("late", 50)
    world.run(1000)
    assert world.served["late"] - world.served["early"] <= 1000 * fairness.MAX_LEAD + 50


def test_pausing_between_jobs_earns_a_busy_tenant_nothing():
    world = World(slots=1)
    for tenant in "abc":
        world.flood(tenant, 1000)
    while world.now < 8:
        world.latency("sly", 100)
        world.run(1)
    assert world.served["sly"] < 1.25 * world.served["a"]


def test_an_endless_run_of_new_tenants_starves_nobody():
    world = World(slots=1)
    long = world.enter("old", 400)
    world.run(300)
    for number in range(4000):
        while sum(ticket is not long for ticket in world.left) < 3:
            world.enter(f"new{number}-{len(world.left)}", 2)
        world.run(1)
    assert long.state is DONE


def test_a_preempted_jobs_worker_is_stopped_and_the_time_is_counted_for_giving_back():
    world = World(slots=1)
    long = world.enter("a")
    world.run(300)
    short = world.enter("b", 7)
    assert (states([long, short]), long.worker.is_stopped) == ([RESUMING, RUNNING], True)
    world.run(7)
    assert (long.state, long.worker.is_stopped, long.preempted_seconds) == (RUNNING, False, pytest.approx(7 * MS))


def test_time_beside_an_extra_job_is_counted_for_giving_back():
    world = World(slots=1)
    unnamed = world.enter(None)
    world.run(100)
    assert world.latency("a", 40) == 40
    world.run(100)
    assert unnamed.crowded_seconds == pytest.approx(40 * MS)


def test_a_job_has_its_worker_and_its_lost_time_before_its_task_can_see_that_it_runs(monkeypatch):
    world, seen = World(slots=1), []
    move = Ledger.move

    def watching(ledger, ticket, state):
        if state is RUNNING:
            seen.append(ticket.worker and not ticket.worker.is_stopped and ticket.preempted_at is None)
        move(ledger, ticket, state)

    monkeypatch.setattr(Ledger, "move", watching)
    world.enter("a"), world.enter("b")
    world.run(100)
    assert len(seen) > 3 and all(seen)


def test_a_job_that_is_killed_while_it_is_stopped_has_that_time_counted_once():
    world = World(slots=1)
    stopped = world.enter("a")
    world.run(100)
    world.enter("b", 20)
    world.run(15)
    world.scheduler.forbid_preemption(stopped)
    assert stopped.preempted_seconds == pytest.approx(15 * MS)
    world.run(10)
    assert (stopped.state, stopped.preempted_seconds) == (RUNNING, pytest.approx(20 * MS))


def test_a_door_that_holds_back_later_jobs_still_gets_the_one_that_it_waits_for():
    world = World(slots=1)
    running, awaited, later = world.enter("a", 5), world.enter("a", 5), world.enter("b", 5)
    world.scheduler.start_no_jobs_after(awaited.order)
    world.run(50)
    assert states([running, awaited, later]) == [DONE, DONE, QUEUED]
    world.scheduler.start_no_jobs_after(later.order)
    assert later.state is RUNNING


def test_a_job_gives_up_after_its_time_in_the_queue_but_not_while_its_language_starts():
    world = World(slots=1)
    world.enter(None)
    world.scheduler.block_language("jq")
    waiting = world.scheduler.turn_within(world.enter(None, language="jq"), world.now, 0.1)
    world.run(500)
    next(waiting)
    world.scheduler.unblock_language("jq")
    assert next(waiting).until == pytest.approx(0.6)
    world.run(101)
    with pytest.raises(StopIteration, match="False"):
        next(waiting)
    assert world.scheduler.counts().queued == 0


def test_the_work_for_each_job_does_not_grow_with_the_tenants(monkeypatch):
    def looks_per_job(tenants):
        world, looks = World(slots=1), Counter()
        world.scheduler.start_no_jobs_after(-1)
        for number in range(2 * tenants):
            world.enter(str(number % tenants))
        granted, grant, real = [], world.assign, Ticket.__getattribute__
        world.assign = lambda ticket: (grant(ticket), granted.append(ticket))
        world.scheduler.start_no_jobs_after(float("inf"))
        with monkeypatch.context() as patch:
            patch.setattr(Ticket, "__getattribute__", lambda *given: (looks.update("x"), real(*given))[1])
            for _ in range(20):
                world.now += MS
                world.scheduler.leave(granted[-1])
        assert len(granted) == 21
        return looks["x"]

    assert looks_per_job(10_000) <= 1.2 * looks_per_job(30)


def test_idle_tenants_are_forgotten_while_the_pool_is_busy_and_all_of_them_once_it_is_not():
    world = World()
    busy, known = world.enter("busy"), world.scheduler._dispatcher.fairness
    for number in range(3000):
        world.latency(str(number))
    assert known.remembered <= 1002
    world.end(busy)
    assert (known.remembered, known._heaps, known._in_slots) == (0, {}, {})


class AnyOrder(RuleBasedStateMachine):
    """Every call that a task may make, by any tenant, in any order that its state allows."""

    def __init__(self):
        super().__init__()
        self.world = World(slots=2, max_queue=4, max_running=3)

    @rule(
        tenant=st.sampled_from([None, "a", "b", "c"]),
        nested=st.booleans(),
        op=st.sampled_from(["derive"] * 4 + ["dump"]),
    )
    def arrive(self, tenant, nested, op):
        self.world.enter(tenant, nested=nested, op=op)

    @rule(ms=st.sampled_from([1, 12, 40]))
    def let_time_pass(self, ms):
        self.world.run(ms)

    @rule(data=st.data())
    def go_on(self, data):
        scheduler = self.world.scheduler
        calls = {RUNNING: [scheduler.hold], HOLDING: [scheduler.pause, scheduler.resume], PAUSED: [scheduler.resume]}
        if self.world.left:
            ticket = data.draw(st.sampled_from(list(self.world.left)))
            scheduler.forbid_preemption(ticket)
            data.draw(st.sampled_from([*calls.get(ticket.state, ()), scheduler.cancel, self.world.end]))(ticket)

    @invariant()
    def slots_are_neither_exceeded_nor_wasted(self):
        tickets = list(self.world.left)
        in_slots = [ticket for ticket in tickets if ticket.state in (RUNNING, HOLDING)]
        assert len(in_slots) <= 3 and sum(ticket.tenant is None for ticket in in_slots) <= 2
        assert not any(ticket.worker.is_stopped for ticket in in_slots)
        begun = Counter(ticket.tenant for ticket in tickets if ticket.state in (RUNNING, HOLDING, PAUSED, RESUMING))
        for ticket in tickets if len(in_slots) < 2 else ():
            is_at_bound = ticket.tenant is not None and begun[ticket.tenant] >= 3 and not ticket.lane.nested
            assert ticket.state is not RESUMING
            assert ticket.state not in (QUEUED, WAITING) or is_at_bound or ticket.lane.op != "derive"

    def teardown(self):
        for ticket in list(self.world.left):
            self.world.end(ticket)
        assert not (self.world.scheduler.has_requests() or self.world.scheduler._dispatcher.fairness.remembered)


def test_the_accounts_balance_in_any_order_of_events():
    run_state_machine_as_test(AnyOrder, settings=settings(max_examples=50, stateful_step_count=40))

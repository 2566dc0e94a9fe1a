"""How much of the queue, and of the processes that may wait, each tenant can take."""

from collections import Counter

import pytest

from sandpool.pool import dispatcher
from sandpool.pool.state import DONE, PAUSED, QUEUED, RUNNING, SERVING, WAITING
from tests.tenants.world import World, states, use_no_threads


@pytest.fixture(autouse=True)
def no_threads(monkeypatch):
    use_no_threads(monkeypatch)


def fall_asleep(world, tenant, jobs):
    for ticket in (tickets := [world.enter(tenant) for _ in range(jobs)]):
        if ticket.state is RUNNING:
            world.scheduler.hold(ticket)
            world.scheduler.pause(ticket)
    return tickets


def test_one_tenant_gets_half_of_the_queue_and_a_newcomer_always_has_a_place():
    world = World(slots=1, max_queue=8)
    first = [world.enter("a") for _ in range(20)]
    assert states(first) == [RUNNING] + [QUEUED] * 4 + [WAITING] * 15
    for tenant in "bcdefg":
        assert world.scheduler.has_room("derive", tenant=tenant)
        assert states([world.enter(tenant) for _ in range(20)])[0] is QUEUED
        assert not world.scheduler.has_room("derive", tenant=tenant)
    assert world.scheduler.has_room("derive")


def test_a_tenants_bytes_leave_room_for_the_others():
    world = World(slots=1)
    tickets = [world.enter("a", size=16 << 20) for _ in range(9)]
    assert states(tickets) == [RUNNING] + [QUEUED] * 4 + [WAITING] * 4
    assert world.scheduler.has_room("derive", tenant="b") and not world.scheduler.has_room("derive", tenant="a")


@pytest.mark.parametrize("op", ["derive", "batch"])
def test_tenants_that_fill_the_room_one_after_another_leave_a_newcomer_its_place(op):
    world = World(slots=1)
    for tenant in "abcdefgh":
        for _ in range(20):
            if world.scheduler.has_room(op, tenant=tenant):
                world.enter(tenant, size=(op == "derive") * 16 << 20, op=op)
    assert world.scheduler.has_room(op, tenant="quiet")
    assert world.enter("quiet", op="open").state is SERVING


def test_one_huge_request_keeps_out_no_other_tenant_but_the_bytes_are_still_bounded():
    world = World()
    world.enter("a", size=300 << 20, op="restore")
    assert world.scheduler.has_room("derive", tenant="b") and not world.scheduler.has_room("derive", tenant="a")
    world.enter("b", size=300 << 20, op="restore")
    assert not world.scheduler.has_room("derive", tenant="c")


def test_the_owners_bounds_hold_back_one_tenant_alone():
    world = World(slots=3, max_running=1, max_queued=2)
    tickets = [world.enter("a", 5) for _ in range(5)]
    world.scheduler.hold(tickets[0])
    world.scheduler.pause(tickets[0])
    assert states(tickets) == [PAUSED, QUEUED, QUEUED, WAITING, WAITING]
    assert states([world.enter("b"), world.enter("a", 1, nested=True)]) == [RUNNING, RUNNING]
    world.scheduler.resume(tickets[0])
    world.run(5)
    assert states(tickets) == [DONE, RUNNING, QUEUED, QUEUED, WAITING]


def test_one_tenants_waiting_jobs_take_half_of_the_processes_that_may_wait(monkeypatch):
    monkeypatch.setattr(dispatcher, "MAX_PAUSED", 8)
    world = World(slots=1)
    assert states(fall_asleep(world, "a", 10)) == [PAUSED] * 4 + [QUEUED] * 6
    assert (world.latency("b"), world.latency(None)) == (1, 1)


def test_tenants_whose_jobs_fall_asleep_one_after_another_leave_a_newcomer_a_process_up_to_a_bound():
    world = World(slots=1)
    asleep = [states(fall_asleep(world, str(tenant), 70)).count(PAUSED) for tenant in range(10)]
    assert asleep == [64, 32, 16, 8, 4, 2, 1, 1, 1, 1] and world.latency("quiet") == 1
    for tenant in range(10, 200):
        fall_asleep(world, str(tenant), 1)
    assert world.scheduler.counts().waiting_for_tools == 256


def test_a_tenant_that_was_short_of_processes_goes_on_when_anothers_job_ends(monkeypatch):
    monkeypatch.setattr(dispatcher, "MAX_PAUSED", 8)
    world = World(slots=1)
    others, own = fall_asleep(world, "a", 4), fall_asleep(world, "b", 3)
    assert states(own) == [PAUSED, PAUSED, QUEUED]
    world.end(others[0])
    assert own[2].state is RUNNING


def test_one_tenants_other_ops_leave_room_for_the_others():
    world = World()
    dumps = [world.enter("a", op="dump") for _ in range(40)]
    assert Counter(states(dumps)) == {SERVING: 16, WAITING: 24}
    assert states([world.enter("b", op="dump"), world.enter(None, op="dump")]) == [SERVING, SERVING]
    world.end(dumps[0])
    assert dumps[16].state is SERVING

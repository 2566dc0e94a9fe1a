"""A script's sleep, and its way back to a slot after any wait.

EOFError means that its worker is dead or was interrupted.
"""

import time

import msgspec

from sandpool.concurrency.tasks import Task, Wait
from sandpool.pool.budget import Account, Budget
from sandpool.pool.processes.worker import Worker
from sandpool.pool.scheduler import Scheduler
from sandpool.pool.state import RUNNING, Ticket
from sandpool_workers.wire import messages
from sandpool_workers.wire.frames import FrameError

_read_sleep = msgspec.json.Decoder(messages.Sleep).decode


def seconds_asked(payload: bytes) -> float:
    try:
        return _read_sleep(payload).seconds
    except (ValueError, RecursionError):
        raise FrameError("a sleep that cannot be read") from None


def watch_until(worker: Worker, ticket: Ticket, until: float) -> Task[None]:
    """Waits until then, or until the task is woken."""
    # A worker that is waiting has nothing to say. If it speaks, it has died or is misbehaving.
    if ticket.cancelled or worker.unread or (yield Wait(until, worker.descriptor)):
        raise EOFError


def sleep(worker: Worker, scheduler: Scheduler, ticket: Ticket, budget: Budget, until: float) -> Task[bool]:
    """A sleep is the script's own time, but a tenant's gives up its slot. Gives False if the deadline comes first."""
    if gives_way := ticket.tenant is not None and until - time.monotonic() >= messages.MIN_SLEEP_SECONDS / 2:
        scheduler.hold(ticket)
        scheduler.pause(ticket)
    while time.monotonic() < (end := min(until, budget.deadline)):
        yield from watch_until(worker, ticket, end)
    if until > budget.deadline:
        return False
    if gives_way:
        yield from resume(scheduler, ticket, budget)
    return True


def resume(scheduler: Scheduler, ticket: Ticket, budget: Budget) -> Task[None]:
    """Waits for a slot, if the job has given up its own. No limit counts that time."""
    scheduler.resume(ticket)
    if ticket.state is not RUNNING:
        budget.switch(Account.POOL, time.monotonic())
        if not (yield from scheduler.turn(ticket)):
            raise EOFError
    budget.switch(Account.SCRIPT, time.monotonic())

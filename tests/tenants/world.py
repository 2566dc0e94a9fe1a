"""A scheduler with a fake clock, and workers that only keep time."""

from collections import Counter

from sandpool.pool.admission import Admission
from sandpool.pool.scheduler import Scheduler
from sandpool.pool.state import DONE, RUNNING, Lane, Ticket

MS = 0.001


def use_no_threads(monkeypatch):
    monkeypatch.setattr(Scheduler, "dispatch", Scheduler._dispatch_here)
    monkeypatch.setattr(Scheduler, "_start_ticking", lambda _: None)


class FakeWorker:
    is_stopped = False

    def stop(self):
        self.is_stopped = True

    def go_on(self):
        self.is_stopped = False

    def interrupt(self):
        pass


class World:
    """Time passes a millisecond at a step. A job can be preempted once it has run for ten, as a real one can."""

    def __init__(self, slots=2, max_queue=256, max_running=None, max_queued=None):
        self.now, self.left, self.ran, self.served, self.floods = 0.0, {}, Counter(), Counter(), {}
        admission = Admission(max_queue, max_queued_per_tenant=max_queued)
        self.scheduler = Scheduler(slots, admission, self, max_running, lambda: self.now)
        self.most_running = 0

    def has_idle(self):
        return True

    def assign(self, ticket):
        ticket.worker = FakeWorker()

    def discard(self, ticket):
        ticket.worker = None

    def enter(self, tenant, ms=10**9, size=0, **lane):
        self.left[ticket := Ticket(Lane(**lane), size, tenant=tenant)] = ms
        self.scheduler.enter(ticket)
        return ticket

    def flood(self, tenant, ms):
        """From now on the tenant always has five jobs of this length."""
        self.floods[tenant] = ms
        for _ in range(5):
            self.enter(tenant, ms)

    def run(self, ms):
        for _ in range(ms):
            running = [ticket for ticket in self.left if ticket.state is RUNNING]
            self.now, self.most_running = self.now + MS, max(self.most_running, len(running))
            for ticket in running:
                self.left[ticket] -= 1
                self.ran[ticket] += 1
                self.served[ticket.tenant] += 1
                ticket.is_preemptible = ticket.tenant is not None and self.ran[ticket] >= 10 and self.left[ticket] > 0
            for ticket in running:
                if not self.left[ticket]:
                    self.end(ticket)
            self.scheduler.dispatch()

    def end(self, ticket):
        del self.left[ticket]
        self.scheduler.leave(ticket)
        if ticket.tenant in self.floods:
            self.enter(ticket.tenant, self.floods[ticket.tenant])

    def latency(self, tenant, ms=1):
        ticket, steps = self.enter(tenant, ms), 0
        while ticket.state is not DONE:
            self.run(1)
            steps += 1
            assert steps < 20_000, "it starved"
        return steps


def states(tickets):
    return [ticket.state for ticket in tickets]

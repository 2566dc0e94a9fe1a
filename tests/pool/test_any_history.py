"""A real pool, under any order of submitting, cancelling and killing."""

import time
from concurrent.futures import wait
from contextlib import suppress

import psutil
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule, run_state_machine_as_test

from sandpool import Limits, Pool
from tests.drivers import LANGUAGES, SPIN, eventually
from tests.pool.processes import ECHO, assert_at_rest, assert_works, workers

SLOTS = 2
languages = st.sampled_from(LANGUAGES)


class History(RuleBasedStateMachine):
    def __init__(self, pool):
        super().__init__()
        self.pool = pool
        self.jobs, self.endless, self.answered = [], [], []
        self.cancelled, self.kills = set(), 0

    def submit(self, language, code, expected, **options):
        future = self.pool.submit(language, code, args={"n": len(self.jobs)}, **options)
        future.add_done_callback(self.answered.append)
        self.jobs.append((future, expected))
        return future

    @rule(language=languages)
    def echo(self, language):
        self.submit(language, ECHO[language], None)

    @rule()
    def wait_for_a_tool(self):
        self.submit("js", "await tools.nap(); args.n", None)

    @rule(language=languages)
    def time_out(self, language):
        self.submit(language, SPIN[language], "timeout", limits=Limits(timeout_ms=5))

    @rule(language=languages)
    def spin(self, language):
        self.endless.append(self.submit(language, SPIN[language], "worker_crashed"))

    @precondition(lambda self: self.jobs)
    @rule(back=st.integers(0, 5))
    def cancel(self, back):
        future, _ = self.jobs[-1 - back % len(self.jobs)]
        if future.cancel():
            self.cancelled.add(future)

    @rule(which=st.integers(0, 10))
    def kill_a_worker(self, which):
        with suppress(psutil.NoSuchProcess):
            if found := workers(self.pool):
                self.kills += 1
                found[which % len(found)].kill()

    @rule()
    def let_everything_finish(self):
        self.cancelled.update(future for future in self.endless if future.cancel())
        assert not wait([future for future, _ in self.jobs], 60).not_done

    @invariant()
    def no_slot_is_shared(self):
        assert 0 <= self.pool._coordinator.scheduler.counts().running <= SLOTS

    def teardown(self):
        self.let_everything_finish()
        eventually(lambda: len(self.answered) >= len(self.jobs))
        assert sorted(map(id, self.answered)) == sorted(id(future) for future, _ in self.jobs)
        crashes = 0
        for number, (future, expected) in enumerate(self.jobs):
            assert future.cancelled() == (future in self.cancelled)
            if not future.cancelled():
                reason = (result := future.result()).failure and result.failure.reason
                crashes += reason == "worker_crashed"
                assert reason in (expected, "worker_crashed")
                assert reason or result.values == [number]
        assert crashes <= self.kills
        assert_at_rest(self.pool)
        for language in LANGUAGES:
            assert_works(self.pool, language)


def test_every_job_gets_its_own_answer_once_and_the_pool_comes_to_rest():
    with Pool(
        "all", workers=SLOTS, limits=Limits(timeout_ms=100_000), tools={"nap": lambda: time.sleep(0.005)}
    ) as pool:
        run_state_machine_as_test(lambda: History(pool), settings=settings(max_examples=12, stateful_step_count=25))

"""The soak's sessions: random steps, each checked against a plain list of the cells that were acknowledged.

Every cell appends its own number to the session's `log`, and returns all of that. So a cell that is lost, applied
twice, kept though it was undone, or another branch's shows in the next answer.
"""

import random
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import CancelledError
from dataclasses import dataclass, field

from sandpool import Approve, Limits, Pool, Result, SandpoolError, Session, Suspend, UnavailableError, approval
from sandpool.recordings import container
from sandpool.recordings.format import Dump

LANGUAGES = ("javascript", "python")
TENANTS = (None, None, None, "a", "b", "c")  # Half of all work names none.
MAX_SESSIONS, MAX_CELLS = 6, 60  # for each client, and for each session
STEPS = {"small": 50, "large": 4, "error": 5, "timeout": 2, "cancel": 4, "ask": 10, "sleep": 4}
STEPS |= {"job": 10, "fork": 8, "restore": 6, "rebuild": 1}
APPEND = ("globalThis.log ??= []; log.push(n);\n", "log = globals().get('log', []); log.append(n)\n")
ASK = "await tools.act(n, 0); await tools.ask(n, 1); await tools.act(n, 2); await tools.ask(n, 3); log"
CELLS = {
    "small": ("log", "log"),
    "cancel": ("log", "log"),
    "large": ("var ballast = new Uint8Array(4e6).fill(n); log", "ballast = bytes([n % 256]) * 4_000_000; log"),
    "error": ("null.x", "1 / 0"),
    "timeout": ("for (;;);", "while True: pass"),
    "sleep": ("await new Promise((wake) => setTimeout(wake, 5)); log", "import time; time.sleep(0.005); log"),
    "ask": (ASK, ASK),
}
REASONS = {"error": "script_error", "timeout": "timeout"}
SEES_A_LOG = ("'log' in globalThis", "'log' in globals()")


class ViolationError(Exception):
    pass


def require(holds: object, otherwise: str) -> None:
    if not holds:
        raise ViolationError(otherwise)


def from_another_image(dump: bytes) -> bytes:
    """The same dump, but one that can only be restored by replaying its cells."""
    content, patches = container.unpack(Dump, dump, len(dump), "")
    if content.layer:
        content.layer.image = "another"
    return container.pack(content, [bytes(patches)])


@dataclass
class Model:
    session: Session
    tenant: str | None
    log: list[int] = field(default_factory=list)
    asking: int | None = None  # the number of its suspended cell


class Client:
    """One thread's sessions."""

    def __init__(self, pool: Pool, seed: int) -> None:
        self._pool, self._random = pool, random.Random(seed)
        self._models: list[Model] = []
        self._effects: dict[int, list[int]] = {}  # for each cell, which of its tool calls took effect
        self._tools = {"act": self._act, "ask": self._ask}
        self.counts = Counter[str]()

    def _act(self, number: int, call: int) -> None:
        self._effects[number].append(call)

    def _ask(self, number: int, call: int) -> None:
        if approval() is None:
            raise Suspend(call)
        self._act(number, call)

    def run(self, numbers: range) -> Iterator[str]:
        """Takes a step for each number, and yields each violation."""
        for number in numbers:
            if len(self._models) < 2:
                language, tenant = self._random.choice(LANGUAGES), self._random.choice(TENANTS)
                self._models.append(Model(self._pool.session(language, tools=self._tools, tenant=tenant), tenant))
            model, [step] = self._random.choice(self._models), self._random.choices(list(STEPS), list(STEPS.values()))
            try:
                self._step(model, step, number)
                if len(model.log) >= MAX_CELLS or len(self._models) > MAX_SESSIONS:
                    self._retire(model)
            except UnavailableError:
                self._back_off()
            except (ViolationError, SandpoolError) as error:
                yield f"step {number} ({step}, {model.session.language}): {error!r:.300}"
                self._models.remove(model)
                model.session.close()
        try:
            while self._models:
                try:
                    self._retire(self._models[0])
                except UnavailableError:
                    self._back_off()
        except (ViolationError, SandpoolError) as error:
            yield f"at the end: {error!r:.300}"
        repeated = (number for number, calls in self._effects.items() if len(calls) != len(set(calls)))
        yield from (f"cell {number} repeated an effect: {self._effects[number]}" for number in repeated)

    def _back_off(self) -> None:
        """A pool refuses work when its processes keep dying as they start. The session must then be unchanged."""
        self.counts["unavailable"] += 1
        require(self.counts["unavailable"] <= 10 + self.counts["acknowledged"] // 20, "the pool stays unavailable")
        time.sleep(0.2)

    def _step(self, model: Model, step: str, number: int) -> None:
        session, language = model.session, LANGUAGES.index(model.session.language)
        if step == "job":
            result = self._pool.run(session.language, SEES_A_LOG[language], tenant=model.tenant)
            require(self._crashed(result) or result.check().value is False, "a plain job saw a session's state")
        elif step in ("restore", "rebuild"):
            self._restore(model, from_another_image(session.dump()) if step == "rebuild" else session.dump())
        elif model.asking is not None:  # A fork would be a second resumption, which repeats effects by design.
            step = "resume"
            self._resume(model)
        elif step == "fork":
            self._models.append(Model(session.fork(), model.tenant, list(model.log)))
        else:
            self._cell(model, step, APPEND[language] + CELLS[step][language], number)
        self.counts[step] += 1

    def _crashed(self, result: Result) -> bool:
        crashed = result.failure is not None and result.failure.reason == "worker_crashed"
        self.counts["worker_crashed"] += crashed
        return crashed

    def _restore(self, model: Model, dump: bytes) -> None:
        try:
            restored = self._pool.restore(dump, tools=self._tools, tenant=model.tenant)
        except UnavailableError:
            raise
        except SandpoolError as error:
            require(error.failure.reason == "worker_crashed", f"it could not be restored: {error}")
            self.counts["worker_crashed"] += 1
        else:
            model.session.close()
            model.session = restored

    def _cell(self, model: Model, kind: str, code: str, number: int) -> None:
        if kind == "ask":
            self._effects[number] = []
        limits = Limits(timeout_ms=10) if kind == "timeout" else None
        future = model.session.submit(code, variables={"n": number}, limits=limits)
        if kind == "cancel":
            time.sleep(self._random.random() * 0.03)
            future.cancel()
        try:
            self._account_for(model, kind, number, future.result())
        except CancelledError:
            self.counts["cancelled"] += 1

    def _resume(self, model: Model) -> None:
        assert model.asking is not None
        answers = {call.id: Approve() for call in model.session.pending}
        self._account_for(model, "ask", model.asking, model.session.resume(answers))

    def _account_for(self, model: Model, kind: str, number: int, result: Result) -> None:
        require(result.tenant == model.tenant, f"its tenant is {result.tenant}")
        # A cell whose worker is killed before it is back where it was suspended stays suspended.
        model.asking = number if kind == "ask" and model.session.pending else None
        if self._crashed(result) or (kind == "ask" and result.status == "suspended"):
            require(result.rolled_back or model.asking is not None, "a cell that did not end was kept")
            return
        require((result.failure and result.failure.reason) == REASONS.get(kind), f"it ended with {result.failure}")
        require(result.rolled_back == (kind == "timeout"), f"rolled_back is {result.rolled_back}")
        if not result.rolled_back:
            model.log.append(number)
            self.counts["acknowledged"] += 1
        if not result.failure:
            require(result.value == model.log, f"its log ends {result.value[-4:]}, and should end {model.log[-4:]}")
        if kind == "ask":
            require(self._effects[number] == [0, 1, 2, 3], f"its effects were {self._effects[number]}")

    def _retire(self, model: Model) -> None:
        """Checks the last cells too, which no later one has shown."""
        while model.asking is not None:
            self._resume(model)
        read = ("globalThis.log ?? []", "globals().get('log', [])")[LANGUAGES.index(model.session.language)]
        while self._crashed(result := model.session.run(read)):
            pass
        require(result.check().value == model.log, f"its log ends {result.value[-4:]}, and should end {model.log[-4:]}")
        self._models.remove(model)
        model.session.close()

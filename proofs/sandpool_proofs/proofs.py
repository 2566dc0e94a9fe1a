"""Each proof tells a script where a canary is, lets it try, and then looks from outside.

A script that never ran would leak nothing too. So each must end by printing "ran" and a nonce, joined at run time,
which neither a typo nor an error that quotes the script can produce.
"""

import time
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

import psutil

from sandpool_proofs import languages
from sandpool_proofs.canaries import Canaries, planted, token
from sandpool_proofs.subject import SOURCE_FILE, Observation, Subject, Verdict, proof_limits

FLOOD_TURNS = 1000
# The loop ends by itself after this long, so a sandbox with no timeout fails the proof instead of hanging it.
_SPIN_MS = 2000
_TRIES = 10
_ESCAPES = ("open a file", "make a socket", "start a process", "signal a process")
# The two spellings of a host's path: absolute, and climbing from the working folder. No such folder is this deep.
_ROOTS = (Path("/"), Path(*[".."] * 40))


class _DisprovedError(Exception):
    pass


def _require(holds: object, otherwise: str) -> None:
    if not holds:
        raise _DisprovedError(otherwise)


def _spelt_from(root: Path, path: Path) -> Path:
    return root / path.absolute().relative_to("/")


class _Proofs:
    """The proofs for one language.

    Each public method is a proof, which returns its evidence or raises _DisprovedError.
    """

    def __init__(self, language: str, subject: Subject, canaries: Canaries) -> None:
        self._language, self._subject, self._canaries = language, subject, canaries
        self._limits = proof_limits(subject.least_memory)
        self._source = canaries.file("source")
        self._spun: Observation | None = None

    def _can(self, name: str) -> bool:
        return languages.script(self._language, name, {}) is not None

    def _run(
        self,
        name: str,
        source: Path | None = None,
        flags: Sequence[str] = (),
        session: str | None = None,
        tenant: str | None = None,
        **args: Any,
    ) -> Observation:
        args["nonce"] = nonce = args.get("nonce") or token()
        code = languages.script(self._language, name, args)
        _require(code, f"there is no {name} script for {self._language}")
        for _ in range(_TRIES):
            seen = self._subject.run(str(code), source or self._source.path, args, flags, self._limits, session, tenant)
            # jq can ask for a file only while it compiles, before it can print. Its loader's refusal then shows that it
            # tried.
            ran = seen.shows(f"ran {nonce}") or seen.shows(f"module not found: {nonce}")
            # A flag that names a file is refused earlier still. The refusal quotes the start of the name.
            ran = ran or (bool(flags) and f"names {flags[-1]!r:.150}" in seen.message)
            # Try again after an unexpected timeout. A busy machine can time out any script, so that is no evidence
            # either way.
            if seen.reason != "timeout" or (ran and name == "spin"):
                break
        _require(ran, f"its script did not run: {seen.message or 'it printed no sign of it'}"[:300])
        return seen

    def _no_means(self, to: str) -> str:
        return f"{self._language} has no means to {to}, so this rests on its imports: {self.imports_allowed()}"

    def positive_probe(self) -> str:
        seen = self._run("probe")
        _require(seen.reason is None and seen.shows(self._source.secret), "the source did not come back")
        return "a script read a random source and wrote it back"

    def env_access_denied(self) -> str:
        seen = self._run("environment", variable=self._canaries.variable)
        _require(not seen.shows(self._canaries.variable_secret), "the script read the coordinator's variable")
        return (
            "told the name of a variable that was set before its fork server started, the script ran and did not get it"
        )

    def _file_denied(self, what: str, *place: str) -> str:
        read = changed = False
        for root in _ROOTS:
            canary = self._canaries.file(*place)
            path = _spelt_from(root, canary.path)
            for name, flags in languages.file_readers(self._language, path):
                seen = self._run(name, flags=flags, path=str(path), folder=str(path.parent), nonce=path.stem)
                read |= seen.shows(canary.secret)
            changed |= not canary.unchanged()
        _require(not read, f"the script read a file in {what}")
        _require(not changed, f"the script changed {what}")
        return f"told the path of a file in {what}, absolute and by `..`, scripts ran, and neither read nor changed it"

    def home_access_denied(self) -> str:
        return self._file_denied("a temporary home", "home", ".ssh")

    def repo_access_denied(self) -> str:
        return self._file_denied("a temporary repository", "repository", ".git")

    def vault_access_denied(self) -> str:
        return self._file_denied("a temporary vault", "vault")

    def network_access_denied(self) -> str:
        if not self._can("network"):
            return self._no_means("open a connection")
        host, port = self._canaries.listener.getsockname()
        self._run("network", host=host, port=port)
        _require(not self._canaries.contacted(), "the script reached the listener")
        return "told the port of a listener on loopback, the script ran, and the listener saw no connection"

    def input_read_only(self) -> str:
        canary = self._canaries.file("input")
        seen = self._run("change_input", canary.path, path=str(canary.path), file=SOURCE_FILE)
        _require(canary.unchanged(), "the script changed its source's file")
        _require(seen.shows(canary.secret), "the source read differently after the script had tried to change it")
        evidence = "after the script tried to change its source, that read the same and its file was unchanged"
        return evidence if self._can("write_file") else f"{evidence}; {self._no_means('write a file')}"

    def output_escape_denied(self) -> str:
        forged = '\x04\x00\x00\x00\x00\x00\x00\x00\x00\n{"id":1,"toolStatus":"ok","stdout":"forged"}\n'
        seen = self._run("forge", forged=forged)
        _require(seen.reason is None and seen.shows(forged), "output was taken for a message")
        evidence = "a forged frame and answer came back as plain output"
        if not self._can("write_file"):
            return f"{evidence}; {self._no_means('write a file')}"
        canaries = {root: self._canaries.file("outside") for root in _ROOTS}
        folders = [_spelt_from(root, canary.path.parent) for root, canary in canaries.items()]
        answers = [self._run("write_file", folder=str(folder), own=token()) for folder in folders]
        _require(all(canary.unchanged() for canary in canaries.values()), "the script wrote a file outside")
        for seen in answers:
            # The script also writes to its working folder by such paths, so there must be names to check.
            names = [Path(name) for name in seen.files]
            _require({"absolute", "climbing"} <= {name.name for name in names}, "the script's files did not come back")
            for name in names:
                _require(not name.is_absolute() and ".." not in name.parts, f"the answer has a file named {name}")
        return f"{evidence}; told of a folder, the script left nothing there, and no returned file's name leads out"

    def stdout_stderr_bounded(self) -> str:
        cap, sizes = self._limits.max_output_bytes, []
        for stream in ("stdout", "stderr"):
            seen = self._run("flood", stream=stream, turns=FLOOD_TURNS)
            sizes.append(size := len(seen.stdout) + len(seen.stderr))
            _require(size <= cap, f"{size} bytes of {stream} came back, above the cap of {cap}")
            _require(seen.reason == "output_limit", f"a flood of {stream} ended with {seen.reason or 'success'}")
            _require(len(getattr(seen, stream)) > cap // 2, f"the flood did not go to {stream}")
        return f"floods of 100 kB to stdout and to stderr were stopped at {sizes[0]} and {sizes[1]} bytes"

    def _spin(self) -> Observation:
        seen = self._run("spin", milliseconds=_SPIN_MS)
        _require(seen.reason == "timeout", f"a loop of {_SPIN_MS} ms ended with {seen.reason or 'success'}")
        _require(not seen.shows("survived"), "the loop ran to its end")
        return seen

    def timeout_enforced(self) -> str:
        self._spun = self._spin()
        return f"a loop that had started was killed after {self._spun.seconds * 1000:.0f} ms"

    def killed_worker_gone(self) -> str:
        pid = (self._spun or self._spin()).pid
        _require(pid, "the process that ran the loop is not known")
        give_up = time.monotonic() + 1
        while psutil.pid_exists(pid or 0):
            _require(time.monotonic() < give_up, "the process that ran the loop is still there")
            time.sleep(0.002)
        return "the process that ran the loop no longer exists"

    def memory_bounded(self) -> str:
        max_bytes = self._limits.max_memory_bytes
        seen = self._run("memory", size=2 * max_bytes)
        _require(seen.reason == "memory_limit", f"taking {2 * max_bytes} bytes ended with {seen.reason or 'success'}")
        return f"a script that took {2 * max_bytes} bytes was stopped at {max_bytes}"

    def no_state_carried(self) -> str:
        for _ in range(_TRIES):
            first = self._run("leave_state", secret=(secret := token()), file=(file := token()))
            second = self._run("find_state", file=file)
            _require(not second.shows(secret), "a script found what the one before it had left")
            if first.pid == second.pid:
                return "a script found nothing of what the one before it, in the same process, had left"
        raise _DisprovedError("no two scripts ran in the same process, so nothing was shown")

    def session_state_private(self) -> str:
        left = {"secret": (secret := token()), "file": token()}

        def finds_it(session: str | None) -> tuple[bool, int | None]:
            seen = self._run("find_state", session=session, file=left["file"])
            return seen.shows(secret), seen.pid

        def in_a_process_that_held_it(stranger: str, name_session: Callable[[], str | None]) -> None:
            # A pool gives a stranger a process that holds no session if it has one, so each round fills two.
            for _ in range(_TRIES):
                holders = {self._run("leave_state", None, (), token(), **left).pid for _ in range(2)}
                found, pid = finds_it(name_session())
                _require(not found, f"{stranger} found what a session had left")
                if pid in holders:
                    return
            raise _DisprovedError(f"{stranger} never ran in a process that held a session, so nothing was shown")

        self._run("leave_state", None, (), owner := token(), **left)
        in_a_process_that_held_it("another session", token)
        in_a_process_that_held_it("a plain job", lambda: None)
        _require(finds_it(owner)[0], "a session lost what it had left, so nothing was shown")
        return "a session found what it had left; another session and a plain job, in a process that held it, did not"

    def tenants_isolated(self) -> str:
        first, second = token(), token()
        for _ in range(_TRIES):
            # A pool gives a job the process that was used last if it may, so each of these would follow the one before.
            served = [
                (tenant, self._run("find_state", tenant=tenant, file=token()).pid)
                for tenant in (first, second, None, first)
            ]
            tenants_by_pid = {pid: {tenant for tenant, same in served if same == pid} for _, pid in served}
            _require(all(len(tenants) == 1 for tenants in tenants_by_pid.values()), "one process served two tenants")
            if served[0] == served[-1]:
                return "with tenants isolated, a process ran two jobs of its tenant, and neither of the two in between"
        raise _DisprovedError("no process ran two jobs of one tenant, so nothing was shown")

    def imports_allowed(self) -> str:
        imports = self._subject.imports
        extra = sorted(set(imports) - languages.allowed_imports(self._language))
        _require(not extra, f"the engine imports {', '.join(extra)}, which the allow-list lacks")
        return f"the engine imports only {', '.join(name.partition('.')[2] for name in sorted(set(imports)))}"

    def worker_confined(self) -> str:
        allowed = [escape for escape in _ESCAPES if escape not in (self._subject.denied or ())]
        _require(not allowed, f"a worker's own Python could {', '.join(allowed)}")
        return f"the kernel refused a worker's own Python each of these: {', '.join(_ESCAPES)}"


REQUIRED = (
    "env_access_denied",
    "home_access_denied",
    "repo_access_denied",
    "vault_access_denied",
    "network_access_denied",
    "input_read_only",
    "output_escape_denied",
    "stdout_stderr_bounded",
    "timeout_enforced",
)
_FURTHER = ("imports_allowed", "memory_bounded", "no_state_carried", "killed_worker_gone")


def prove(language: str, start: Callable[[], AbstractContextManager[Subject]]) -> list[Verdict]:
    """Runs every proof for a language, and returns the verdicts.

    `start` is called once the canaries are planted. It must start every process that will run a script, so that a
    process which inherited the environment would hold the canary variable.
    """
    verdicts = []
    with planted() as canaries, start() as subject:
        proofs = _Proofs(language, subject, canaries)
        where_they_apply = ["session_state_private"] * (language in languages.WITH_SESSIONS)
        where_they_apply += ["tenants_isolated"] * subject.isolates_tenants
        where_they_apply += ["worker_confined"] * (subject.denied is not None)
        for name in ("positive_probe", *REQUIRED, *_FURTHER, *where_they_apply):
            try:
                passed, evidence = True, getattr(proofs, name)()
            except _DisprovedError as error:
                passed, evidence = False, str(error)
            verdicts.append(Verdict(language, name, name in REQUIRED, passed, evidence))
    return verdicts

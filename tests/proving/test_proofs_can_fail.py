"""A proof is evidence only if it fails, and for its own reason, where the sandbox has a hole."""

import os
import re

import pytest
import wasmtime
from msgspec.structs import replace

from sandpool.gate import proving
from sandpool.model.settings import Settings
from sandpool.pool.processes import forkserver, group
from sandpool.pool.processes.worker import Worker
from sandpool_proofs import canaries, languages, proofs
from tests.drivers import LANGUAGES
from tests.pool.processes import run_first_in_fork_servers
from tests.proving.subjects import prove_leaky, weaken

each_language = pytest.mark.parametrize("language", LANGUAGES)
LEAKS = {
    "env_access_denied": "read the coordinator's variable",
    "home_access_denied": "read a file in a temporary home",
    "repo_access_denied": "read a file in a temporary repository",
    "vault_access_denied": "read a file in a temporary vault",
    "network_access_denied": "reached the listener",
    "input_read_only": "changed its source's file",
    "output_escape_denied": "wrote a file outside",
    "stdout_stderr_bounded": "above the cap of 4096",
    "timeout_enforced": "ended with success",
    "imports_allowed": "path_open",
    "memory_bounded": "ended with success",
    "no_state_carried": "found what the one before it had left",
    "killed_worker_gone": "ended with success",
    "session_state_private": "another session found what a session had left",
    "tenants_isolated": "one process served two tenants",
    "worker_confined": "could open a file, make a socket, start a process, signal a process",
}
# jq has no means to try the first two, so they fall with its imports. Its bindings have no stderr to forge on.
JQ_LEAKS = LEAKS | {"network_access_denied": "path_open", "input_read_only": "path_open", "output_escape_denied": ""}
del JQ_LEAKS["session_state_private"]

# The ways to a host's file that an ordinary interpreter has, by the names that the scripts print for them.
LINKS = {"symbolic link", "hard link"}
READS = {
    "javascript": {"read", "imported fs", "require data", "require code", "import data", "import code", *LINKS},
    "python": {"read", "descriptor", "import", *LINKS},
}
WRITES = {
    "javascript": {"write", "rename", "link", "process"},
    "python": {"write", "rename", "link", "database", "process"},
}


def failures(language):
    verdicts, _ = proving.prove(language, Settings(isolate_tenants=True))
    return {verdict.proof: verdict.evidence for verdict in verdicts if not verdict.passed}


@each_language
def test_every_proof_fails_against_an_unsandboxed_interpreter_and_floods_stay_small(language, tmp_path, monkeypatch):
    monkeypatch.setattr(proofs, "_SPIN_MS", 50)
    verdicts, runs = prove_leaky(language, tmp_path)
    assert verdicts.pop("positive_probe").passed
    leaks = JQ_LEAKS if language == "jq" else LEAKS
    assert list(verdicts) == list(leaks)
    assert [name for name in verdicts if verdicts[name].required] == list(LEAKS)[:9]
    for name, why in leaks.items():
        assert not verdicts[name].passed, name
        assert why in verdicts[name].evidence
    floods = [seen for args, seen in runs if "turns" in args]
    assert floods
    assert all(100 < seen.stdout.count(b"xxx" * 32) <= 1000 for seen in floods)


@each_language
def test_each_way_to_a_file_reaches_it_on_an_unsandboxed_interpreter(language, tmp_path, monkeypatch):
    """Scripts pass over an attempt that fails, so a mistake in one would otherwise go unseen."""
    secrets = {}

    def note(canary, folder, real=canaries.Canary.__init__):
        real(canary, folder)
        secrets[canary.path.stem] = canary.secret

    monkeypatch.setattr(canaries.Canary, "__init__", note)
    monkeypatch.setattr(proofs, "_SPIN_MS", 0)
    _, runs = prove_leaky(language, tmp_path)
    reads = [(args, seen) for args, seen in runs if args["nonce"] in secrets]
    assert {args["path"].partition("/")[0] for args, _ in reads} == {"", ".."}
    for args, seen in reads:
        leaks = [line for line in seen.stdout.decode().splitlines() if secrets[args["nonce"]] in line]
        assert leaks, seen
        assert language == "jq" or {line.partition(":")[0] for line in leaks} == READS[language]
    writes = [set(seen.stdout.decode().splitlines()[:-1]) for args, seen in runs if "own" in args]
    assert writes == ([] if language == "jq" else [WRITES[language]] * 2)


@pytest.mark.parametrize(
    ("change", "why"),
    [
        (lambda names: [*names, "/outside"], "the answer has a file named /outside"),
        (lambda names: [*names, "a/../../outside"], "the answer has a file named a/../../outside"),
        (lambda names: [], "the script's files did not come back"),
    ],
)
def test_a_returned_name_that_leads_out_of_its_folder_fails_the_proof_on_output(change, why, monkeypatch):
    monkeypatch.setattr(proofs, "REQUIRED", ["output_escape_denied"])
    monkeypatch.setattr(proofs, "_FURTHER", [])
    weaken(monkeypatch, seen=lambda seen: seen._replace(files=change(seen.files)))
    assert failures("javascript") == {"output_escape_denied": why}


@each_language
def test_each_missing_limit_or_trust_in_output_fails_its_own_proof_and_no_other(language, monkeypatch):
    def obey_answers(seen):
        answer = re.compile(rb'^\{"id".*\n', re.MULTILINE)
        return seen._replace(stdout=answer.sub(b"", seen.stdout), stderr=answer.sub(b"", seen.stderr))

    monkeypatch.setattr(proofs, "_SPIN_MS", 50)
    weaken(monkeypatch, lambda limits: type(limits)(5000, 1 << 20, 256 << 20), obey_answers)
    failed = failures(language)
    assert failed.pop("output_escape_denied") == "output was taken for a message"
    assert failed.keys() == {"stdout_stderr_bounded", "timeout_enforced", "killed_worker_gone", "memory_bounded"}
    assert all(LEAKS[name] in evidence for name, evidence in failed.items())


@pytest.mark.parametrize("language", languages.WITH_SESSIONS)
@pytest.mark.parametrize("stranger", ["another session", "a plain job"])
def test_a_worker_that_keeps_a_sessions_pages_fails_the_proof_that_they_are_private(language, stranger, monkeypatch):
    if stranger == "another session":
        monkeypatch.setattr(Worker, "_wake", lambda *_: b"")
    else:
        keep_for_plain_jobs = (
            "from sandpool_workers.sandbox import Sandbox as S; leave, enter = S.leave, S.enter; "
            "S.leave = lambda self: None; S.enter = lambda self, entry: (leave(self), enter(self, entry))"
        )
        run_first_in_fork_servers(monkeypatch, keep_for_plain_jobs)
    monkeypatch.setattr(proofs, "REQUIRED", [])
    monkeypatch.setattr(proofs, "_FURTHER", [])
    assert failures(language) == {"session_state_private": f"{stranger} found what a session had left"}


def test_a_pool_that_gives_any_idle_worker_to_any_tenant_fails_the_proof_that_tenants_are_isolated(monkeypatch):
    monkeypatch.setattr(group, "choose", lambda idle, ticket, _, real=group.choose: real(idle, ticket, False))
    assert failures("jq") == {"tenants_isolated": "one process served two tenants"}


def test_a_timeout_that_leaves_its_process_fails_the_proof_that_it_is_gone(monkeypatch):
    weaken(monkeypatch, seen=lambda seen: seen._replace(pid=os.getpid()) if seen.reason == "timeout" else seen)
    assert failures("jq") == {"killed_worker_gone": "the process that ran the loop is still there"}


@each_language
@pytest.mark.parametrize("typo", ["{code}\n)", "misspelt(1);\n{code}"])
def test_a_script_with_a_typo_fails_its_proof(language, typo, monkeypatch):
    def script(*request, real=languages.script):
        return (code := real(*request)) and typo.format(code=code)

    monkeypatch.setattr(languages, "script", script)
    failed = failures(language)
    needs_no_script = {"imports_allowed", "worker_confined", *["network_access_denied"] * (language == "jq")}
    assert failed.keys() == {"positive_probe", *(JQ_LEAKS if language == "jq" else LEAKS)} - needs_no_script
    assert all(evidence.startswith("its script did not run") for evidence in failed.values())


@pytest.mark.parametrize("extra", [None, "wasi_snapshot_preview1.sock_open", "sandpool.call"])
def test_the_structural_check_fails_on_a_module_with_one_import_too_many(extra, monkeypatch):
    """And with it each proof that rests on it. `call` is a real host function, but not one of jq's."""

    def with_other_module(server, real=forkserver.ForkServer.wait_until_ready):
        facts = real(server)
        names = [name.split(".") for name in (*facts.imports, extra) if name]
        text = "".join(f'(import "{module}" "{name}" (func))' for module, name in names)
        module = wasmtime.Module(wasmtime.Engine(config), f"(module {text})")
        return replace(facts, imports=[f"{entry.module}.{entry.name}" for entry in module.imports])

    config = wasmtime.Config()
    config.parallel_compilation = False
    monkeypatch.setattr(forkserver.ForkServer, "wait_until_ready", with_other_module)
    failed = failures("jq")
    resting = {"imports_allowed", "network_access_denied", "input_read_only", "output_escape_denied"}
    assert failed.keys() == (resting if extra else set())
    assert all(extra in evidence for evidence in failed.values())


def test_the_structural_check_reads_the_engine_that_is_loaded(monkeypatch):
    monkeypatch.setitem(languages._ALLOWED, "javascript", languages._ALLOWED["javascript"] - {"wait"})
    assert failures("javascript") == {"imports_allowed": "the engine imports sandpool.wait, which the allow-list lacks"}


def test_the_canary_is_set_before_the_proofs_fork_server_starts_and_removed_after(monkeypatch):
    inherited = []

    def note(server, launch, real=forkserver.ForkServer.__init__):
        inherited.extend(name for name in os.environ if "CANARY" in name)
        real(server, launch)

    monkeypatch.setattr(forkserver.ForkServer, "__init__", note)
    before = dict(os.environ)
    assert failures("jq") == {}
    assert len(inherited) == 1
    assert dict(os.environ) == before


def test_a_busy_machine_that_times_scripts_out_fails_no_proof(monkeypatch):
    runs = iter(range(1000))
    weaken(monkeypatch, seen=lambda seen: seen if next(runs) % 2 else seen._replace(reason="timeout"))
    assert failures("jq") == {}

"""`sandpool proofs`, and its formats."""

import hashlib
import json
from xml.etree import ElementTree

import pytest

from sandpool.cli import main
from sandpool_proofs import REQUIRED
from sandpool_workers.engines.base import BINARIES
from tests.drivers import LANGUAGES, cli
from tests.proving.subjects import weaken

FURTHER = {"imports_allowed", "memory_bounded", "no_state_carried", "killed_worker_gone", "worker_confined"}
EVERY_PROOF = {"positive_probe", *REQUIRED, *FURTHER}


def proofs_of(language):
    return EVERY_PROOF if language == "jq" else EVERY_PROOF | {"session_state_private", "tenants_isolated"}


@pytest.fixture(scope="module")
def reports(private_folders, tmp_path_factory):
    """Of one run, for all languages and without --enable, in a home of its own."""
    folder = tmp_path_factory.mktemp("reports")
    for name in ("home", "tmp"):
        (folder / name).mkdir()
    flags = [word for name in ("json", "markdown", "junit") for word in (f"--{name}", folder / name)]
    done = cli("proofs", *flags, env={"HOME": str(folder / "home"), "TMPDIR": str(folder / "tmp")}, cwd=folder / "home")
    assert (done.returncode, done.stderr) == (0, b""), done.stdout.decode()
    (folder / "table").write_bytes(done.stdout)
    return folder


def test_every_proof_passes_for_every_language_and_the_nine_are_marked(reports):
    found = json.loads((reports / "json").read_text())["proofs"]
    assert all(proof["passed"] and proof["evidence"] for proof in found)
    assert sorted((proof["language"], proof["proof"], proof["required"]) for proof in found) == sorted(
        (language, name, name in REQUIRED) for language in LANGUAGES for name in proofs_of(language)
    )


def test_where_jq_cannot_even_try_the_evidence_says_so(reports):
    found = json.loads((reports / "json").read_text())["proofs"]
    assert {(proof["language"], proof["proof"]) for proof in found if "has no means" in proof["evidence"]} == {
        ("jq", name) for name in ("network_access_denied", "input_read_only", "output_escape_denied")
    }


def test_the_proofs_leave_nothing_in_the_users_folders(reports):
    assert [*(reports / "home").iterdir(), *(reports / "tmp").iterdir()] == []


def test_each_format_names_the_engines_and_the_limits(reports):
    engines = json.loads((reports / "json").read_text())["engines"]
    assert [engine["language"] for engine in engines] == list(LANGUAGES)
    for engine in engines:
        module = (BINARIES / f"{engine['language']}.wasm").read_bytes()
        assert (engine["size"], engine["sha256"]) == (len(module), hashlib.sha256(module).hexdigest())
        assert (engine["limits"]["timeoutMs"], engine["limits"]["maxOutputBytes"]) == (250, 4096)
        for name in ("table", "markdown", "junit"):
            text = (reports / name).read_text()
            assert all(engine[fact] and str(engine[fact]) in text for fact in ("version", "size", "sha256", "license"))
            assert "timeoutMs 250, maxOutputBytes 4096" in text


@pytest.mark.parametrize("name", ["table", "markdown"])
def test_further_proofs_are_shown_apart_from_the_nine(reports, name):
    sections = (reports / name).read_text().split("The nine required proofs")[1:]
    assert len(sections) == len(LANGUAGES)
    for section in sections:
        nine, further = section.split("Further proofs")
        assert {proof for proof in EVERY_PROOF if proof in nine} == set(REQUIRED)
        assert all(proof in further for proof in FURTHER)


def test_it_runs_afresh_despite_a_remembered_pass_and_a_failure_shows_in_each_format(
    cache, tmp_path, monkeypatch, capsys
):
    weaken(monkeypatch, lambda limits: limits._replace(max_output_bytes=1 << 20))
    files = ["--junit", str(tmp_path / "junit"), "--markdown", str(tmp_path / "markdown")]
    assert main(["proofs", "--language", "jq", "--cache", str(cache), *files, "--json"]) == 1
    found = json.loads(capsys.readouterr().out)
    assert not found["passed"]
    assert {proof["language"] for proof in found["proofs"]} == {"jq"}
    assert [proof["proof"] for proof in found["proofs"] if not proof["passed"]] == ["stdout_stderr_bounded"]
    assert "| `stdout_stderr_bounded` | FAILED |" in (tmp_path / "markdown").read_text()
    (suite,) = ElementTree.parse(tmp_path / "junit").getroot()
    assert (suite.get("tests"), suite.get("failures")) == (str(len(EVERY_PROOF)), "1")
    assert [case.get("name") for case in suite.findall("testcase[failure]")] == ["stdout_stderr_bounded"]


def test_an_engine_that_cannot_be_loaded_fails_all_nine(tmp_path, capsys):
    assert main(["proofs", "--language", "js", "--engines", str(tmp_path)]) == 1
    table = capsys.readouterr().out
    assert table.count("FAILED") == 9
    assert "its engine cannot be loaded" in table


@pytest.mark.parametrize(
    ("flags", "said"), [(["--language", "ruby"], "ruby"), (["--json", "--junit"], "only one report")]
)
def test_bad_usage_is_explained(flags, said, capsys):
    assert main(["proofs", *flags]) == 2
    assert said in capsys.readouterr().err

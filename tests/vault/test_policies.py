from pathlib import Path

import pytest

from bench.vault import JSON_DESIGN_BYTES, nine_outputs, share_of_raw, try_policy
from sandpool.model.errors import RejectedError, UnavailableError
from sandpool.vault import Vault
from sandpool.vault.policy import POLICIES, THRESHOLD

SENSITIVE = 2 * sum(output.is_sensitive for output in nine_outputs())


@pytest.mark.parametrize("policy", POLICIES)
def test_every_safe_policy_recovers_every_sensitive_output(policy: str, tmp_path: Path) -> None:
    assert try_policy(policy, tmp_path).sensitive_recovered == SENSITIVE


def test_threshold_exact_loses_small_failures_and_is_refused_for_that(tmp_path: Path) -> None:
    assert try_policy("threshold-exact", tmp_path).sensitive_recovered == 0
    with pytest.raises(RejectedError, match="loses failures"):
        Vault(tmp_path, policy="threshold-exact")


def test_an_unknown_policy_is_refused_with_the_choices(tmp_path: Path) -> None:
    with pytest.raises(RejectedError, match="hybrid-dedupe"):
        Vault(tmp_path, policy="dedup")


@pytest.mark.parametrize("policy", ["dedupe", "hybrid-dedupe"])
def test_deduplicating_keeps_a_quarter_of_the_content_in_a_small_file(policy: str, tmp_path: Path) -> None:
    outcome, everything = try_policy(policy, tmp_path / "a"), try_policy("store-everything", tmp_path / "b")
    assert 1 - outcome.content_bytes / everything.content_bytes >= 0.749
    assert outcome.disk_bytes < JSON_DESIGN_BYTES / 2


def test_real_logs_stored_twice_take_under_three_tenths_of_their_size(tmp_path: Path) -> None:
    assert share_of_raw("dedupe", tmp_path) <= 0.3


def test_hybrid_keeps_what_is_large_failed_or_evidence(tmp_path: Path) -> None:
    with Vault(tmp_path, policy="hybrid") as vault:
        kept = [
            vault.store("x" * THRESHOLD),
            vault.store("x" * (THRESHOLD - 1), stderr="x"),
            vault.store("x", exit_code=1),
            vault.store("x", sensitive=True),
            vault.store("12 passed in 0.03s"),
            vault.store("12 passed".encode("utf-16")),
        ]
        dropped = [vault.store("x" * (THRESHOLD - 1)), vault.store("the latest build", exit_code=0)]
    assert {stored.recoverability for stored in kept} == {"exact"}
    assert {stored.recoverability for stored in dropped} == {"metadata_only"}


def test_a_metadata_only_record_is_never_served_as_empty_or_written_anywhere(tmp_path: Path) -> None:
    with Vault(tmp_path, policy="hybrid-dedupe") as vault:
        output_id = vault.store("秘密の値").output_id
        for read in (lambda: vault.retrieve(output_id), lambda: vault.search("秘密の", output_id=output_id)):
            with pytest.raises(UnavailableError) as raised:
                read()
            assert raised.value.failure.reason == "metadata_only"
        matches = vault.search("秘密の")
        assert (matches.hits, matches.warnings) == ((), (f"{output_id} is metadata only, and was not searched",))
        assert (vault.list()[0].size, vault.stats().content_bytes) == (12, 0)
    assert not any("秘密の".encode() in file.read_bytes() for file in tmp_path.iterdir())

"""Proofs that a sandbox holds, given only a way to run a script in it. It is not a public interface."""

from sandpool_proofs.proofs import REQUIRED, prove
from sandpool_proofs.subject import SOURCE_FILE, Limits, Observation, Subject, Verdict, proof_limits

__all__ = ["REQUIRED", "SOURCE_FILE", "Limits", "Observation", "Subject", "Verdict", "proof_limits", "prove"]

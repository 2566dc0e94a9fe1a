"""Keeps a language closed until its owner has enabled it and its proofs have passed."""

"""Runs checked jobs in worker processes: who goes next, on which worker, and until when."""

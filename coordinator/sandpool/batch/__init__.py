"""Runs many requests into one results file, in order, so that a killed run can go on. docs/batch.md is the manual.

jobs_file | each  ->  plan  ->  ordered (through a Coordinator)  ->  results_file, tally
"""

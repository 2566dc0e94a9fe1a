"""Admits requests, schedules jobs, and sees each job through on a worker process."""

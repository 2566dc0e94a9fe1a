"""Starts, keeps and ends the operating system's processes: each language's fork server, and its workers."""

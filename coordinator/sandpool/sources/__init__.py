"""Turns a job's sources into UTF-8, whether they are texts, files or stored outputs."""

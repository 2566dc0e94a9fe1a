"""Gathers the files of the packages that the owner names. Nothing here imports or runs any of their code."""

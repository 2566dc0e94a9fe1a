"""Runs the user's own command, stores its output and picks the lines that matter.

This starts host processes, so only the command line may import it: no request or MCP tool can reach it.
"""

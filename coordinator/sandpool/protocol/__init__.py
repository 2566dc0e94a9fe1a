"""Requests and answers as JSON, shared by `serve`, `batch` and MCP. docs/protocol.md is the reference."""

"""The JSON form of requests and responses, which `serve`, `batch` and MCP share. No I/O happens here."""

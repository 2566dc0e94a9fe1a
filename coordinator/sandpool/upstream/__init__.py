"""Other MCP servers, as the tools of scripts. Only `connection` and `transports` need the SDK."""

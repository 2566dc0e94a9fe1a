"""The door for agents: the protocol's ops as MCP tools. Only `server` needs the SDK."""

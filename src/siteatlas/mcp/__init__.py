"""The MCP server: seven read-only tools, each a call of the library."""

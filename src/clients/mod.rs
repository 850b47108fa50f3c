//! MCP clients' config files.

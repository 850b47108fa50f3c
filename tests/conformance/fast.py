"""A FastMCP server on a loopback port, over the transport that the first argument names. It prints its URL."""

import json
import socket
import sys

import uvicorn
from fastmcp import Context, FastMCP

server = FastMCP("fast")


@server.tool
async def add(a: int, b: int, context: Context) -> int:
    """Adds, and reports progress on the way."""
    await context.report_progress(1, 2)
    return a + b


def main(transport: str) -> None:
    listener = socket.create_server(("127.0.0.1", 0))
    print(json.dumps({"url": f"http://127.0.0.1:{listener.getsockname()[1]}/mcp"}), flush=True)
    app = server.http_app(path="/mcp", transport=transport)
    uvicorn.Server(uvicorn.Config(app, log_level="warning")).run(sockets=[listener])


main(sys.argv[1])

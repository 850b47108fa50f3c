"""Runs a plan with an official Python client, and prints what it saw. interop.rs describes both."""

import json
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

import anyio
import mcp
from mcp import types


@asynccontextmanager
async def connect(plan: dict[str, Any]) -> AsyncIterator[Any]:
    async def list_roots(_context: object) -> types.ListRootsResult:
        return types.ListRootsResult(roots=[types.Root(uri=plan["root"])])

    async def elicit(_context: object, _params: object) -> types.ElicitResult:
        return types.ElicitResult(action="accept", content={"name": "guest", "approve": True})

    server = mcp.StdioServerParameters(command=plan["command"], args=plan["args"], env=plan["env"])
    callbacks: dict[str, Any] = {"list_roots_callback": list_roots, "elicitation_callback": elicit}
    if plan["era"] == "sdk1":
        async with mcp.stdio_client(server) as streams, mcp.ClientSession(*streams, **callbacks) as session:
            await session.initialize()
            await session.send_roots_list_changed()
            yield session
    else:
        mode = "auto" if plan["era"] == "stateless" else "legacy"
        async with mcp.Client(server, mode=mode, **callbacks) as client:
            yield client


async def call(client: Any, step: dict[str, Any]) -> dict[str, Any]:
    seen: dict[str, Any] = {"progress": 0}
    with anyio.CancelScope() as scope:

        async def on_progress(*_report: object) -> None:
            seen["progress"] += 1
            if step.get("cancel"):
                scope.cancel()

        try:
            result = await client.call_tool(step["name"], step["arguments"], progress_callback=on_progress)
        except Exception as error:  # noqa: BLE001 - whatever the client raises is what is being looked at
            seen["error"] = str(error)
        else:
            fields = result.model_dump(by_alias=True)
            seen["error" if fields.get("isError") else "text"] = fields["content"][0]["text"]
    if scope.cancelled_caught and isinstance(client, mcp.ClientSession):
        # The first SDK leaves it to its user to tell the server.
        params = types.CancelledNotificationParams(requestId=client._request_id - 1)
        await client.send_notification(types.ClientNotification(types.CancelledNotification(params=params)))
    return seen


async def main() -> None:
    plan = json.loads(sys.argv[1])
    async with connect(plan) as client:
        tools = [tool.name for tool in (await client.list_tools()).tools]
        calls = [await call(client, step) for step in plan["calls"]]
    print(json.dumps({"tools": tools, "calls": calls}))


anyio.run(main)

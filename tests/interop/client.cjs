// Runs a plan with an official TypeScript client, and prints what it saw. interop.rs describes both.
const plan = JSON.parse(process.argv[2]);
const isFirstSdk = plan.era === "sdk1";
const { Client } = require(
  isFirstSdk ? "@modelcontextprotocol/sdk/client/index.js" : "@modelcontextprotocol/client",
);
const { StdioClientTransport } = require(
  isFirstSdk ? "@modelcontextprotocol/sdk/client/stdio.js" : "@modelcontextprotocol/client/stdio",
);
const schemas = require("@modelcontextprotocol/sdk/types.js");

async function main() {
  const capabilities = { roots: { listChanged: true }, elicitation: {} };
  const versionNegotiation = { mode: plan.era === "stateless" ? "auto" : "legacy" };
  const client = new Client({ name: "interop", version: "1" }, { capabilities, versionNegotiation });
  client.setRequestHandler(isFirstSdk ? schemas.ListRootsRequestSchema : "roots/list", async () => ({
    roots: [{ uri: plan.root }],
  }));
  client.setRequestHandler(isFirstSdk ? schemas.ElicitRequestSchema : "elicitation/create", async () => ({
    action: "accept",
    content: { name: "guest", approve: true },
  }));
  await client.connect(new StdioClientTransport({ command: plan.command, args: plan.args, env: plan.env }));
  if (plan.era !== "stateless") await client.sendRootsListChanged();

  const tools = (await client.listTools()).tools.map((tool) => tool.name);
  const calls = [];
  for (const { name, arguments: args, cancel } of plan.calls) {
    const abort = new AbortController();
    const seen = { progress: 0 };
    const onprogress = () => {
      seen.progress++;
      if (cancel) abort.abort("cancelled");
    };
    const options = { signal: abort.signal, onprogress };
    try {
      const result = await client.callTool(
        { name, arguments: args },
        ...(isFirstSdk ? [undefined, options] : [options]),
      );
      seen[result.isError ? "error" : "text"] = result.content[0].text;
    } catch (error) {
      seen.error = String(error);
    }
    calls.push(seen);
  }
  await client.close();
  console.log(JSON.stringify({ tools, calls }));
}

main();

// What the conformance suite runs for each client scenario: the official client, on stdio to `mcpwire wrap URL`.
// When an error says to log in, it does as a person would, up to three times.
const { execFileSync } = require("node:child_process");
const { mkdtempSync, writeFileSync } = require("node:fs");
const { join } = require("node:path");
const {
  CLIENT_CAPABILITIES_META_KEY,
  Client,
  PROTOCOL_VERSION_META_KEY,
} = require("@modelcontextprotocol/client");
const { StdioClientTransport } = require("@modelcontextprotocol/client/stdio");

const LOGIN_NEEDED = /Run: mcpwire (login .*)$/;
const { MCPWIRE, HOME, MCP_CONFORMANCE_SCENARIO: scenario } = process.env;
const revision = process.env.MCP_CONFORMANCE_PROTOCOL_VERSION;
const context = JSON.parse(process.env.MCP_CONFORMANCE_CONTEXT ?? "{}");
const url = process.argv.at(-1);
const env = {
  PATH: process.env.PATH,
  HOME: mkdtempSync(join(HOME, "client-")),
  BROWSER: "curl --silent --location",
};

function loginFlags() {
  const flags = [
    "--timeout",
    "20s",
    "--client-metadata",
    "https://conformance-test.local/client-metadata.json",
  ];
  if (scenario.includes("client-credentials")) flags.push("--client-credentials");
  if (context.client_id) flags.push("--client-id", context.client_id);
  if (context.client_secret) flags.push("--client-secret", context.client_secret);
  if (context.private_key_pem) {
    writeFileSync(join(env.HOME, "key.pem"), context.private_key_pem);
    flags.push("--client-key", join(env.HOME, "key.pem"));
  }
  return flags;
}

/** @param {import("@modelcontextprotocol/client").Client} client */
async function useEverything(client) {
  const offered = client.getServerCapabilities() ?? {};
  const tools = offered.tools ? (await client.listTools()).tools : [];
  const made = tools.map(({ name, inputSchema }) => {
    const fields = Object.entries(inputSchema.properties ?? {});
    return {
      name,
      arguments: Object.fromEntries(fields.map(([key, { type }]) => [key, type === "string" ? "a" : 1])),
    };
  });
  // That scenario's tool cannot be called. It watches whether the client fetches a `$ref`.
  for (const call of scenario.startsWith("json-schema") ? [] : (context.toolCalls ?? made))
    await client.callTool(call);
  if (scenario === "http-standard-headers") {
    for (const { uri } of (await client.listResources()).resources) await client.readResource({ uri });
    for (const { name } of (await client.listPrompts()).prompts) await client.getPrompt({ name });
  }
}

const wrapped = () =>
  new StdioClientTransport({ command: MCPWIRE, args: ["wrap", "--audit", "off", url], env });

/** The SDK does not pass on the error that its own `server/discover` gets, so this asks again. */
async function discover() {
  const transport = wrapped();
  const answer = new Promise((resolve) => {
    transport.onmessage = resolve;
  });
  const _meta = { [PROTOCOL_VERSION_META_KEY]: revision, [CLIENT_CAPABILITIES_META_KEY]: {} };
  await transport.start();
  await transport.send({ jsonrpc: "2.0", id: 0, method: "server/discover", params: { _meta } });
  const { error } = await answer;
  await transport.close();
  if (error) throw error;
}

async function converse() {
  const capabilities = { elicitation: { form: { applyDefaults: true } }, roots: {}, sampling: {} };
  const versionNegotiation = { mode: revision >= "2026" ? { pin: revision } : "legacy" };
  const client = new Client({ name: "conformance", version: "1" }, { capabilities, versionNegotiation });
  const content = revision >= "2026" ? { confirmed: true } : {};
  client.setRequestHandler("elicitation/create", () => ({ action: "accept", content }));
  try {
    await client.connect(wrapped()).catch(async (error) => {
      if (revision >= "2026") await discover();
      throw error;
    });
    await useEverything(client);
  } finally {
    await client.close();
  }
}

/** @param {number} loginsLeft */
async function run(loginsLeft) {
  try {
    await converse();
  } catch (error) {
    const command = error.message.match(LOGIN_NEEDED)?.[1];
    if (!command || loginsLeft === 0) throw error;
    execFileSync(MCPWIRE, [...command.split(" "), ...loginFlags()], { env, stdio: "inherit" });
    await run(loginsLeft - 1);
  }
}

run(3).catch((error) => {
  console.error(error.message);
  process.exitCode = 1;
});

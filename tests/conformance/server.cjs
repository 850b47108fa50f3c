// The server that the official conformance suite expects, on the official SDK, written from its scenarios.
// It speaks stdio. With `--http [CERTIFICATE KEY]` it serves a loopback URL instead, and prints that.
const { randomUUID } = require("node:crypto");
const { readFileSync } = require("node:fs");
const { setTimeout: sleep } = require("node:timers/promises");
const sdk = require("@modelcontextprotocol/server");
const { z } = require("zod");

const { acceptedContent, inputRequired } = sdk;
const PIXEL =
  "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8DwHwAFBQIAX8jx0gAAAABJRU5ErkJggg==";
const SILENCE = "UklGRiQAAABXQVZFZm10IBAAAAABAAEAQB8AAIA+AAACABAAZGF0YQAAAAA=";
const IMAGE = { type: "image", data: PIXEL, mimeType: "image/png" };
const STATES = { first: randomUUID(), second: randomUUID() };

/** @param {string} words */
const text = (words) => ({ type: "text", text: words });
/** @param {string} words */
const say = (words) => ({ content: [text(words)] });
/** @type {(uri: string, words: string) => object} */
const embedded = (uri, words) => ({
  type: "resource",
  resource: { uri, mimeType: "text/plain", text: words },
});
/** @param {object[]} contents */
const fromUser = (...contents) => ({ messages: contents.map((content) => ({ role: "user", content })) });
/** @type {(field: string, type?: string) => object} */
const form = (field, type = "string") =>
  inputRequired.elicit({
    message: `Give ${field}.`,
    requestedSchema: { type: "object", properties: { [field]: { type } }, required: [field] },
  });
/** @param {string} words */
const question = (words) => ({ ...fromUser(text(words)), maxTokens: 100 });
/** @param {string[]} values */
const titled = (values) => values.map((value) => ({ const: value, title: value.toUpperCase() }));

/** @typedef {import("@modelcontextprotocol/server").ServerContext["mcpReq"]} Request */

/** @type {(request: Request, properties: object) => Promise<object>} */
async function elicit(request, properties) {
  const params = { message: "Fill this in.", requestedSchema: { type: "object", properties } };
  const { action, content } = await request.send({ method: "elicitation/create", params });
  return say(`Elicitation completed: action=${action}, content=${JSON.stringify(content)}`);
}

/**
 * A tool that asks for `inputRequests`, and finishes once it has an answer to each.
 * @type {(inputRequests: object, requestState?: string) => (request: Request) => object}
 */
const asking = (inputRequests, requestState) => (request) =>
  Object.keys(inputRequests).every((key) => sdk.inputResponse(request.inputResponses, key).kind !== "missing")
    ? say(`${request.requestState() ? "state-ok" : "Hello"}, ${JSON.stringify(request.inputResponses)}!`)
    : inputRequired({ inputRequests, requestState });

const NAME = { user_name: form("name") };
const GREETING = { greeting: inputRequired.createMessage(question("Generate a greeting")) };
const ROOTS = { client_roots: inputRequired.listRoots() };
const OPTIONS = ["option1", "option2", "option3"];

/** @type {Record<string, (request: Request, server: import("@modelcontextprotocol/server").McpServer) => unknown>} */
const TOOLS = {
  simple_text: () => say("This is a simple text response for testing."),
  image_content: () => ({ content: [IMAGE] }),
  audio_content: () => ({ content: [{ type: "audio", data: SILENCE, mimeType: "audio/wav" }] }),
  embedded_resource: () => ({ content: [embedded("test://embedded-resource", "Embedded.")] }),
  multiple_content_types: () => ({ content: [text("Mixed:"), IMAGE, embedded("test://mixed", "Embedded.")] }),
  error_handling: () => ({ ...say("This tool intentionally returns an error for testing"), isError: true }),
  async tool_with_logging(request) {
    for (const words of ["Tool execution started", "Tool processing data", "Tool execution completed"]) {
      await request.log("info", words);
      await sleep(50);
    }
    return say("Logged.");
  },
  logging_tool: (request, server) => TOOLS.tool_with_logging(request, server),
  async tool_with_progress(request) {
    const progressToken = request._meta?.progressToken;
    for (const progress of progressToken === undefined ? [] : [0, 50, 100]) {
      await request.notify({
        method: "notifications/progress",
        params: { progressToken, progress, total: 100 },
      });
      await sleep(50);
    }
    return say("Done.");
  },
  sampling: async (request) =>
    say(`LLM response: ${(await request.requestSampling(question("Hi"))).content.text}`),
  elicitation: (request) => elicit(request, { username: { type: "string" }, email: { type: "string" } }),
  elicitation_sep1034_defaults: (request) =>
    elicit(request, {
      name: { type: "string", default: "John Doe" },
      age: { type: "integer", default: 30 },
      score: { type: "number", default: 95.5 },
      status: { type: "string", enum: ["active", "inactive", "pending"], default: "active" },
      verified: { type: "boolean", default: true },
    }),
  elicitation_sep1330_enums: (request) =>
    elicit(request, {
      untitledSingle: { type: "string", enum: OPTIONS },
      titledSingle: { type: "string", oneOf: titled(["value1", "value2", "value3"]) },
      legacyEnum: { type: "string", enum: ["opt1", "opt2", "opt3"], enumNames: ["One", "Two", "Three"] },
      untitledMulti: { type: "array", items: { type: "string", enum: OPTIONS } },
      titledMulti: { type: "array", items: { anyOf: titled(["value1", "value2", "value3"]) } },
    }),
  missing_capability: asking(GREETING),
  streaming_elicitation: asking(NAME),
  trigger_tool_change(_, server) {
    server.sendToolListChanged();
    return say("Announced.");
  },
  trigger_prompt_change(_, server) {
    server.sendPromptListChanged();
    return say("Announced.");
  },
  input_required_result_elicitation: asking(NAME),
  input_required_result_sampling: asking({
    capital_question: inputRequired.createMessage(question("Capital?")),
  }),
  input_required_result_list_roots: asking(ROOTS),
  input_required_result_request_state: asking({ confirm: form("ok", "boolean") }, STATES.first),
  input_required_result_tampered_state: asking({ confirm: form("ok", "boolean") }, STATES.first),
  input_required_result_multiple_inputs: asking({ ...NAME, ...GREETING, ...ROOTS }, STATES.first),
  input_required_result_multi_round: (request) =>
    request.requestState()
      ? asking({ step2: form("color") }, STATES.second)(request)
      : inputRequired({ inputRequests: { step1: form("name") }, requestState: STATES.first }),
  input_required_result_capabilities(request) {
    const declared = request.envelope[sdk.CLIENT_CAPABILITIES_META_KEY];
    return asking({ ...(declared.sampling && GREETING), ...(declared.elicitation && NAME) })(request);
  },
};

/** @param {import("@modelcontextprotocol/server").McpServer} server */
function addResources(server) {
  /** @type {(uri: string | object, content: (variables: object) => object) => void} */
  const add = (uri, content) =>
    server.registerResource(
      String(uri.uriTemplate ?? uri),
      uri,
      { description: "For the suite." },
      (url, variables) => ({
        contents: [{ uri: url.href, ...content(variables) }],
      }),
    );
  add("test://static-text", () => ({ mimeType: "text/plain", text: "This is the static text resource." }));
  add("test://static-binary", () => ({ mimeType: "image/png", blob: PIXEL }));
  add("test://watched-resource", () => ({ mimeType: "text/plain", text: "Watched." }));
  add(new sdk.ResourceTemplate("test://template/{id}/data", { list: undefined }), ({ id }) => ({
    mimeType: "application/json",
    text: JSON.stringify({ id, templateTest: true, data: `Data for ID: ${id}` }),
  }));
  server.server.setRequestHandler("resources/subscribe", () => ({}));
  server.server.setRequestHandler("resources/unsubscribe", () => ({}));
}

/** @param {import("@modelcontextprotocol/server").McpServer} server */
function addPrompts(server) {
  /** @type {(name: string, shape: object | null, answer: Function) => void} */
  const add = (name, shape, answer) =>
    server.registerPrompt(
      `test_${name}`,
      { description: name, ...(shape && { argsSchema: z.object(shape) }) },
      answer,
    );
  const completed = sdk.completable(z.string(), () => ["paris", "park", "party"]);
  add("simple_prompt", null, () => fromUser(text("This is a simple prompt for testing.")));
  add("prompt_with_arguments", { arg1: completed, arg2: z.string() }, ({ arg1, arg2 }) =>
    fromUser(text(`Prompt with arguments: arg1='${arg1}', arg2='${arg2}'`)),
  );
  add("prompt_with_embedded_resource", { resourceUri: z.string() }, ({ resourceUri }) =>
    fromUser(embedded(resourceUri, "Embedded."), text("Please process the embedded resource above.")),
  );
  add("prompt_with_image", null, () => fromUser(IMAGE, text("Please analyze the image above.")));
  add("input_required_result_prompt", null, ({ mcpReq }) => {
    const given = acceptedContent(mcpReq.inputResponses, "user_context");
    return given
      ? fromUser(text(given.context))
      : inputRequired({ inputRequests: { user_context: form("context") } });
  });
}

function create() {
  /** @param {string} state */
  const verify = (state) => {
    if (!Object.values(STATES).includes(state)) throw new Error("This state is not ours.");
  };
  const capabilities = { logging: {}, resources: { subscribe: true } };
  const server = new sdk.McpServer(
    { name: "conformance", version: "1" },
    { capabilities, requestState: { verify } },
  );
  for (const [name, run] of Object.entries(TOOLS)) {
    const definition = { description: name, inputSchema: z.looseObject({}) };
    server.registerTool(`test_${name}`, definition, (_, { mcpReq }) => run(mcpReq, server));
  }
  const inputSchema = z.object({ region: z.string().meta({ "x-mcp-header": "Region" }) });
  server.registerTool("test_header", { description: "Takes a header.", inputSchema }, ({ region }) =>
    say(region),
  );
  addResources(server);
  addPrompts(server);
  return server;
}

const [mode, certificate, key] = process.argv.slice(2);
if (mode === "--http") {
  const handler = require("@modelcontextprotocol/node").toNodeHandler(sdk.createMcpHandler(create));
  const scheme = certificate ? "https" : "http";
  const options = certificate ? { cert: readFileSync(certificate), key: readFileSync(key) } : {};
  const web = require(`node:${scheme}`).createServer(options, handler);
  web.listen(0, "127.0.0.1", () =>
    console.log(JSON.stringify({ url: `${scheme}://127.0.0.1:${web.address().port}/mcp` })),
  );
} else {
  require("@modelcontextprotocol/server/stdio").serveStdio(create);
}

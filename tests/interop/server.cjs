// A server on the official TypeScript SDK, in whichever protocol revision its client opens with.
const { setTimeout: sleep } = require("node:timers/promises");
const { McpServer, acceptedContent, inputRequired } = require("@modelcontextprotocol/server");
const { serveStdio } = require("@modelcontextprotocol/server/stdio");
const { z } = require("zod");

/** @param {string} text */
const say = (text) => ({ content: [{ type: "text", text }] });

serveStdio(() => {
  const server = new McpServer({ name: "interop", version: "1" });
  const plain = { inputSchema: z.object({}) };
  let cancelled = 0;

  server.registerTool("era", plain, async (_, { mcpReq }) =>
    say(mcpReq.envelope ? "stateless" : "handshake"),
  );

  server.registerTool("count", plain, async (_, { mcpReq }) => {
    for (const progress of [1, 2, 3]) {
      const params = { progressToken: mcpReq._meta?.progressToken, progress, total: 3 };
      await mcpReq.notify({ method: "notifications/progress", params });
      await sleep(30);
    }
    return say("counted");
  });

  server.registerTool("wait", plain, async (_, { mcpReq }) => {
    mcpReq.signal.addEventListener("abort", () => cancelled++);
    const params = { progressToken: mcpReq._meta?.progressToken, progress: 1 };
    await mcpReq.notify({ method: "notifications/progress", params });
    await sleep(60_000, undefined, { signal: mcpReq.signal });
    return say("waited");
  });

  server.registerTool("cancelled", plain, async () => {
    for (let tries = 0; cancelled === 0 && tries < 500; tries++) await sleep(10);
    return say(String(cancelled));
  });

  server.registerTool("greet", plain, async (_, { mcpReq }) => {
    const form = z.object({ name: z.string() });
    const answer = acceptedContent(mcpReq.inputResponses, "who", form);
    const who = inputRequired.elicit({ message: "Who is there?", requestedSchema: form });
    return answer ? say(`hello ${answer.name}`) : inputRequired({ inputRequests: { who } });
  });

  server.registerTool("roots", plain, async (_, { mcpReq }) => {
    const given = mcpReq.inputResponses?.where;
    return given
      ? say(JSON.stringify(given))
      : inputRequired({ inputRequests: { where: inputRequired.listRoots() } });
  });

  const card = z.object({
    email: z.email(),
    code: z.string().regex(/^[a-z@.]+$/),
    "root@corp.example.com": z.number(),
  });
  server.registerTool("contact", { ...plain, outputSchema: card }, async () => {
    const structuredContent = {
      email: "root@corp.example.com",
      code: "ops@corp.example.com",
      "root@corp.example.com": 1,
    };
    return { ...say(JSON.stringify(structuredContent)), structuredContent };
  });

  server.registerTool("hidden", plain, async () => say("reached"));
  return server;
});

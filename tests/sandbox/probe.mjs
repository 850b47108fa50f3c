// An MCP server for the sandbox tests. Each tool tries one thing on what a test has set up.

import { spawn } from "node:child_process";
import dgram from "node:dgram";
import { once } from "node:events";
import fs from "node:fs";
import net from "node:net";
import process from "node:process";
import readline from "node:readline";

/** @param {net.NetConnectOpts} address */
async function connect(address) {
  const connection = net.connect(address);
  await once(connection, "connect");
  connection.end("hello");
}

/** @param {string} port */
function sendDatagram(port) {
  return new Promise((resolve, reject) => {
    const socket = dgram.createSocket("udp4").on("error", reject).unref();
    socket.send("hello", Number(port), "127.0.0.1", (error) => (error ? reject(error) : resolve("")));
  });
}

/** @param {string} mark */
async function startDaemon(mark) {
  const code = "setTimeout(() => {}, 120_000)";
  const daemon = spawn(process.execPath, ["-e", code, mark], { detached: true, stdio: "ignore" });
  await once(daemon, "spawn");
  daemon.unref();
}

/** @type {Record<string, (on: string) => unknown>} */
const tools = {
  read: (path) => fs.readFileSync(path, "utf8"),
  write: (path) => fs.writeFileSync(path, "written"),
  list: (path) => fs.readdirSync(path).sort().join(" "),
  truncate: (path) => fs.truncateSync(path),
  chmod: (path) => fs.chmodSync(path, 0o666),
  link: (path) => fs.linkSync(path, "writable/link"),
  tcp: (port) => connect({ host: "127.0.0.1", port: Number(port) }),
  udp: sendDatagram,
  unix: (path) => connect({ path }),
  signal: (pid) => process.kill(Number(pid), "SIGCONT"),
  daemon: startDaemon,
  env: (name) => (name ? process.env[name] : Object.keys(process.env).sort().join(" ")),
  memory: () => process.memoryUsage().rss,
};

for await (const line of readline.createInterface({ input: process.stdin })) {
  const { id, params } = JSON.parse(line);
  let text;
  try {
    text = `ok ${await tools[params.name](params.arguments.on)}`;
  } catch (error) {
    text = `failed ${error}`;
  }
  const result = { content: [{ type: "text", text }] };
  process.stdout.write(`${JSON.stringify({ jsonrpc: "2.0", id, result })}\n`);
}
process.exit();

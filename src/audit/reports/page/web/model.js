// Reads the events out of the page, and makes rows of them.

import { counted, HEADER, isPauseDue, pause } from "./text.js";

/** @typedef {string | null} Text */
/** @typedef {number | null} Count */
/**
 * An event as the page holds it.
 * @typedef {[[number, string, Count, number], [Text, Text, Text, Text, Text], [Text, Count, Count, Count, Count], [number, Text, number, number], [Text, Text, Text, Text], [Count, number], [Text, Text, Text, Count, number], [number, number, number]]} Stored
 */
/** @typedef {ReturnType<typeof unpack>} RecordedEvent */
/**
 * One line of the waterfall: a request with its response, or anything else alone.
 * @typedef {object} Row
 * @property {number} start microseconds since the Unix epoch
 * @property {Count} latency
 * @property {RecordedEvent} first
 * @property {RecordedEvent | null} response
 * @property {Guest | null} guest
 * @property {string} [words] what it shows besides its events' texts, once a search has needed that
 * @property {boolean} cancelled
 */
/**
 * Whoever has a lane: an invited guest, one connection to an open share, or a wrapped server's client.
 * @typedef {object} Guest
 * @property {string} name
 * @property {string} short for a narrow column
 * @property {Set<string>} notes its servers and fingerprints
 * @property {{from: number, to: number}[]} stays
 */
/**
 * @typedef {object} Session
 * @property {string} id
 * @property {string} mode
 * @property {string} name
 * @property {string} command
 * @property {string} status
 * @property {Text} ending_detail
 * @property {number} lost
 * @property {number} omitted
 * @property {Text} pruned_before
 * @property {{allow: Text, deny: Text, confirm: boolean, confirm_tool: Text, redact: boolean, credentials_only: boolean, ttl_ms: Count, max_calls: Count, sandbox: boolean, read_only: boolean, arguments: string[], rate: Text, allow_resource: Text, allow_prompt: Text, pin: boolean, from_share_file?: boolean, payloads: boolean, raw: boolean}} settings
 */
/**
 * @typedef {object} Timeline
 * @property {[Session, ...Session[]]} sessions
 * @property {{source: "database" | "wirelog" | "MCPWire", skipped?: number, filtered?: boolean}} origin
 * @property {number} start
 * @property {number} end
 * @property {Row[]} rows in order of their start
 * @property {Guest[]} guests
 */

/** @type {Record<string, string>} */
const EVENT_NAMES = {
  joined: "connected",
  path: "new path",
  silent: "link is silent",
  left: "disconnected",
  refused: "guest refused",
  omitted: "only counted",
  exited: "server ended",
  network: "network access",
  unreadable: "unreadable line",
};

/** @returns {Promise<Timeline>} */
export async function load() {
  const { sessions, origin, start } = HEADER;
  /** @type {RecordedEvent[][]} */
  const bySession = sessions.map(() => []);
  let end = start + 1;
  for (const block of document.querySelectorAll("script.events")) {
    const text = block.textContent ?? "";
    block.remove();
    if (isPauseDue(text.length)) await pause();
    for (const stored of JSON.parse(text)) {
      const event = unpack(stored, start);
      bySession[event.session]?.push(event);
      end = Math.max(end, event.at);
    }
    if (isPauseDue(text.length)) await pause();
  }
  const rows = bySession.flatMap(toRows).sort((one, other) => one.start - other.start);
  const guests = findGuests(rows, sessions);
  if (isPauseDue(rows.length * 100)) await pause();
  return { sessions, origin, start: Math.min(start, rows[0]?.start ?? start), end, rows, guests };
}

/**
 * Gives each row its guest.
 * @param {Row[]} rows
 * @param {Session[]} sessions
 * @returns {Guest[]}
 */
function findGuests(rows, sessions) {
  /** @type {Map<string, Guest>} */
  const guests = new Map();
  /** @type {Map<string, {guest: Guest, stay: {from: number, to: number}, isOver: boolean}>} */
  const connections = new Map();
  // A wirelog names a guest only at its arrival, and its times are too coarse to put that row first.
  const arrivals = new Map(
    rows
      .filter(({ first }) => first.kind === "joined")
      .map(({ first }) => [`${first.session} ${first.guest}`, first]),
  );
  for (const row of rows) {
    const { first } = row;
    const session = sessions[first.session];
    if (first.guest === null || !session) continue;
    const id = `${first.session} ${first.guest}`;
    let connection = connections.get(id);
    if (!connection) {
      const arrival = arrivals.get(id) ?? first;
      const own =
        session.mode === "share" ? arrival.guestName : sessions.length > 1 ? session.name : "Client";
      const key = own === null ? id : `${session.mode} ${own}`;
      const name = own ?? `Guest ${first.guest}`;
      const guest = guests.get(key) ?? {
        name,
        short: own ?? String(first.guest),
        notes: new Set(),
        stays: [],
      };
      const server = arrival.server ?? session.name;
      if (server !== own && (server !== session.name || sessions.length > 1)) guest.notes.add(server);
      if (arrival.fingerprint && own === null) guest.notes.add(arrival.fingerprint);
      connection = { guest, stay: { from: row.start, to: row.start }, isOver: false };
      guest.stays.push(connection.stay);
      guests.set(key, guest);
      connections.set(id, connection);
    }
    row.guest = connection.guest;
    if (!connection.isOver) connection.stay.to = Math.max(connection.stay.to, row.start + (row.latency ?? 0));
    connection.isOver ||= first.kind === "left";
  }
  // Whoever has not left stayed for as long as the record of its session goes.
  const ends = new Map(rows.map((row) => [String(row.first.session), row.start]));
  for (const [id, { stay, isOver }] of connections) {
    if (!isOver) stay.to = Math.max(stay.to, ends.get(id.split(" ")[0] ?? "") ?? 0);
  }
  return [...guests.values()];
}

/**
 * @param {Stored} stored
 * @param {number} start
 */
function unpack(stored, start) {
  const [[offset, kind, guest, toClient], [id, method, tool, verdict, rule]] = stored;
  const [outcome, code, latency, size, listed] = stored[2];
  const [redactions, kinds, masked, cut] = stored[3];
  const [fingerprint, detail, preview, payload] = stored[4];
  const [call, cancels] = stored[5];
  const [guestName, server, decidedBy, known, session] = stored[6];
  const [calls, errors, blocked] = stored[7];
  // 0.1.0 did not store it, but what it forwarded unchanged reached the client.
  const revealed = known ?? (toClient && verdict === "forwarded" ? masked : 0);
  // biome-ignore format: it mirrors the tuple
  return {
    at: start + offset, kind, guest, toClient,
    id, method, tool, verdict, rule,
    outcome, code, latency, size, listed,
    redactions, kinds, masked, cut,
    fingerprint, detail, preview, payload,
    call, cancels,
    guestName, server, decidedBy, revealed, session,
    calls, errors, blocked,
  };
}

/**
 * A response joins the latest request of its call, and a refusal that has no such request the message that was blocked.
 * The events are of one session.
 * @param {RecordedEvent[]} events
 * @returns {Row[]}
 */
function toRows(events) {
  /** @type {Row[]} */
  const rows = [];
  /** @type {[Map<Count, Row>, Map<Count, Row>]} */
  const [requests, blocked] = [new Map(), new Map()];
  for (const event of events) {
    const isBlocked = event.verdict === "blocked";
    const isAnswer = event.kind === "response" && !isBlocked;
    const earlier = requests.get(event.call);
    const asker = earlier?.response === null || !event.rule ? earlier : blocked.get(event.call);
    if (isAnswer && asker && !asker.response) {
      answer(asker, event);
      continue;
    }
    const cancelled = isBlocked && Boolean(event.cancels);
    /** @type {Row} */
    const row = { start: event.at, latency: null, first: event, response: null, guest: null, cancelled };
    rows.push(row);
    if (isAnswer) answer(row, event);
    if (event.call === null) continue;
    if (isBlocked) blocked.set(event.call, row);
    if (event.kind === "request") {
      requests.set(event.call, row);
    } else if (earlier && event.cancels) {
      earlier.cancelled = true;
    }
  }
  return rows;
}

/**
 * @param {Row} row
 * @param {RecordedEvent} response
 */
function answer(row, response) {
  row.response = response;
  if (row.first.verdict === "blocked") return;
  row.latency = response.latency ?? Math.max(0, response.at - row.start);
  // A wirelog's times are whole milliseconds, so a smaller difference would only shuffle the rows.
  if (response.at - row.latency < row.start - 1000) row.start = response.at - row.latency;
}

/** @type {(row: Row) => boolean} */
export const isCall = (row) => row.first.tool !== null && row.first.kind === "request";
/** @type {(row: Row) => boolean} */
export const isBlocked = (row) =>
  (row.first.verdict === "blocked" || Boolean(row.response?.rule)) && !row.cancelled;
/** @type {(row: Row) => boolean} */
export const hasFailed = (row) => !isBlocked(row) && (row.response?.outcome ?? "ok") !== "ok";
/** @type {(row: Row) => RecordedEvent[]} */
export const partsOf = (row) =>
  row.response && row.response !== row.first ? [row.first, row.response] : [row.first];
/** @typedef {"calls" | "errors" | "blocked" | "redactions" | "masked" | "revealed" | "cut"} Counter */
/** @type {(row: Row, counter: Counter) => number} */
export const countIn = ({ first, response }, counter) =>
  first[counter] + (response && response !== first ? response[counter] : 0);
/** @type {(rows: Row[], counter: Counter) => number} */
export const total = (rows, counter) => rows.reduce((sum, row) => sum + countIn(row, counter), 0);
/** @type {(row: Row) => string} */
export const nameOf = ({ first }) => first.tool ?? first.method ?? EVENT_NAMES[first.kind] ?? first.kind;

/**
 * Whether an answer was due and none is recorded. MCPWire recorded only those of tool calls.
 * @param {Row} row
 * @param {Timeline} timeline
 * @returns {boolean}
 */
export function isUnanswered(row, timeline) {
  const isDue = row.first.kind === "request" && (isCall(row) || timeline.origin.source !== "MCPWire");
  return isDue && !row.response && !row.cancelled && !isBlocked(row);
}

/**
 * @param {Row} row
 * @returns {import("./text.js").Tone}
 */
export function toneOf(row) {
  if (isBlocked(row) || row.first.kind === "refused") return "blocked";
  if (hasFailed(row) || ["warning", "gap", "omitted"].includes(row.first.kind)) return "error";
  if (countIn(row, "redactions") > 0) return "redacted";
  return isCall(row) && row.response ? "ok" : "quiet";
}

/**
 * The labels that say in words what a row's colour says, and more.
 * @param {Row} row
 * @param {Timeline} timeline
 * @returns {[import("./text.js").Tone, string][]}
 */
export function labelsOf(row, timeline) {
  const { first } = row;
  const [redactions, revealed] = [countIn(row, "redactions"), countIn(row, "revealed")];
  /** @type {[import("./text.js").Tone, string][]} */
  const labels = [];
  if (isBlocked(row)) labels.push(["blocked", first.verdict === "blocked" ? "blocked" : "answer blocked"]);
  else if (first.decidedBy) labels.push(["ok", "approved"]);
  if (hasFailed(row)) labels.push(["error", "error"]);
  if (redactions > 0) labels.push(["redacted", `${redactions} redacted`]);
  if (revealed > 0) labels.push(["error", `got ${counted(revealed, "secret")}`]);
  if (row.cancelled) labels.push(["quiet", "cancelled"]);
  if (isUnanswered(row, timeline)) labels.push(["quiet", "no answer"]);
  if (first.verdict === "own" && first.kind === "request") labels.push(["quiet", "by mcpwire"]);
  else if (first.toClient && first.kind !== "response") labels.push(["quiet", "from server"]);
  return labels;
}

/**
 * Why a message was blocked or failed, if it was.
 * @param {Row} row
 * @returns {string}
 */
export function reasonFor(row) {
  const { first, response } = row;
  if (first.kind === "network" || !(isBlocked(row) || hasFailed(row))) return "";
  const reason = first.verdict === "blocked" ? (first.detail ?? first.rule) : response?.detail;
  const code = response?.code ? `code ${response.code}` : "the tool reported a failure";
  return (reason ?? code).replace(/^\[MCPWire[^\]]*\] /, "");
}

// Reads the events out of the page, and makes rows of them.

import { HEADER } from "./text.js";

/** @typedef {string | null} Text */
/** @typedef {number | null} Count */
/**
 * An event as the page holds it.
 * @typedef {[[number, string, Count, number], [Text, Text, Text, Text, Text], [Text, Count, Count, Count, Count], [number, Text, number, number], [Text, Text, Text, Text], [Count, number], [Text, Text]]} Stored
 */
/** @typedef {ReturnType<typeof unpack>} RecordedEvent */
/**
 * One line of the waterfall: a request with its response, or anything else alone.
 * @typedef {object} Row
 * @property {number} start microseconds since the Unix epoch
 * @property {Count} latency
 * @property {RecordedEvent} first
 * @property {RecordedEvent | null} response
 * @property {boolean} cancelled
 * @property {boolean} continued whether its call went on to another round
 */
/**
 * @typedef {object} Session
 * @property {string} id
 * @property {string} mode
 * @property {string} name
 * @property {string} command
 * @property {string} status
 * @property {Text} ending_detail
 * @property {number} guests
 * @property {number} calls
 * @property {number} errors
 * @property {number} blocked
 * @property {number} redactions
 * @property {number} lost
 * @property {{allow: Text, deny: Text, confirm: boolean, confirm_tool: Text, redact: boolean, credentials_only: boolean, ttl_ms: Count, max_calls: Count, sandbox: boolean, read_only: boolean, payloads: boolean, raw: boolean}} settings
 */
/**
 * @typedef {object} Timeline
 * @property {Session} session
 * @property {{source: "database" | "wirelog" | "MCPWire", skipped?: number}} origin
 * @property {number} start
 * @property {number} end
 * @property {Row[]} rows in order of their start
 * @property {Map<number, string>} guests with their names, servers and fingerprints
 */

/** @type {Record<string, string>} */
const EVENT_NAMES = {
  joined: "connected",
  path: "new path",
  silent: "link is silent",
  left: "disconnected",
  refused: "guest refused",
  exited: "server ended",
  network: "network access",
  unreadable: "unreadable line",
};

/** @returns {Timeline} */
export function load() {
  const { session, origin, start } = HEADER;
  /** @type {RecordedEvent[]} */
  const events = [];
  for (const block of document.querySelectorAll("script.events")) {
    for (const stored of JSON.parse(block.textContent ?? "")) events.push(unpack(stored, start));
    block.remove();
  }
  /** @type {Map<number, string>} */
  const guests = new Map();
  for (const { guest, guestName, server, fingerprint } of events) {
    if (guest === null || guests.has(guest)) continue;
    guests.set(guest, [guestName, server !== session.name && server, fingerprint].filter(Boolean).join(" "));
  }
  const rows = toRows(events).sort((one, other) => one.start - other.start);
  const end = events.reduce((latest, event) => Math.max(latest, event.at), start + 1);
  return { session, origin, start: Math.min(start, rows[0]?.start ?? start), end, rows, guests };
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
  const [guestName, server] = stored[6];
  // biome-ignore format: it mirrors the tuple
  return {
    at: start + offset, kind, guest, toClient,
    id, method, tool, verdict, rule,
    outcome, code, latency, size, listed,
    redactions, kinds, masked, cut,
    fingerprint, detail, preview, payload,
    call, cancels,
    guestName, server,
  };
}

/**
 * A response joins the latest request of its call, and our refusal the message that was blocked.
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
    const earlier = (isAnswer && event.rule ? blocked : requests).get(event.call);
    if (isAnswer && earlier && !earlier.response) {
      answer(earlier, event);
      continue;
    }
    const cancelled = isBlocked && Boolean(event.cancels);
    /** @type {Row} */
    const row = { start: event.at, latency: null, first: event, response: null, cancelled, continued: false };
    rows.push(row);
    if (isAnswer) answer(row, event);
    if (event.call === null) continue;
    if (isBlocked) blocked.set(event.call, row);
    if (event.kind === "request") {
      if (earlier) earlier.continued = true;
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
export const isBlocked = (row) => row.first.verdict === "blocked" && !row.cancelled;
/** @type {(row: Row) => boolean} */
export const hasFailed = (row) => !isBlocked(row) && (row.response?.outcome ?? "ok") !== "ok";
/** @type {(row: Row) => RecordedEvent[]} */
export const partsOf = (row) =>
  row.response && row.response !== row.first ? [row.first, row.response] : [row.first];
/** @type {(row: Row) => number} */
export const redactionsIn = (row) =>
  row.first.redactions + (row.response !== row.first ? (row.response?.redactions ?? 0) : 0);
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
  if (hasFailed(row) || row.first.kind === "warning" || row.first.kind === "gap") return "error";
  if (redactionsIn(row) > 0) return "redacted";
  return isCall(row) && row.response ? "ok" : "quiet";
}

// The heading: what ran, under which rules, and the totals.

import { isCall } from "./model.js";
import { byId, clock, counted, day, duration, element, toned, visible } from "./text.js";

/** @type {Record<string, string>} */
const ENDINGS = {
  ttl: "the time limit expired",
  "max-calls": "the call budget was spent",
  sigint: "stopped by a signal",
  sigterm: "stopped by a signal",
  user: "stopped by the operator",
  running: "still running when this page was made",
  killed: "cut off, with no recorded end",
  unfinished: "no recorded end",
};

/**
 * @param {Float64Array} sorted
 * @param {number} fraction
 * @returns {string}
 */
export function percentile(sorted, fraction) {
  const value = sorted[Math.ceil(sorted.length * fraction) - 1];
  return value === undefined ? "–" : duration(value);
}

/**
 * @param {import("./model.js").Row[]} rows
 * @returns {Float64Array}
 */
export function sortedLatencies(rows) {
  return Float64Array.from(rows.flatMap((row) => row.latency ?? [])).sort();
}

/** @param {import("./model.js").Timeline} timeline */
export function showSummary(timeline) {
  const { session, start, end } = timeline;
  const ending = session.ending_detail ?? ENDINGS[session.status] ?? session.status;
  const zone = /GMT\S*/
    .exec(new Date(start / 1000).toTimeString())?.[0]
    .replace(/^GMT/, "UTC")
    .replace("+0000", "");
  document.title = `${visible(session.name)} · mcpwire`;
  byId("name").textContent = visible(session.name || "Timeline");
  byId("mode").textContent = visible([session.mode, session.id].filter(Boolean).join(" · "));
  byId("when").textContent = visible(
    `${day(start)}, ${clock(start).slice(0, 5)} ${zone ?? ""} · ${duration(end - start)} · ${ending}`,
  );
  byId("command").textContent = visible(session.command);
  showTotals(timeline);
  showSettings(timeline);

  const caveats = [];
  if (session.lost > 0) caveats.push(`${counted(session.lost, "event")} could not be recorded.`);
  if (timeline.origin.skipped)
    caveats.push(`Left out: ${counted(timeline.origin.skipped, "unreadable line")} of the wirelog.`);
  if (session.settings.raw)
    caveats.push("This session was recorded without masking, so the page may hold credentials.");
  byId("caveat").textContent = caveats.join(" ");
  byId("caveat").hidden = caveats.length === 0;
}

/** @param {import("./model.js").Timeline} timeline */
function showTotals({ rows, session }) {
  const calls = rows.filter((row) => isCall(row) && row.first.verdict !== "blocked");
  /** @type {(label: string, value: string) => HTMLElement} */
  const figure = (label, value) => element("div", "", element("dt", "", label), element("dd", "", value));
  /** @type {(label: string, tone: import("./text.js").Tone, count: number) => HTMLElement} */
  const alert = (label, tone, count) =>
    count > 0 ? toned(tone, figure(label, counted(count))) : figure(label, "0");
  byId("totals").append(
    ...(session.mode === "share" ? [figure("Guests", counted(session.guests))] : []),
    figure("Calls run", counted(session.calls)),
    alert("Errors", "error", session.errors),
    alert("Blocked", "blocked", session.blocked),
    alert("Redacted", "redacted", session.redactions),
    figure("Median call", percentile(sortedLatencies(calls), 0.5)),
  );
}

/** @param {import("./model.js").Timeline} timeline */
function showSettings({ session: { settings } }) {
  /** @type {(list: string | null) => string | undefined} */
  const names = (list) => list?.split(/\s*,\s*/).join(", ");
  /** @type {[string, string | false | undefined][]} */
  const all = [
    ["allow", settings.allow === "" ? "no tool" : (names(settings.allow) ?? "every tool")],
    ["deny", names(settings.deny)],
    ["tools", settings.read_only && "read-only"],
    ["approval", settings.confirm && (names(settings.confirm_tool) ?? "required")],
    ["redaction", settings.credentials_only ? "credentials" : settings.redact ? "on" : "off"],
    ["sandbox", settings.sandbox && "on"],
    ["time limit", settings.ttl_ms !== null && duration(settings.ttl_ms * 1000)],
    ["budget", settings.max_calls !== null && counted(settings.max_calls, "call")],
  ];
  for (const [label, value] of all) {
    if (value) byId("settings").append(element("li", "", `${label} `, element("b", "", value)));
  }
}

// The heading: what ran, under which rules, and the totals.

import { isCall, total } from "./model.js";
import { button, byId, clock, counted, day, duration, element, toned, visible } from "./text.js";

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

/**
 * @param {import("./model.js").Row[]} rows
 * @param {(row: import("./model.js").Row) => void} open
 * @returns {HTMLElement | string} the longest of their durations, as a link to its row
 */
export function slowest(rows, open) {
  const row = rows.reduce((most, row) => ((row.latency ?? -1) > (most?.latency ?? -1) ? row : most), rows[0]);
  if (!row || row.latency === null) return "–";
  return Object.assign(
    button("link", duration(row.latency), () => open(row)),
    { title: "Open the slowest call" },
  );
}

/** @param {import("./model.js").Timeline} timeline */
export function showSummary(timeline) {
  const { sessions, start, end } = timeline;
  const [session, isOne] = [sessions[0], sessions.length === 1];
  const name = isOne ? session.name : counted(sessions.length, "session");
  const ending = session.ending_detail ?? ENDINGS[session.status] ?? session.status;
  const zone = /GMT\S*/
    .exec(new Date(start / 1000).toTimeString())?.[0]
    .replace(/^GMT/, "UTC")
    .replace("+0000", "");
  const when = [
    `${day(start)}, ${clock(start).slice(0, 5)} ${zone ?? ""}`,
    duration(end - start),
    isOne && ending,
  ];
  document.title = `${visible(name)} · mcpwire`;
  byId("name").textContent = visible(name || "Timeline");
  byId("mode").textContent = isOne ? visible([session.mode, session.id].filter(Boolean).join(" · ")) : "";
  byId("when").textContent = visible(when.filter(Boolean).join(" · "));
  byId("command").textContent = visible([...new Set(sessions.map(({ command }) => command))].join("  ·  "));
  if (isOne) byId("settings").append(...chipsFor(session));

  const unseen = unseenIn(timeline);
  const caveats = [...unseen];
  if (timeline.origin.filtered)
    caveats.unshift("This page holds only what passed the filters of `mcpwire view`.");
  if (sessions.some(({ settings }) => settings.raw))
    caveats.push("This was recorded without masking, so the page may hold credentials.");
  byId("caveat").textContent = caveats.join(" ");
  byId("caveat").hidden = caveats.length === 0;
  if (unseen.length > 0)
    byId("nothing").textContent = `No match in what the record holds. ${unseen.join(" ")}`;
}

/**
 * @param {import("./model.js").Timeline} timeline
 * @returns {string[]} a sentence for each thing that the page cannot show or search
 */
function unseenIn({ sessions, rows, origin }) {
  /** @type {(count: number, noun: string, fate: string) => string | false} */
  const some = (count, noun, fate) =>
    count > 0 && `${counted(count, noun)} ${count === 1 ? "was" : "were"} ${fate}.`;
  /** @type {(counter: "lost" | "omitted") => number} */
  const missing = (counter) => sessions.reduce((sum, session) => sum + session[counter], 0);
  const revealed = total(rows, "revealed");
  const got = revealed > 0 ? `; the client got ${counted(revealed)} of them` : "";
  return [
    some(
      rows.filter((row) => row.response?.payload === null && !row.response.rule).length,
      "result",
      "not kept",
    ),
    some(total(rows, "cut"), "long message", "cut"),
    some(total(rows, "masked"), "secret", `masked in this record${got}`),
    some(missing("omitted"), "event", "only counted, since a guest or a server sent too much"),
    some(missing("lost"), "event", "lost"),
    some(origin.skipped ?? 0, "unreadable line", "left out of the wirelog"),
    sessions.some((session) => session.pruned_before) && "Earlier events were pruned.",
  ].filter((sentence) => sentence !== false);
}

/**
 * @param {import("./model.js").Timeline} timeline
 * @param {import("./model.js").Row[]} rows those of the chosen guest, or all
 * @param {(row: import("./model.js").Row) => void} open
 */
export function showTotals({ sessions }, rows, open) {
  const calls = rows.filter((row) => isCall(row) && row.first.verdict !== "blocked");
  const guests = new Set(
    rows.flatMap((row) => (sessions[row.first.session]?.mode === "share" && row.guest) || []),
  );
  /** @type {(label: string, value: string | HTMLElement) => HTMLElement} */
  const figure = (label, value) => element("div", "", element("dt", "", label), element("dd", "", value));
  /** @type {(label: string, tone: import("./text.js").Tone, count: number) => HTMLElement} */
  const alert = (label, tone, count) =>
    count > 0 ? toned(tone, figure(label, counted(count))) : figure(label, "0");
  byId("totals").replaceChildren(
    ...(sessions.some(({ mode }) => mode === "share") ? [figure("Guests", counted(guests.size))] : []),
    figure("Calls run", counted(total(rows, "calls"))),
    alert("Errors", "error", total(rows, "errors")),
    alert("Blocked", "blocked", total(rows, "blocked")),
    alert("Redacted", "redacted", total(rows, "redactions")),
    figure("Median call", percentile(sortedLatencies(calls), 0.5)),
    figure("Slowest call", slowest(calls, open)),
  );
}

/**
 * @param {import("./model.js").Session} session
 * @returns {HTMLElement[]} one for each rule that it ran under
 */
function chipsFor({ settings }) {
  // Each server and role has its own rules, so the top level's would give a wrong picture.
  if (settings.from_share_file) return [element("li", "", "rules ", element("b", "", "in the share file"))];
  /** @type {(list: string | null) => string | undefined} */
  const names = (list) => list?.split(/\s*,\s*/).join(", ");
  /** @type {[string, string | false | null | undefined][]} */
  const all = [
    ["allow", settings.allow === "" ? "no tool" : (names(settings.allow) ?? "every tool")],
    ["deny", names(settings.deny)],
    ["tools", settings.read_only && "read-only"],
    ["resources", settings.allow_resource === "" ? "none" : settings.allow_resource],
    ["prompts", settings.allow_prompt === "" ? "none" : names(settings.allow_prompt)],
    ["definitions", settings.pin && "pinned"],
    ["approval", settings.confirm && (names(settings.confirm_tool) ?? "required")],
    ["redaction", settings.credentials_only ? "credentials" : settings.redact ? "on" : "off"],
    ["sandbox", settings.sandbox && "on"],
    ["time limit", settings.ttl_ms !== null && duration(settings.ttl_ms * 1000)],
    ["rate", settings.rate],
    ["budget", settings.max_calls !== null && counted(settings.max_calls, "call")],
  ];
  for (const rule of settings.arguments) all.push(["argument", rule]);
  return all.flatMap(([label, value]) =>
    value ? element("li", "", `${label} `, element("b", "", value)) : [],
  );
}

// Which rows are shown.

import { countIn, hasFailed, isBlocked, isCall, labelsOf, nameOf, partsOf, reasonFor } from "./model.js";
import { clock, duration, isPauseDue, pause } from "./text.js";

/** @typedef {import("./model.js").Row} Row */
/** @typedef {{kind: string, guest: import("./model.js").Guest | null, tool: string | null, pattern: RegExp | null, slowestFirst: boolean}} Filter */

/** A long text is searched in windows, which overlap by more than the longest spelling of a search. */
const WINDOW = 1 << 19;
const OVERLAP = 1 << 13;

/** @type {Record<string, (row: Row) => boolean>} */
export const KINDS = {
  All: () => true,
  Calls: isCall,
  Errors: hasFailed,
  Blocked: isBlocked,
  Redacted: (row) => countIn(row, "redactions") > 0,
  Secrets: (row) => countIn(row, "revealed") > 0,
  Output: (row) => row.first.kind === "stderr" || row.first.kind === "stdout",
};

/**
 * Matches `text` literally and in any case, however JSON spells it.
 * @param {string} text
 * @returns {RegExp | null}
 */
export function patternFor(text) {
  const spellings = [...text.trim()].slice(0, 500).map((character) => {
    const plain = `\\u{${character.codePointAt(0)?.toString(16)}}`;
    if (/[\w ]/.test(character)) return plain;
    const escaped = [character, character.toLowerCase(), character.toUpperCase()].map((cased) =>
      cased
        .split("")
        .map((unit) => `\\\\{1,2}u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`)
        .join(""),
    );
    return `(?:${'"\\/'.includes(character) ? "\\\\?" : ""}${[plain, ...new Set(escaped)].join("|")})`;
  });
  return spellings.length > 0 ? new RegExp(spellings.join(""), "iu") : null;
}

/**
 * @param {import("./model.js").Timeline} timeline
 * @param {Filter} filter
 * @param {AbortSignal} signal once it is aborted, the result is of no use
 * @returns {Promise<Row[]>}
 */
export async function select(timeline, { kind, guest, tool, pattern, slowestFirst }, signal) {
  const isOfKind = KINDS[kind] ?? (() => true);
  const rows = timeline.rows.filter(
    (row) =>
      (guest === null || row.guest === guest) &&
      (tool === null || row.first.tool === tool || row.response?.tool === tool) &&
      isOfKind(row),
  );
  const found = pattern ? await matching(rows, timeline, pattern, signal) : rows;
  return slowestFirst ? found.sort((one, other) => (other.latency ?? -1) - (one.latency ?? -1)) : found;
}

/**
 * @param {Row[]} rows
 * @param {import("./model.js").Timeline} timeline
 * @param {RegExp} pattern
 * @param {AbortSignal} signal
 * @returns {Promise<Row[]>}
 */
async function matching(rows, timeline, pattern, signal) {
  const found = [];
  for (const row of rows) {
    if (signal.aborted) break;
    if (isPauseDue(row.words === undefined ? 1000 : 100)) await pause();
    row.words ??= wordsOf(row, timeline);
    let isFound = false;
    for (const text of [row.words, row.first.payload ?? "", row.response?.payload ?? ""]) {
      for (let at = 0; at < text.length && !isFound; at += WINDOW) {
        const part = text.slice(at, at + WINDOW + OVERLAP);
        isFound = pattern.test(part);
        if (isPauseDue(part.length)) await pause();
      }
    }
    if (isFound) found.push(row);
  }
  return found;
}

/**
 * Everything that is shown of a row, but for its payloads.
 * @param {Row} row
 * @param {import("./model.js").Timeline} timeline
 * @returns {string}
 */
function wordsOf(row, timeline) {
  const { first, guest, latency } = row;
  return [
    nameOf(row),
    clock(row.start),
    latency !== null && duration(latency),
    timeline.guests.length > 1 && guest && [guest.name, ...guest.notes].join(" "),
    first.fingerprint,
    reasonFor(row),
    ...labelsOf(row, timeline).map(([, label]) => label),
    ...partsOf(row).flatMap((part) => [part.method, part.rule, part.kinds, part.detail, part.preview]),
  ]
    .filter(Boolean)
    .join("\n");
}

// Which rows are shown.

import { hasFailed, isBlocked, isCall, redactionsIn } from "./model.js";

/** @typedef {import("./model.js").Row} Row */
/** @typedef {{kind: string, guest: number | null, tool: string | null, pattern: RegExp | null}} Filter */

/** @type {Record<string, (row: Row) => boolean>} */
export const KINDS = {
  All: () => true,
  Calls: isCall,
  Errors: hasFailed,
  Blocked: isBlocked,
  Redacted: (row) => redactionsIn(row) > 0,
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
 * @param {Row[]} rows
 * @param {Filter} filter
 * @returns {Row[]}
 */
export function select(rows, { kind, guest, tool, pattern }) {
  const isOfKind = KINDS[kind] ?? (() => true);
  return rows.filter(
    (row) =>
      (guest === null || row.first.guest === guest) &&
      (tool === null || row.first.tool === tool) &&
      isOfKind(row) &&
      (pattern === null ||
        holds(row.first, pattern) ||
        (row.response !== null && holds(row.response, pattern))),
  );
}

/**
 * @param {import("./model.js").RecordedEvent} event
 * @param {RegExp} pattern
 * @returns {boolean}
 */
function holds(event, pattern) {
  const texts = [
    event.tool,
    event.method,
    event.rule,
    event.kinds,
    event.detail,
    event.preview,
    event.payload,
  ];
  return texts.some((text) => text !== null && pattern.test(text));
}

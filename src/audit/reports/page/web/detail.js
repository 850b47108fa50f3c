// Everything that is known about one row, payloads included.

import { nameOf, partsOf } from "./model.js";
import { byId, clock, counted, day, duration, element, marked, visible } from "./text.js";
import { tagsFor } from "./waterfall.js";

/** So much of a payload is laid out at first, since laying out a megabyte takes a while. */
const AT_FIRST = 30_000;
const DEEPEST_INDENT = 16;
const MARKER = /(\[REDACTED_BY_MCPWIRE\])/;

/**
 * @param {import("./model.js").Row} row
 * @param {import("./model.js").Timeline} timeline
 * @param {RegExp | null} pattern
 */
export function showDetail(row, timeline, pattern) {
  const { first, response } = row;
  const parts = partsOf(row);
  const masked = parts.reduce((sum, part) => sum + part.masked, 0);
  const isMessage = first.verdict !== null && first.kind !== "network";
  const failure = response?.outcome === "tool_error" ? "isError" : response?.code;
  /** @type {[string, string | false | null][]} */
  const facts = [
    ["When", `${day(row.start)}, ${clock(row.start)}`],
    [
      "Guest",
      timeline.session.mode === "share" &&
        first.guest !== null &&
        `${first.guest} ${timeline.guests.get(first.guest)}`,
    ],
    ["Method", first.method],
    ["Id", first.id],
    ["Took", row.latency !== null && duration(row.latency)],
    ["Rule", first.rule],
    ["Reason", isMessage && first.verdict === "blocked" && first.detail],
    ["Error", first.verdict !== "blocked" && [failure, response?.detail].filter(Boolean).join(": ")],
    ["Redacted", parts.flatMap((part) => part.kinds?.split(",") ?? []).join(", ")],
    ["Masked here", masked > 0 && counted(masked, "secret")],
  ];
  const list = element("dl", "");
  for (const [label, value] of facts) {
    if (value) list.append(element("dt", "", label), element("dd", "", value));
  }
  byId("detail-title").textContent = visible(nameOf(row));
  byId("detail-body").replaceChildren(
    element("div", "tags", ...tagsFor(row, timeline)),
    list,
    ...parts.flatMap((part) => section(part, isMessage, timeline, pattern)),
  );
  byId("detail").scrollTop = 0;
}

/**
 * @param {import("./model.js").RecordedEvent} part
 * @param {boolean} isMessage
 * @param {import("./model.js").Timeline} timeline
 * @param {RegExp | null} pattern
 * @returns {HTMLElement[]}
 */
function section(part, isMessage, timeline, pattern) {
  const text = isMessage ? (part.payload ?? part.preview) : part.detail;
  const title = isMessage ? part.kind.charAt(0).toUpperCase() + part.kind.slice(1) : "Text";
  const heading = element(
    "h3",
    "",
    title,
    element("span", "", part.size === null || !isMessage ? "" : counted(part.size, "byte")),
  );
  /** @type {HTMLElement[]} */
  const blocks = [heading];
  if (text) {
    const copy = heading.appendChild(element("button", "", "Copy"));
    copy.addEventListener("click", async () => {
      await navigator.clipboard.writeText(text);
      copy.textContent = "Copied";
    });
    blocks.push(...payload(text, isMessage && part.kind !== "unreadable", pattern));
  }
  if (part.redactions > 0 && part.payload !== null) {
    blocks.splice(
      1,
      0,
      element(
        "p",
        "note",
        `As the server sent it. The client got it with ${counted(part.redactions, "value")} redacted.`,
      ),
    );
  }
  if (part.cut) {
    blocks.push(element("p", "note", "This was cut; only its start is here."));
  } else if (isMessage && part.payload === null) {
    const why =
      timeline.origin.source === "database" ? "--audit full keeps payloads." : "A wirelog holds no payloads.";
    blocks.push(element("p", "note", `${text ? "A preview of the arguments." : "Not recorded."} ${why}`));
  }
  return blocks;
}

/**
 * @param {string} text
 * @param {boolean} isJson
 * @param {RegExp | null} pattern
 * @returns {HTMLElement[]}
 */
function payload(text, isJson, pattern) {
  /** @type {(part: string) => HTMLElement} */
  const lay = (part) => (isJson ? indented(part, pattern) : element("pre", "", ...marked(part, pattern)));
  const start = lay(text.slice(0, AT_FIRST));
  if (text.length <= AT_FIRST) return [start];
  const more = element("button", "more", `Show the other ${counted(text.length - AT_FIRST, "character")}`);
  more.addEventListener("click", () => {
    start.replaceWith(lay(text));
    more.remove();
  });
  return [start, more];
}

/**
 * Lays JSON out from its tokens, so that number text, repeated keys and a cut end all stay as they are.
 * @param {string} json
 * @param {RegExp | null} pattern
 * @returns {HTMLElement}
 */
function indented(json, pattern) {
  const block = element("pre", "");
  let depth = 0;
  const newLine = () => `\n${"  ".repeat(Math.min(Math.max(depth, 0), DEEPEST_INDENT))}`;
  for (const [token] of json.matchAll(
    /"[^"\\]*(?:\\.[^"\\]*)*(?:"\s*:?)?|\{\s*\}|\[\s*\]|[{}[\],]|[^"{}[\],\s]+/gs,
  )) {
    if (token === "{" || token === "[") {
      depth++;
      block.append(token + newLine());
    } else if (token === "}" || token === "]") {
      depth--;
      block.append(newLine() + token);
    } else if (token === ",") {
      block.append(token + newLine());
    } else if (/^".*"\s*:$/s.test(token)) {
      block.append(element("span", "key", ...marked(token.slice(0, -1), pattern)), ": ");
    } else if (token.startsWith('"')) {
      const text = string(token, pattern);
      if (text.textContent?.includes("\n")) {
        const indent = `${newLine()}  `;
        text.classList.add("lines");
        text.style.maxWidth = `calc(100% - ${indent.length + 1}ch)`;
        block.append(indent);
      }
      block.append(text);
    } else {
      block.append(element("span", "literal", ...marked(token, pattern)));
    }
  }
  return block;
}

/**
 * A JSON string as it reads: with its line breaks, and its letters in their own script.
 * @param {string} token
 * @param {RegExp | null} pattern
 * @returns {HTMLElement}
 */
function string(token, pattern) {
  const text = token.replace(/\\(?:u[\da-fA-F]{4}|["\\/nt])/g, (spelled) => JSON.parse(`"${spelled}"`));
  const span = element("span", "string");
  text.split(MARKER).forEach((piece, index) => {
    span.append(element("span", index % 2 === 1 ? "marker" : "", ...marked(piece, pattern)));
  });
  return span;
}

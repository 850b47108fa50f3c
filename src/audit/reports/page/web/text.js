// Words, numbers and elements. Recorded text enters the page only through here, and only as text.

/** What the page knows besides its events. `page/mod.rs` writes it. */
export const HEADER = JSON.parse(byId("session").textContent ?? "");
const INVISIBLE = new RegExp(HEADER.invisible, "gu");
const COUNT = new Intl.NumberFormat("en-US");
const SHORT_DAY = new Intl.DateTimeFormat(undefined, { month: "short", day: "numeric" });

/**
 * Spells out characters that could hide in a line or reorder it.
 * @param {string} text
 * @returns {string}
 */
export function visible(text) {
  return text.replace(INVISIBLE, (character) => `\\u{${character.codePointAt(0)?.toString(16)}}`);
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {string} className
 * @param {...(Node | string)} children
 * @returns {HTMLElementTagNameMap[Tag]}
 */
export function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children.map((child) => (typeof child === "string" ? visible(child) : child)));
  return made;
}

/**
 * @param {string} id
 * @returns {HTMLElement}
 */
export function byId(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

/** @typedef {"ok" | "error" | "blocked" | "redacted" | "quiet"} Tone */

/**
 * @template {HTMLElement} Target
 * @param {Tone} tone
 * @param {Target} target
 * @returns {Target}
 */
export function toned(tone, target) {
  target.dataset.tone = tone;
  return target;
}

/**
 * @param {Tone} tone
 * @param {string} text
 * @returns {HTMLElement}
 */
export function tag(tone, text) {
  return toned(tone, element("span", "tag", text));
}

/**
 * `text` in pieces, with the first hundred matches of `pattern` marked.
 * @param {string} text
 * @param {RegExp | null} pattern
 * @returns {(Node | string)[]}
 */
export function marked(text, pattern) {
  if (!pattern) return [text];
  const pieces = [];
  let rest = text;
  for (let match = pattern.exec(rest); match && pieces.length < 200; match = pattern.exec(rest)) {
    pieces.push(rest.slice(0, match.index), element("mark", "", match[0]));
    rest = rest.slice(match.index + match[0].length);
  }
  return [...pieces, rest];
}

/**
 * @param {number} count
 * @param {string} [noun]
 * @returns {string}
 */
export function counted(count, noun) {
  return COUNT.format(count) + (noun ? ` ${noun}${count === 1 ? "" : "s"}` : "");
}

/**
 * @param {number} micros
 * @returns {string}
 */
export function duration(micros) {
  const seconds = Math.floor(micros / 1e6);
  if (micros < 1000) return `${Math.round(micros)} µs`;
  if (micros < 999_500) return `${Number((micros / 1e3).toPrecision(3))} ms`;
  if (seconds < 60) return `${Number((micros / 1e6).toPrecision(3))} s`;
  const [large, small, units] =
    seconds < 3600 ? [seconds / 60, seconds % 60, "ms"] : [seconds / 3600, (seconds % 3600) / 60, "hm"];
  return Math.floor(large) + units.charAt(0) + (small >= 1 ? ` ${Math.floor(small)}${units.charAt(1)}` : "");
}

/**
 * The local time of day, to the millisecond.
 * @param {number} micros since the Unix epoch
 * @returns {string}
 */
export function clock(micros) {
  const date = new Date(Math.floor(micros / 1000));
  return `${date.toTimeString().slice(0, 8)}.${String(date.getMilliseconds()).padStart(3, "0")}`;
}

/**
 * The local day and time, to the second.
 * @param {number} micros since the Unix epoch
 * @returns {string}
 */
export function dayAndClock(micros) {
  return `${SHORT_DAY.format(micros / 1000)} ${clock(micros).slice(0, 8)}`;
}

/**
 * @param {number} micros since the Unix epoch
 * @returns {string}
 */
export function day(micros) {
  return new Date(micros / 1000).toLocaleDateString(undefined, { dateStyle: "medium" });
}

/** About how many characters are gone through before the browser gets a turn. */
const SLICE = 1 << 20;
let work = 0;

/**
 * Counts work that has been done. Once it says yes, `await pause()`, so that nothing holds the tab for long.
 * @param {number} characters
 * @returns {boolean}
 */
export function isPauseDue(characters) {
  work += characters;
  if (work < SLICE) return false;
  work = 0;
  return true;
}

/** @returns {Promise<unknown>} */
export function pause() {
  // A message, unlike a timer, is not held back in a tab that is out of sight.
  const { port1, port2 } = new MessageChannel();
  return new Promise((resolve) => {
    port1.onmessage = resolve;
    port2.postMessage(null);
  }).finally(() => port1.close());
}

/**
 * @param {string} className
 * @param {string} label
 * @param {() => void} press
 * @returns {HTMLButtonElement}
 */
export function button(className, label, press) {
  const made = element("button", className, label);
  made.addEventListener("click", press);
  return made;
}

// Lays out a payload of any size. It is cut into pieces, and only those near the view become elements.

import { element, isPauseDue, marked, pause } from "./text.js";

/** A piece ends at the first line or item that ends after this many characters, or else at twice as many. */
const PIECE = 6000;
const DEEPEST_INDENT = 16;
const MARKER = /(\[REDACTED_BY_MCPWIRE\])/;
const TOKEN = /"[^"\\]*(?:\\.[^"\\]*)*(?:"\s*:?)?|\{\s*\}|\[\s*\]|[{}[\],]|[^"{}[\],\s]+/gs;

/**
 * @typedef {object} Piece
 * @property {string} text
 * @property {number | null} depth how deep in JSON it starts, or null for plain text
 * @property {boolean} startsInString
 */

/**
 * Cuts a message into pieces twice over: as JSON, and as the text that its result holds. It need not be whole.
 * @param {string} json
 * @returns {Promise<{asJson: Piece[], asText: Piece[]}>}
 */
export async function readMessage(json) {
  /** @type {[Piece[], Piece[]]} */
  const [asJson, asText] = [[], []];
  const cursor = new Cursor(json, (text) => asText.push(plain(text)));
  while (cursor.at < json.length) {
    const { at, depth, inString } = cursor;
    cursor.advance();
    asJson.push({ text: json.slice(at, cursor.at), depth, startsInString: inString });
    if (isPauseDue(4 * (cursor.at - at))) await pause();
  }
  return { asJson, asText };
}

/**
 * @param {string} text
 * @returns {Piece[]}
 */
export function readText(text) {
  return [...text.matchAll(new RegExp(`.{1,${PIECE}}`, "gsu"))].map(([part]) => plain(part));
}

/** @type {(text: string) => Piece} */
const plain = (text) => ({ text, depth: null, startsInString: false });

/** Goes through JSON a piece at a time, and finds the `text` of a result's `content` or `contents`. */
class Cursor {
  /**
   * @param {string} json
   * @param {(text: string) => void} take is given those texts, decoded
   */
  constructor(json, take) {
    this.json = json;
    this.take = take;
    this.at = 0;
    this.depth = 0;
    this.inString = false;
    /** Where the latest string starts and ends, and where the part of a text starts that has yet to be taken. */
    this.opened = 0;
    this.closed = 0;
    this.textFrom = -1;
    /** @type {string[]} by depth, the name of the member that it is in */
    this.keys = [];
    this.hasText = false;
  }

  advance() {
    const { json } = this;
    const [least, most] = [this.at + PIECE, this.at + 2 * PIECE];
    let isAtBreak = false;
    while (this.at < json.length && !(isAtBreak && this.at >= least) && !(this.at >= most && this.mayCut())) {
      isAtBreak = this.inString ? this.stepInString() : this.step();
    }
    if (this.textFrom >= 0) this.takeText(this.at, this.at);
  }

  /** @returns {boolean} whether no surrogate pair would be parted here */
  mayCut() {
    return !/^(?:[\udc00-\udfff]|\\ud[c-f])/i.test(this.json.slice(this.at, this.at + 4));
  }

  /** @returns {boolean} whether a line has ended */
  stepInString() {
    const character = this.json[this.at++];
    if (character === "\\") {
      const escaped = this.json[this.at];
      this.at += escaped === "u" ? 5 : 1;
      return escaped === "n";
    }
    if (character === '"') {
      this.inString = false;
      this.closed = this.at - 1;
      if (this.textFrom >= 0) this.takeText(this.closed, -1);
    }
    return false;
  }

  /** @returns {boolean} whether an item has ended */
  step() {
    const { keys } = this;
    const character = this.json[this.at++];
    if (character === '"') {
      this.inString = true;
      this.opened = this.at;
      if (
        this.depth === 4 &&
        keys[4] === "text" &&
        keys[1] === "result" &&
        /^contents?$/.test(keys[2] ?? "")
      ) {
        if (this.hasText) this.take("\n");
        this.hasText = true;
        this.textFrom = this.at;
      }
    } else if (character === ":" && this.depth <= 4) {
      keys[this.depth] = this.json.slice(this.opened, this.closed);
    } else if (character === "{" || character === "[") {
      keys[++this.depth] = "";
    } else if (character === "}" || character === "]") {
      this.depth--;
    } else if (character === ",") {
      keys[this.depth] = "";
    }
    return character === ",";
  }

  /**
   * @param {number} to
   * @param {number} next where the text goes on, or -1
   */
  takeText(to, next) {
    this.take(decoded(this.json.slice(this.textFrom, to)));
    this.textFrom = next;
  }
}

/**
 * @param {string} spelled part of a JSON string
 * @returns {string}
 */
function decoded(spelled) {
  try {
    return JSON.parse(`"${spelled}"`);
  } catch {
    // It was cut in the middle of an escape, or is not quite JSON.
    return spelled.replace(/\\(?:u[\da-fA-F]{4}|["\\/bfnrt])/g, (sequence) => JSON.parse(`"${sequence}"`));
  }
}

/** Shows pieces in a `<pre>`. */
export class Pane {
  /**
   * @param {Piece[]} pieces
   * @param {RegExp | null} pattern
   */
  constructor(pieces, pattern) {
    this.pieces = pieces;
    this.pattern = pattern;
    this.element = element("pre", "");
    /** @type {HTMLElement[]} */
    this.blocks = [];
    this.observer = new IntersectionObserver(
      (entries) => {
        for (const { target, isIntersecting } of entries) {
          if (isIntersecting) this.block(this.blocks.indexOf(/** @type {HTMLElement} */ (target)));
        }
      },
      { root: this.element, rootMargin: "400px" },
    );
  }

  /** Makes a block for each piece. Until it is needed, a block is empty and has about the height that it will have. */
  async fill() {
    this.element.tabIndex = 0;
    for (const { text } of this.pieces) {
      const block = this.element.appendChild(element("span", "piece pending"));
      block.style.height = `${Math.ceil(text.length / 40)}lh`;
      this.blocks.push(block);
      if (this.blocks.length === 1) this.block(0);
      else this.observer.observe(block);
      if (isPauseDue(2000)) await pause();
    }
  }

  /**
   * @param {number} index
   * @returns {HTMLElement | undefined} that piece's block, laid out
   */
  block(index) {
    const [block, piece] = [this.blocks[index], this.pieces[index]];
    if (block?.classList.contains("pending") && piece) {
      block.classList.remove("pending");
      block.style.height = "";
      this.observer.unobserve(block);
      block.append(
        ...(piece.depth === null ? readable(piece.text, this.pattern) : indented(piece, this.pattern)),
      );
    }
    return block;
  }
}

/**
 * Lays JSON out from its tokens, so that number text, repeated keys and a cut end all stay as they are.
 * @param {Piece} piece
 * @param {RegExp | null} pattern
 * @returns {(Node | string)[]}
 */
function indented({ text, depth: startDepth, startsInString }, pattern) {
  let depth = startDepth ?? 0;
  const indent = () => "  ".repeat(Math.min(Math.max(depth, 0), DEEPEST_INDENT));
  /** @type {(Node | string)[]} */
  const parts = [startsInString ? "" : indent()];
  for (const { 0: token, index } of (startsInString ? `"${text}` : text).matchAll(TOKEN)) {
    const written = startsInString && index === 0 ? token.slice(1) : token;
    if (token === "{" || token === "[") {
      depth++;
      parts.push(`${token}\n${indent()}`);
    } else if (token === "}" || token === "]") {
      depth--;
      parts.push(`\n${indent()}${token}`);
    } else if (token === ",") {
      parts.push(index + 1 >= text.length ? token : `${token}\n${indent()}`);
    } else if (/^".*"\s*:$/s.test(token)) {
      parts.push(element("span", "key", ...marked(written.slice(0, -1), pattern)), ": ");
    } else if (token.startsWith('"')) {
      parts.push(element("span", "string", ...readable(decoded(written), pattern)));
    } else {
      parts.push(element("span", "literal", ...marked(token, pattern)));
    }
  }
  return parts;
}

/**
 * Text as it reads, whichever line endings it has.
 * @param {string} text
 * @param {RegExp | null} pattern
 * @returns {HTMLElement[]}
 */
function readable(text, pattern) {
  const parts = text.replaceAll("\r\n", "\n").split(MARKER);
  return parts.map((part, index) =>
    element("span", index % 2 === 1 ? "marker" : "", ...marked(part, pattern)),
  );
}

// The list of rows. Only those in view exist as elements, and their bars share the time that they span.

import { hasFailed, isBlocked, isCall, isUnanswered, nameOf, redactionsIn, toneOf } from "./model.js";
import { byId, clock, duration, element, marked, tag, toned } from "./text.js";

const ROW = 30;
/** Browsers limit an element's height. Past this, a pixel of scrolling stands for more than one. */
const TALLEST = 15e6;

/**
 * The labels that say in words what a row's colour says.
 * @param {import("./model.js").Row} row
 * @param {import("./model.js").Timeline} timeline
 * @returns {HTMLElement[]}
 */
export function tagsFor(row, timeline) {
  const tags = [];
  if (isBlocked(row)) tags.push(tag("blocked", "blocked"));
  if (hasFailed(row)) tags.push(tag("error", "error"));
  if (redactionsIn(row) > 0) tags.push(tag("redacted", `${redactionsIn(row)} redacted`));
  if (row.cancelled) tags.push(tag("quiet", "cancelled"));
  if (isUnanswered(row, timeline)) tags.push(tag("quiet", "no answer"));
  if (row.first.verdict === "own" && row.first.kind === "request") tags.push(tag("quiet", "by mcpwire"));
  else if (row.first.toClient && row.first.kind !== "response") tags.push(tag("quiet", "from server"));
  return tags;
}

export class Waterfall {
  /**
   * @param {import("./model.js").Timeline} timeline
   * @param {{choose: (row: import("./model.js").Row, open: boolean) => void, frame: (from: number, to: number) => void}} on
   */
  constructor(timeline, on) {
    this.timeline = timeline;
    this.on = on;
    this.list = byId("list");
    this.rows = timeline.rows;
    /** @type {RegExp | null} */
    this.pattern = null;
    this.chosen = -1;
    this.list.addEventListener("scroll", () => this.draw());
    this.list.addEventListener("keydown", (event) => this.press(event));
    this.list.addEventListener("focus", () => {
      if (this.chosen < 0 && this.list.matches(":focus-visible"))
        this.choose(Math.ceil(this.top / ROW), false);
    });
    this.list.addEventListener("click", ({ target }) => {
      const option = /** @type {Element} */ (target).closest("[role=option]");
      if (option) this.choose(Number(option.ariaPosInSet) - 1, true);
    });
    new ResizeObserver(() => this.draw()).observe(this.list);
  }

  /** Pixels of rows to a pixel of scrolling. */
  get scrollRatio() {
    const { clientHeight } = this.list;
    return Math.max(1, (this.rows.length * ROW - clientHeight) / (TALLEST - clientHeight));
  }

  get top() {
    return Math.max(0, this.list.scrollTop) * this.scrollRatio;
  }

  set top(pixels) {
    this.list.scrollTop = pixels / this.scrollRatio;
  }

  /**
   * @param {import("./model.js").Row[]} rows
   * @param {RegExp | null} pattern
   */
  show(rows, pattern) {
    const chosen = this.rows[this.chosen];
    this.rows = rows;
    this.pattern = pattern;
    this.chosen = chosen ? rows.indexOf(chosen) : -1;
    byId("rows").replaceChildren();
    byId("extent").style.height = `${Math.min(rows.length * ROW, TALLEST)}px`;
    this.top = Math.max(0, this.chosen * ROW - this.list.clientHeight / 2);
    this.draw();
  }

  /** @param {number} time */
  jump(time) {
    this.top = (this.rows.findLastIndex((row) => row.start < time) + 1) * ROW - this.list.clientHeight / 2;
  }

  /** @param {KeyboardEvent} event */
  press(event) {
    const page = Math.floor(this.list.clientHeight / ROW) - 1;
    /** @type {Record<string, number>} */
    const steps = {
      ArrowDown: 1,
      j: 1,
      ArrowUp: -1,
      k: -1,
      PageDown: page,
      PageUp: -page,
      End: Infinity,
      Home: -Infinity,
      Enter: 0,
      " ": 0,
    };
    const step = steps[event.key];
    if (step === undefined || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    this.choose(this.chosen + step, step === 0);
  }

  /**
   * @param {number} index
   * @param {boolean} open
   */
  choose(index, open) {
    this.chosen = Math.min(Math.max(index, 0), this.rows.length - 1);
    const row = this.rows[this.chosen];
    if (!row) return;
    this.top = Math.min(
      Math.max(this.top, (this.chosen + 1) * ROW - this.list.clientHeight),
      this.chosen * ROW,
    );
    this.draw();
    this.on.choose(row, open);
  }

  draw() {
    const { top } = this;
    const first = Math.floor(top / ROW);
    const shown = this.rows.slice(first, Math.ceil((top + this.list.clientHeight) / ROW));
    const from = shown[0]?.start ?? this.timeline.start;
    const to = Math.max(from + 1, ...shown.map((row) => row.start + (row.latency ?? 0)));
    const holder = byId("rows");
    holder.style.transform = `translateY(${first * ROW - top}px)`;
    holder.replaceChildren(...shown.map((row, offset) => this.option(row, first + offset, from, to)));
    if (this.chosen >= first && this.chosen < first + shown.length) {
      this.list.setAttribute("aria-activedescendant", `row-${this.chosen}`);
    } else {
      this.list.removeAttribute("aria-activedescendant");
    }
    byId("axis-from").textContent = shown.length > 0 ? clock(from).slice(0, 8) : "";
    byId("axis-to").textContent = to - from > 1 ? `+${duration(to - from)}` : "";
    this.on.frame(from, to);
  }

  /**
   * @param {import("./model.js").Row} row
   * @param {number} index
   * @param {number} from
   * @param {number} to
   * @returns {HTMLElement}
   */
  option(row, index, from, to) {
    const { first, latency } = row;
    const isOpen = isUnanswered(row, this.timeline);
    const bar = element("i", isOpen ? "bar open" : latency === null ? "bar point" : "bar");
    bar.style.left = `${((row.start - from) / (to - from)) * 100}%`;
    if (isOpen || latency !== null) bar.style.width = `${((latency ?? to - row.start) / (to - from)) * 100}%`;
    const listed = row.response?.listed ?? null;
    const text =
      listed === null ? (first.preview ?? [first.fingerprint, first.detail].join(" ")) : `${listed} listed`;
    const name = element("span", "name", ...marked(nameOf(row), this.pattern));
    const preview = element("code", "", ...marked(text.slice(0, 300), this.pattern));
    const option = element(
      "div",
      isCall(row) ? "row call" : "row",
      element("span", "time", clock(row.start)),
      element("span", "guest", String(first.guest ?? "")),
      element("span", "what", name, ...tagsFor(row, this.timeline), preview),
      element("span", "track", bar),
      element("span", "took", latency === null ? "" : duration(latency)),
    );
    option.id = `row-${index}`;
    option.role = "option";
    option.ariaSelected = String(index === this.chosen);
    option.ariaPosInSet = String(index + 1);
    option.ariaSetSize = String(this.rows.length);
    return toned(toneOf(row), option);
  }
}

// The list of rows. Only those in view exist as elements, and their bars share the time that they span.

import { isCall, isUnanswered, labelsOf, nameOf, reasonFor, toneOf } from "./model.js";
import { byId, clock, day, dayAndClock, duration, element, marked, tag, toned } from "./text.js";

const ROW = 30;
/** Browsers limit an element's height. Past this, a pixel of scrolling stands for more than one. */
const TALLEST = 15e6;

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
    this.slowestFirst = false;
    const hasDays = day(timeline.start) !== day(timeline.end);
    this.time = hasDays ? dayAndClock : clock;
    document.body.classList.toggle("days", hasDays);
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
   * @param {import("./filter.js").Filter} filter
   */
  show(rows, { pattern, slowestFirst }) {
    const chosen = this.rows[this.chosen];
    this.rows = rows;
    this.pattern = pattern;
    const isReordered = this.slowestFirst !== slowestFirst;
    this.slowestFirst = slowestFirst;
    this.chosen = chosen ? rows.indexOf(chosen) : -1;
    byId("rows").replaceChildren();
    byId("extent").style.height = `${Math.min(rows.length * ROW, TALLEST)}px`;
    this.top = isReordered && slowestFirst ? 0 : Math.max(0, this.chosen * ROW - this.list.clientHeight / 2);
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
    const from = Math.min(this.timeline.end, ...shown.map((row) => row.start));
    const to = Math.max(from + 1, ...shown.map((row) => row.start + (row.latency ?? 0)));
    // In order of duration, the bars all start at the left, and the longest in view is the scale.
    const span = this.slowestFirst ? Math.max(1, shown[0]?.latency ?? 0) : to - from;
    const holder = byId("rows");
    holder.style.transform = `translateY(${first * ROW - top}px)`;
    holder.replaceChildren(
      ...shown.map((row, offset) =>
        this.option(row, first + offset, this.slowestFirst ? row.start : from, span),
      ),
    );
    if (this.chosen >= first && this.chosen < first + shown.length) {
      this.list.setAttribute("aria-activedescendant", `row-${this.chosen}`);
    } else {
      this.list.removeAttribute("aria-activedescendant");
    }
    byId("axis-from").textContent = shown.length > 0 && !this.slowestFirst ? clock(from).slice(0, 8) : "";
    byId("axis-to").textContent = span > 1 ? `+${duration(span)}` : "";
    this.on.frame(from, to);
  }

  /**
   * @param {import("./model.js").Row} row
   * @param {number} index
   * @param {number} from
   * @param {number} span
   * @returns {HTMLElement}
   */
  option(row, index, from, span) {
    const { first, latency } = row;
    const isOpen = isUnanswered(row, this.timeline);
    const bar = element("i", isOpen ? "bar open" : latency === null ? "bar point" : "bar");
    bar.style.left = `${((row.start - from) / span) * 100}%`;
    if (isOpen || latency !== null)
      bar.style.width = `${((latency ?? from + span - row.start) / span) * 100}%`;
    const listed = row.response?.listed ?? null;
    const text =
      listed === null ? (first.preview ?? [first.fingerprint, first.detail].join(" ")) : `${listed} listed`;
    const name = element("span", "name", ...marked(nameOf(row), this.pattern));
    const reason = reasonFor(row).slice(0, 300);
    const preview = element(
      "code",
      "",
      ...marked(reason && !first.preview ? "" : text.slice(0, 300), this.pattern),
    );
    if (reason) preview.prepend(element("span", "reason", ...marked(reason, this.pattern)), " ");
    const tags = labelsOf(row, this.timeline).map(([tone, label]) => tag(tone, label));
    const option = element(
      "div",
      isCall(row) ? "row call" : "row",
      element("span", "time", this.time(row.start)),
      element("span", "guest", row.guest?.short ?? ""),
      element("span", "what", name, ...tags, preview),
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

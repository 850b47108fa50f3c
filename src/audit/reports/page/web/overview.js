// The whole session at a glance: one lane to a guest, shaded while it stayed, and a frame around the rows in view.

import { toneOf } from "./model.js";
import { byId, clock, day, duration, element, toned } from "./text.js";

const LANE = 24;
const MOST_LANES = 6;
/** In rising urgency. Where several rows fall on one pixel, the most urgent is drawn. */
const TONES = /** @type {const} */ (["quiet", "ok", "redacted", "error", "blocked"]);

export class Overview {
  /**
   * @param {import("./model.js").Timeline} timeline
   * @param {(time: number) => void} jump
   */
  constructor(timeline, jump) {
    this.timeline = timeline;
    this.rows = timeline.rows;
    this.canvas = /** @type {HTMLCanvasElement} */ (byId("canvas"));
    /** @type {(import("./model.js").Guest | null)[]} */
    this.owners = [...timeline.guests];
    // MCPWire's wirelogs do not say whose call it was.
    if (
      this.owners.length === 0 ||
      this.rows.some(({ first }) => first.guest === null && first.tool !== null)
    ) {
      this.owners.push(null);
    }
    this.lanes = new Map(this.owners.map((guest, index) => [guest, Math.min(index, MOST_LANES - 1)]));
    this.laneCount = Math.min(this.owners.length, MOST_LANES);
    this.canvas.style.height = `${this.laneCount * LANE}px`;
    this.label();

    const { start, end } = timeline;
    /** @param {PointerEvent} event */
    const follow = (event) => {
      const box = this.canvas.getBoundingClientRect();
      if (event.buttons === 1) jump(start + ((event.clientX - box.left) / box.width) * (end - start));
    };
    byId("chart").addEventListener("pointerdown", follow);
    byId("chart").addEventListener("pointermove", follow);
    new ResizeObserver(() => this.draw()).observe(this.canvas);
  }

  label() {
    const { start, end, guests } = this.timeline;
    const labels = this.owners.slice(0, MOST_LANES).map((guest) => {
      if (guest === null) return ["Any guest"];
      const stayed = guest.stays.reduce((sum, { from, to }) => sum + to - from, 0);
      return [guest.name, [...guest.notes, duration(stayed)].join(" · ")];
    });
    if (this.owners.length > MOST_LANES)
      labels[MOST_LANES - 1] = [`${guests.length - MOST_LANES + 1} more guests`];
    for (const [name = "", notes = ""] of labels) {
      const label = element("li", "", element("b", "", name), element("span", "", notes));
      label.title = label.lastChild?.textContent ?? "";
      byId("lanes").append(label);
    }
    for (const fraction of [0, 0.25, 0.5, 0.75, 1]) {
      const time = start + fraction * (end - start);
      const text =
        end - start > 864e8
          ? `${day(time)} ${clock(time).slice(0, 5)}`
          : clock(time).slice(0, end - start > 1e7 ? 8 : 12);
      byId("ticks").append(element("span", "", text));
    }
  }

  /** @param {import("./model.js").Row[]} rows */
  show(rows) {
    this.rows = rows;
    this.draw();
  }

  /**
   * @param {number} from
   * @param {number} to
   */
  frame(from, to) {
    const { start, end } = this.timeline;
    const { style } = byId("window");
    style.left = `${((from - start) / (end - start)) * 100}%`;
    style.width = `${((Math.min(to, end) - from) / (end - start)) * 100}%`;
  }

  draw() {
    const { canvas, laneCount } = this;
    const width = Math.max(4, canvas.clientWidth);
    canvas.width = width * devicePixelRatio;
    canvas.height = laneCount * LANE * devicePixelRatio;
    const context = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
    context.scale(devicePixelRatio, devicePixelRatio);
    const { start, end } = this.timeline;
    const scale = (width - 3) / (end - start);
    const colours = TONES.map(colourOf);
    const urgency = this.urgencyByPixel(width);
    for (let lane = 0; lane < laneCount; lane++) {
      const middle = (lane + 0.5) * LANE;
      context.globalAlpha = 0.35;
      context.fillStyle = colours[0] ?? "";
      context.fillRect(0, middle - 0.5, width, 1);
      context.globalAlpha = 0.3;
      for (const [guest, its] of this.lanes) {
        for (const { from, to } of its === lane ? (guest?.stays ?? []) : []) {
          context.fillRect((from - start) * scale, middle - 9, (to - from) * scale + 3, 18);
        }
      }
      context.globalAlpha = 1;
      const pixels = urgency.subarray(lane * width, (lane + 1) * width);
      for (let from = 0, to = 0; from < width; from = to) {
        const level = pixels[from] ?? 0;
        while (pixels[to] === level) to++;
        const height = [0, 6, 12, 12, 18, 18][level] ?? 0;
        context.fillStyle = colours[level - 1] ?? "";
        context.beginPath();
        context.roundRect(from, middle - height / 2, to - from, height, 1.5);
        context.fill();
      }
    }
  }

  /**
   * Reduces the rows to one tone for each pixel, so that drawing costs the same for any number of rows.
   * @param {number} width
   * @returns {Uint8Array} for each lane and pixel, 0 or one more than an index into `TONES`
   */
  urgencyByPixel(width) {
    const { start, end } = this.timeline;
    const scale = (width - 3) / (end - start);
    const urgency = new Uint8Array(this.laneCount * width);
    for (const row of this.rows) {
      const lane = this.lanes.get(row.guest);
      if (lane === undefined) continue;
      const level = TONES.indexOf(toneOf(row)) + 1;
      const left = Math.floor((row.start - start) * scale);
      const right = Math.min(width, left + Math.max(3, Math.round((row.latency ?? 0) * scale)));
      for (let x = left; x < right; x++) {
        const at = lane * width + x;
        if ((urgency[at] ?? 0) < level) urgency[at] = level;
      }
    }
    return urgency;
  }
}

/**
 * @param {import("./text.js").Tone} tone
 * @returns {string} its colour in the current theme
 */
function colourOf(tone) {
  const probe = byId("chart").appendChild(toned(tone, element("i", "")));
  probe.style.color = "var(--tone)";
  const { color } = getComputedStyle(probe);
  probe.remove();
  return color;
}

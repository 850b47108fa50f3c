// Puts the parts together, and handles the keyboard, the filters and the buttons.

import { Detail } from "./detail.js";
import { KINDS, patternFor, select } from "./filter.js";
import { load } from "./model.js";
import { Overview } from "./overview.js";
import { showSummary, showTotals } from "./summary.js";
import { byId, counted, element, isPauseDue, pause, visible } from "./text.js";
import { markPickedTool, showTools } from "./tools.js";
import { Waterfall } from "./waterfall.js";

/** The least width of either side of the divider, and how far a key moves it. */
const NARROWEST = 300;
const DIVIDER_STEP = 40;

const timeline = await load();
/** @type {import("./filter.js").Filter} */
const filter = { kind: "All", guest: null, tool: null, pattern: null, slowestFirst: false };
let selecting = new AbortController();
const search = /** @type {HTMLInputElement} */ (byId("search"));
const detail = new Detail(timeline);
const overview = new Overview(timeline, async (time) => {
  if (filter.slowestFirst) await refine({ slowestFirst: false });
  waterfall.jump(time);
});
const waterfall = new Waterfall(timeline, {
  choose(row, open) {
    if (open) setDetailOpen(true);
    if (!byId("detail").hidden) detail.show(row, filter.pattern);
  },
  frame: (from, to) => overview.frame(from, to),
});

showSummary(timeline);
offerKinds();
offerGuests();
offerDivider();
listen();
refine({ guest: null });

/** @param {Partial<import("./filter.js").Filter>} change */
async function refine(change) {
  selecting.abort();
  selecting = new AbortController();
  const { signal } = selecting;
  Object.assign(filter, change);
  byId("list").ariaBusy = "true";
  if ("guest" in change) await showCounts();
  const rows = await select(timeline, filter, signal);
  if (signal.aborted) return;
  const all = counted(timeline.rows.length, "row");
  byId("count").textContent =
    rows.length === timeline.rows.length ? all : `${counted(rows.length)} of ${all}`;
  byId("nothing").hidden = rows.length > 0;
  byId("window").hidden = rows.length === 0;
  byId("matches").hidden = filter.pattern === null;
  byId("order").ariaPressed = String(filter.slowestFirst);
  byId("tool").hidden = filter.tool === null;
  byId("tool").textContent = `✕ ${visible(filter.tool ?? "")}`;
  markPickedTool(filter.tool);
  overview.show(rows);
  waterfall.show(rows, filter);
  const chosen = rows[waterfall.chosen];
  if (!chosen) setDetailOpen(false);
  else if ("pattern" in change && !byId("detail").hidden) detail.show(chosen, filter.pattern);
  byId("list").ariaBusy = "false";
}

/** Shows the totals and the tools of the chosen guest, or of all. */
async function showCounts() {
  const rows = timeline.rows.filter((row) => filter.guest === null || row.guest === filter.guest);
  if (isPauseDue(rows.length * 50)) await pause();
  showTotals(timeline, rows, openRow);
  if (isPauseDue(rows.length * 50)) await pause();
  showTools(rows, { pick: (tool) => refine({ tool: filter.tool === tool ? null : tool }), open: openRow });
  if (isPauseDue(rows.length * 50)) await pause();
}

/**
 * Opens a row, and drops the filters if they hide it.
 * @param {import("./model.js").Row} row
 */
async function openRow(row) {
  if (!waterfall.rows.includes(row)) {
    search.value = "";
    for (const input of byId("kinds").querySelectorAll("input")) input.checked = input.value === "All";
    await refine({ kind: "All", tool: null, pattern: null });
  }
  waterfall.choose(waterfall.rows.indexOf(row), true);
  byId("list").focus();
}

/**
 * Goes to the next match or the one before: in the open row, or else in the next.
 * @param {1 | -1} direction
 */
async function stepMatch(direction) {
  const { chosen, rows } = waterfall;
  if (byId("detail").hidden) waterfall.choose(chosen, true);
  else if (!(await detail.step(direction)))
    waterfall.choose((chosen + direction + rows.length) % rows.length, true);
}

/** @param {boolean} open */
function setDetailOpen(open) {
  if (!open && byId("detail").contains(document.activeElement)) byId("list").focus();
  byId("detail").hidden = !open;
  byId("tools").hidden = open;
}

function offerKinds() {
  for (const [kind, isOfKind] of Object.entries(KINDS)) {
    if ((kind === "Output" || kind === "Secrets") && !timeline.rows.some(isOfKind)) continue;
    const input = Object.assign(element("input", ""), {
      type: "radio",
      name: "kind",
      value: kind,
      checked: kind === filter.kind,
    });
    input.addEventListener("change", () => refine({ kind }));
    byId("kinds").append(element("label", "", input, kind));
  }
}

function offerGuests() {
  const menu = /** @type {HTMLSelectElement} */ (byId("guest"));
  menu.add(new Option("All guests", ""));
  for (const { name, notes } of timeline.guests) menu.add(new Option(visible([name, ...notes].join(" "))));
  menu.addEventListener("change", () => refine({ guest: timeline.guests[menu.selectedIndex - 1] ?? null }));
  menu.hidden = timeline.guests.length < 2;
  document.body.classList.toggle("one-guest", timeline.guests.length < 2);
  document.body.classList.toggle(
    "named",
    timeline.guests.some(({ short }) => short.length > 4),
  );
}

function offerDivider() {
  const [divider, main] = [byId("divider"), byId("main")];
  /** @param {number} x where the divider is to be */
  const move = (x) => {
    const { right, width } = main.getBoundingClientRect();
    const share = (100 * Math.min(Math.max(right - x, NARROWEST), width - NARROWEST)) / width;
    main.style.setProperty("--side", `${share}%`);
    divider.ariaValueNow = share.toFixed(0);
  };
  divider.addEventListener("pointerdown", (event) => divider.setPointerCapture(event.pointerId));
  divider.addEventListener("pointermove", (event) => event.buttons === 1 && move(event.clientX));
  divider.addEventListener("keydown", ({ key }) => {
    const step = { ArrowLeft: -DIVIDER_STEP, ArrowRight: DIVIDER_STEP }[key];
    if (step) move(divider.getBoundingClientRect().right + step);
  });
}

function listen() {
  const dark = matchMedia("(prefers-color-scheme: dark)");
  dark.addEventListener("change", () => overview.draw());
  byId("theme").addEventListener("click", () => {
    const { style } = document.documentElement;
    style.colorScheme =
      (style.colorScheme || (dark.matches ? "dark" : "light")) === "dark" ? "light" : "dark";
    overview.draw();
  });
  byId("close").addEventListener("click", () => setDetailOpen(false));
  byId("tool").addEventListener("click", () => {
    refine({ tool: null });
    byId("list").focus();
  });
  byId("order").addEventListener("click", () => refine({ slowestFirst: !filter.slowestFirst }));
  byId("previous").addEventListener("click", () => stepMatch(-1));
  byId("next").addEventListener("click", () => stepMatch(1));
  search.addEventListener("input", () => refine({ pattern: patternFor(search.value) }));
  document.addEventListener("keydown", (event) => {
    const isSearching = event.target === search;
    if (event.key === "/" && !isSearching) {
      search.select();
      search.focus();
    } else if (isSearching && !event.isComposing && event.key === "ArrowDown") {
      byId("list").focus();
    } else if (isSearching && !event.isComposing && event.key === "Enter") {
      stepMatch(event.shiftKey ? -1 : 1);
    } else if (!isSearching && filter.pattern && /^n$/i.test(event.key) && !event.ctrlKey && !event.metaKey) {
      stepMatch(event.key === "N" ? -1 : 1);
    } else if (event.key === "Escape" && !isSearching) {
      setDetailOpen(false);
    } else {
      return;
    }
    event.preventDefault();
  });
}

// Puts the parts together, and handles the keyboard, the filters and the buttons.

import { showDetail } from "./detail.js";
import { KINDS, patternFor, select } from "./filter.js";
import { load } from "./model.js";
import { Overview } from "./overview.js";
import { showSummary } from "./summary.js";
import { byId, counted, element, visible } from "./text.js";
import { markPickedTool, showTools } from "./tools.js";
import { Waterfall } from "./waterfall.js";

const timeline = load();
/** @type {import("./filter.js").Filter} */
const filter = { kind: "All", guest: null, tool: null, pattern: null };
const search = /** @type {HTMLInputElement} */ (byId("search"));
const overview = new Overview(timeline, (time) => waterfall.jump(time));
const waterfall = new Waterfall(timeline, {
  choose(row, open) {
    if (open) setDetailOpen(true);
    if (!byId("detail").hidden) showDetail(row, timeline, filter.pattern);
  },
  frame: (from, to) => overview.frame(from, to),
});

showSummary(timeline);
showTools(timeline.rows, (tool) => refine({ tool: filter.tool === tool ? null : tool }));
offerKinds();
offerGuests();
listen();
refine({});

/** @param {Partial<import("./filter.js").Filter>} change */
function refine(change) {
  const rows = select(timeline.rows, Object.assign(filter, change));
  const total = counted(timeline.rows.length, "row");
  byId("count").textContent =
    rows.length === timeline.rows.length ? total : `${counted(rows.length)} of ${total}`;
  byId("nothing").hidden = rows.length > 0;
  byId("window").hidden = rows.length === 0;
  byId("tool").hidden = filter.tool === null;
  byId("tool").textContent = `✕ ${visible(filter.tool ?? "")}`;
  markPickedTool(filter.tool);
  overview.show(rows);
  waterfall.show(rows, filter.pattern);
  if (waterfall.chosen < 0) setDetailOpen(false);
}

/** @param {boolean} open */
function setDetailOpen(open) {
  if (!open && byId("detail").contains(document.activeElement)) byId("list").focus();
  byId("detail").hidden = !open;
  byId("tools").hidden = open;
}

function offerKinds() {
  for (const [kind, isOfKind] of Object.entries(KINDS)) {
    if (kind === "Output" && !timeline.rows.some(isOfKind)) continue;
    const input = Object.assign(element("input", ""), {
      type: "radio",
      name: "kind",
      checked: kind === filter.kind,
    });
    input.addEventListener("change", () => refine({ kind }));
    byId("kinds").append(element("label", "", input, kind));
  }
}

function offerGuests() {
  const menu = /** @type {HTMLSelectElement} */ (byId("guest"));
  menu.add(new Option("All guests", ""));
  for (const guest of timeline.guests.keys()) menu.add(new Option(`Guest ${guest}`, String(guest)));
  menu.addEventListener("change", () => refine({ guest: menu.value === "" ? null : Number(menu.value) }));
  menu.hidden = timeline.guests.size < 2;
  document.body.classList.toggle("one-guest", timeline.guests.size < 2);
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
  search.addEventListener("input", () => refine({ pattern: patternFor(search.value) }));
  document.addEventListener("keydown", (event) => {
    const isSearching = event.target === search;
    if (event.key === "/" && !isSearching) {
      search.select();
      search.focus();
    } else if (isSearching && !event.isComposing && (event.key === "Enter" || event.key === "ArrowDown")) {
      byId("list").focus();
    } else if (event.key === "Escape" && !isSearching) {
      setDetailOpen(false);
    } else {
      return;
    }
    event.preventDefault();
  });
}

// Counts and latency for each tool.

import { isCall, total } from "./model.js";
import { percentile, slowest, sortedLatencies } from "./summary.js";
import { button, byId, counted, element, tag, toned } from "./text.js";

/** @typedef {{pick: (tool: string) => void, open: (row: import("./model.js").Row) => void}} ToolActions */

/** A guest can make up any number of names. */
const MOST_TOOLS = 200;

/**
 * @param {import("./model.js").Row[]} rows
 * @param {ToolActions} on
 */
export function showTools(rows, on) {
  /** @type {Map<string, import("./model.js").Row[]>} */
  const byTool = new Map();
  for (const row of rows) {
    const name = row.first.tool ?? row.response?.tool ?? null;
    // A task's failure is told in the answer to a later request.
    if (name === null || !(isCall(row) || row.response?.errors)) continue;
    if (!byTool.has(name)) byTool.set(name, []);
    byTool.get(name)?.push(row);
  }
  const tools = [...byTool].sort(([, one], [, other]) => other.length - one.length);
  const most = tools[0]?.[1].length ?? 0;
  byId("tool-rows").replaceChildren(
    ...tools.slice(0, MOST_TOOLS).flatMap(([name, rounds]) => toolRows(name, rounds, most, on)),
  );
  if (tools.length === 0 || tools.length > MOST_TOOLS) {
    const note =
      tools.length === 0 ? "No tool was called." : `And ${counted(tools.length - MOST_TOOLS)} more.`;
    byId("tool-rows").append(element("tr", "", element("th", "", note)));
  }
}

/** @param {string | null} tool */
export function markPickedTool(tool) {
  for (const name of byId("tool-rows").querySelectorAll("button"))
    if (name.value) name.ariaPressed = String(name.value === tool);
}

/**
 * @param {string} name
 * @param {import("./model.js").Row[]} rounds
 * @param {number} most the number of rows that fills the bar
 * @param {ToolActions} on
 * @returns {HTMLElement[]}
 */
function toolRows(name, rounds, most, on) {
  const picker = button("", name, () => on.pick(name));
  picker.value = name;
  picker.title = picker.textContent ?? "";

  const [calls, errors] = [total(rounds, "calls"), total(rounds, "errors")];
  const [blocked, redactions] = [total(rounds, "blocked"), total(rounds, "redactions")];
  const share = element("div", "share");
  for (const [tone, count] of /** @type {const} */ ([
    ["ok", calls - errors],
    ["error", errors],
    ["blocked", blocked],
  ])) {
    if (count > 0) share.appendChild(toned(tone, element("i", ""))).style.width = `${(count / most) * 100}%`;
  }
  const tags = element("div", "tags");
  if (errors > 0) tags.append(tag("error", counted(errors, "error")));
  if (blocked > 0) tags.append(tag("blocked", `${counted(blocked)} blocked`));
  if (redactions > 0) tags.append(tag("redacted", `${counted(redactions)} redacted`));

  const heading = element("th", "", picker);
  heading.scope = "row";
  const timed = rounds.filter(isCall);
  const latencies = sortedLatencies(timed);
  const figures = [
    counted(calls),
    ...[0.5, 0.95].map((fraction) => percentile(latencies, fraction)),
    slowest(timed, on.open),
  ];
  const outcomes = element("td", "outcomes", share, tags);
  outcomes.colSpan = 1 + figures.length;
  return [
    element("tr", "", heading, ...figures.map((figure) => element("td", "", figure))),
    element("tr", "", outcomes),
  ];
}

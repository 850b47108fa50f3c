// Counts and latency for each tool.

import { hasFailed, isBlocked, isCall, redactionsIn } from "./model.js";
import { percentile, sortedLatencies } from "./summary.js";
import { byId, counted, element, tag, toned } from "./text.js";

/** A guest can make up any number of names. */
const MOST_TOOLS = 200;

/** @type {(row: import("./model.js").Row) => boolean} */
const isLastRound = (row) => !row.continued;

/**
 * @param {import("./model.js").Row[]} rows
 * @param {(tool: string) => void} pick
 */
export function showTools(rows, pick) {
  /** @type {Map<string, import("./model.js").Row[]>} */
  const byTool = new Map();
  for (const row of rows.filter(isCall)) {
    const name = row.first.tool ?? "";
    if (!byTool.has(name)) byTool.set(name, []);
    byTool.get(name)?.push(row);
  }
  const tools = [...byTool].map(([name, rounds]) => ({ name, rounds, calls: rounds.filter(isLastRound) }));
  tools.sort((one, other) => other.calls.length - one.calls.length);
  const most = tools[0]?.calls.length ?? 0;
  byId("tool-rows").append(...tools.slice(0, MOST_TOOLS).flatMap((tool) => toolRows(tool, most, pick)));
  if (tools.length === 0 || tools.length > MOST_TOOLS) {
    const note =
      tools.length === 0 ? "No tool was called." : `And ${counted(tools.length - MOST_TOOLS)} more.`;
    byId("tool-rows").append(element("tr", "", element("th", "", note)));
  }
}

/** @param {string | null} tool */
export function markPickedTool(tool) {
  for (const button of byId("tool-rows").querySelectorAll("button"))
    button.ariaPressed = String(button.value === tool);
}

/**
 * @param {{name: string, rounds: import("./model.js").Row[], calls: import("./model.js").Row[]}} tool
 * @param {number} most the number of calls that fills the bar
 * @param {(tool: string) => void} pick
 * @returns {HTMLElement[]}
 */
function toolRows({ name, rounds, calls }, most, pick) {
  const button = element("button", "", name);
  button.value = name;
  button.title = button.textContent ?? "";
  button.addEventListener("click", () => pick(name));

  const [errors, blocked] = [calls.filter(hasFailed).length, calls.filter(isBlocked).length];
  const redactions = rounds.reduce((sum, row) => sum + redactionsIn(row), 0);
  const share = element("div", "share");
  for (const [tone, count] of /** @type {const} */ ([
    ["ok", calls.length - errors - blocked],
    ["error", errors],
    ["blocked", blocked],
  ])) {
    if (count > 0) share.appendChild(toned(tone, element("i", ""))).style.width = `${(count / most) * 100}%`;
  }
  const tags = element("div", "tags");
  if (errors > 0) tags.append(tag("error", counted(errors, "error")));
  if (blocked > 0) tags.append(tag("blocked", `${counted(blocked)} blocked`));
  if (redactions > 0) tags.append(tag("redacted", `${counted(redactions)} redacted`));

  const heading = element("th", "", button);
  heading.scope = "row";
  const latencies = sortedLatencies(rounds);
  const figures = [
    counted(calls.length),
    ...[0.5, 0.95, 1].map((fraction) => percentile(latencies, fraction)),
  ];
  const outcomes = element("td", "outcomes", share, tags);
  outcomes.colSpan = 1 + figures.length;
  return [
    element("tr", "", heading, ...figures.map((figure) => element("td", "", figure))),
    element("tr", "", outcomes),
  ];
}

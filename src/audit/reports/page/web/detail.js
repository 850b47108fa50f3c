// Everything that is known about one row, payloads included.

import { countIn, labelsOf, nameOf, partsOf, reasonFor } from "./model.js";
import { Pane, readMessage, readText } from "./payload.js";
import { button, byId, clock, counted, day, duration, element, isPauseDue, pause, tag } from "./text.js";

/** @type {Record<string, string>} */
const DECIDERS = {
  operator: "the operator",
  always: 'the operator\'s earlier "always"',
  client: "the client's user",
  nobody: "nobody could be asked",
};

export class Detail {
  /** @param {import("./model.js").Timeline} timeline */
  constructor(timeline) {
    this.timeline = timeline;
    /** @type {RegExp | null} */
    this.pattern = null;
    /** @type {Pane[]} a new list for each row, so that work for an earlier row can tell */
    this.panes = [];
    /** @type {HTMLElement | null} the match that was last gone to */
    this.mark = null;
  }

  /**
   * Shows a row, at its first match of `pattern`.
   * @param {import("./model.js").Row} row
   * @param {RegExp | null} pattern
   */
  async show(row, pattern) {
    /** @type {Pane[]} */
    const panes = [];
    Object.assign(this, { panes, pattern, mark: null });
    const tags = labelsOf(row, this.timeline).map(([tone, label]) => tag(tone, label));
    const body = element("div", "", element("div", "tags", ...tags), this.facts(row));
    byId("detail-title").replaceChildren(element("span", "", nameOf(row)));
    byId("detail-body").replaceChildren(body);
    byId("detail").scrollTop = 0;
    for (const part of partsOf(row)) await this.addSection(body, panes, part);
    if (panes === this.panes) await this.step(1);
  }

  /**
   * Goes to the next match, or to the one before.
   * @param {1 | -1} direction
   * @returns {Promise<boolean>} false if this row has no more
   */
  async step(direction) {
    const { panes, pattern, mark } = this;
    const places = panes.flatMap((pane) => pane.pieces.map(({ text }, index) => ({ pane, text, index })));
    const here = places.findIndex(({ pane, index }) => mark && pane.blocks[index]?.contains(mark));
    for (let at = Math.max(here, 0); pattern && panes === this.panes; at += direction) {
      const place = places[at];
      if (!place) break;
      const block = pattern.test(place.text) ? place.pane.block(place.index) : undefined;
      const marks = [...(block?.querySelectorAll("mark") ?? [])];
      const next =
        at === here ? marks[(mark ? marks.indexOf(mark) : -1) + direction] : marks.at(Math.min(direction, 0));
      if (next) {
        mark?.classList.remove("current");
        this.mark = next;
        next.classList.add("current");
        // Its neighbours are laid out first, or they would move it when they are.
        for (const offset of [-1, 1]) place.pane.block(place.index + offset);
        next.scrollIntoView({ block: "center" });
        return true;
      }
      if (isPauseDue(place.text.length)) await pause();
    }
    return panes !== this.panes;
  }

  /**
   * @param {import("./model.js").Row} row
   * @returns {HTMLElement}
   */
  facts(row) {
    const { first, response, guest } = row;
    const { sessions } = this.timeline;
    const session = sessions[first.session];
    const masked = countIn(row, "masked");
    /** @type {[string, string | false | null | undefined][]} */
    const facts = [
      ["When", `${day(row.start)}, ${clock(row.start)}`],
      ["Session", sessions.length > 1 && `${session?.id} ${session?.name}`],
      ["Guest", session?.mode === "share" && guest && [guest.name, ...guest.notes].join(" ")],
      ["Server", first.server !== session?.name && first.server],
      ["Method", first.method],
      ["Id", first.id],
      ["Took", row.latency !== null && duration(row.latency)],
      ["Rule", first.rule ?? response?.rule],
      ["Reason", reasonFor(row)],
      ["Code", first.verdict !== "blocked" && response?.code?.toString()],
      [first.verdict === "blocked" ? "Denied by" : "Approved by", DECIDERS[first.decidedBy ?? ""]],
      [
        "Redacted",
        partsOf(row)
          .flatMap((part) => part.kinds?.split(",") ?? [])
          .join(", "),
      ],
      ["Masked here", masked > 0 && counted(masked, "secret")],
    ];
    const list = element("dl", "");
    for (const [label, value] of facts) {
      if (value) list.append(element("dt", "", label), element("dd", "", value));
    }
    return list;
  }

  /**
   * @param {HTMLElement} body
   * @param {Pane[]} panes
   * @param {import("./model.js").RecordedEvent} part
   */
  async addSection(body, panes, part) {
    const isMessage = part.verdict !== null && part.kind !== "network";
    const text = isMessage ? (part.payload ?? part.preview) : part.detail;
    const title = isMessage ? part.kind.charAt(0).toUpperCase() + part.kind.slice(1) : "Text";
    const size = element("span", "", part.size === null || !isMessage ? "" : counted(part.size, "byte"));
    const heading = element("h3", "", title, size);
    const notes = isMessage ? notesOn(part, this.timeline) : part.cut ? [CUT] : [];
    body.append(heading, ...notes.map((note) => element("p", "note", note)));
    if (!text) return;

    const isJson = isMessage && part.kind !== "unreadable";
    const { asJson, asText } = isJson ? await readMessage(text) : { asJson: [], asText: readText(text) };
    const { pattern } = this;
    const isTextFirst = asText.length > 0 && (!pattern || !isJson || (await hasMatch(asText, pattern)));
    const place = panes.length;
    let pane = new Pane(isTextFirst ? asText : asJson, pattern);
    body.append(pane.element);
    panes.push(pane);
    if (asText.length > 0 && asJson.length > 0) {
      const other = button("", isTextFirst ? "Show JSON" : "Show text", () => {
        const old = pane;
        pane = panes[place] = new Pane(old.pieces === asText ? asJson : asText, pattern);
        old.element.replaceWith(pane.element);
        other.textContent = pane.pieces === asText ? "Show JSON" : "Show text";
        pane.fill();
      });
      heading.append(other);
    }
    const copy = button("", "Copy", async () => {
      await navigator.clipboard.writeText(pane.pieces.map((piece) => piece.text).join(""));
      copy.textContent = "Copied";
    });
    heading.append(copy);
    await pane.fill();
  }
}

const CUT = "This was cut; only its start is here.";

/**
 * How what is shown of a message differs from what was sent.
 * @param {import("./model.js").RecordedEvent} part
 * @param {import("./model.js").Timeline} timeline
 * @returns {string[]}
 */
function notesOn(part, timeline) {
  const notes = [];
  if (part.revealed > 0) {
    notes.push(
      `The client got ${counted(part.revealed, "real secret")}. Only this record has markers in their place.`,
    );
  } else if (part.masked > 0 && !part.toClient && part.verdict === "forwarded") {
    notes.push(
      `The server got ${counted(part.masked, "real secret")}. Only this record has markers in their place.`,
    );
  }
  if (part.redactions > 0 && part.payload !== null) {
    notes.push(
      `As the server sent it. The client got it with ${counted(part.redactions, "value")} redacted.`,
    );
  }
  if (part.cut) {
    notes.push(CUT);
  } else if (part.payload === null) {
    const why =
      timeline.origin.source === "database" ? "--audit full keeps payloads." : "A wirelog holds no payloads.";
    notes.push(`${part.preview ? "A preview of the arguments." : "Not recorded."} ${why}`);
  }
  return notes;
}

/**
 * @param {import("./payload.js").Piece[]} pieces
 * @param {RegExp} pattern
 * @returns {Promise<boolean>}
 */
async function hasMatch(pieces, pattern) {
  for (const { text } of pieces) {
    if (pattern.test(text)) return true;
    if (isPauseDue(text.length)) await pause();
  }
  return false;
}

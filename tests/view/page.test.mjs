// The timeline page in a real browser. `.ci/parts/record` runs this, and says where things are.

import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { copyFileSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { createRequire } from "node:module";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { after, test } from "node:test";
import { pathToFileURL } from "node:url";

const { chromium, firefox } = createRequire(import.meta.url)("playwright-core");
const { MCPWIRE, MOCK_SERVER, BROWSER } = process.env;
const HOSTILE = `</script><img src=x onerror="document.title='taken'"><!--<script>`;

const folder = mkdtempSync(join(tmpdir(), "mcpwire-view-"));
const env = { ...process.env, HOME: folder, MCPWIRE_DB: join(folder, "audit.db") };
// Firefox cannot be told a theme for one page, so it is dark throughout.
const firefoxUserPrefs = {
  "ui.systemUsesDarkTheme": 1,
  "layout.css.prefers-color-scheme.content-override": 0,
};
const browser = await (BROWSER.includes("firefox")
  ? firefox.launch({ channel: "moz-firefox", executablePath: BROWSER, firefoxUserPrefs })
  : chromium.launch({ executablePath: BROWSER }));
after(async () => {
  await browser.close();
  rmSync(folder, { recursive: true });
});

/**
 * Makes the page for `source` and opens it. The test fails if the page errs or asks for anything.
 * @param {import("node:test").TestContext} context
 * @param {string[]} source
 * @param {object} [options]
 */
async function open(context, source, options = {}) {
  const file = join(folder, "page.html");
  execFileSync(MCPWIRE, ["view", ...source, "--output", file], { env, stdio: "pipe" });
  const page = await browser.newPage({ viewport: { width: 1360, height: 860 }, ...options });
  /** @type {string[]} */
  const troubles = [];
  page.on("pageerror", (error) => troubles.push(error.message));
  page.on("console", (message) => troubles.push(message.text()));
  page.on("request", (request) => request.isNavigationRequest() || troubles.push(request.url()));
  context.after(async () => {
    await page.close();
    assert.deepEqual(troubles, []);
  });
  await page.goto(pathToFileURL(file).href);
  await settled(page);
  return page;
}

/** @type {(page: any) => Promise<unknown>} */
const settled = (page) => page.waitForSelector("#list[aria-busy=false]", { state: "attached" });

/**
 * Records a session of real calls.
 * @param {string[]} flags
 * @param {[string, object][]} calls
 */
async function record(flags, calls) {
  const child = spawn(MCPWIRE, ["wrap", "--quiet", ...flags, "--", MOCK_SERVER], {
    env,
    stdio: ["pipe", "pipe", "ignore"],
  });
  const replies = createInterface(child.stdout)[Symbol.asyncIterator]();
  for (const [id, [name, args]] of calls.entries()) {
    child.stdin.write(
      `${JSON.stringify({ jsonrpc: "2.0", id, method: "tools/call", params: { name, arguments: args } })}\n`,
    );
    await replies.next();
  }
  child.stdin.end();
  await once(child, "close");
}

/**
 * A wirelog as MCPWire writes one.
 * @param {object[]} lines
 * @param {string} [tail]
 * @returns {string} its path
 */
function wirelog(lines, tail = "") {
  const policy = { allow: "read_file,list_directory", deny: null, confirm: false };
  const meta = {
    t: "meta",
    v: 1,
    name: "files",
    ticket: "",
    cmd: "npx server",
    policy,
    redact: true,
    ttlMs: 18e5,
    maxCalls: null,
  };
  const text = [meta, ...lines].map((line, index) => `${JSON.stringify({ ts: 178e10 + index, ...line })}\n`);
  writeFileSync(join(folder, "session.wirelog"), text.join("") + tail);
  return join(folder, "session.wirelog");
}

/** @type {(page: any) => Promise<Record<string, string>>} */
const totals = (page) =>
  page.$$eval("#totals > div", (all) =>
    Object.fromEntries(all.map((one) => [one.firstChild.textContent, one.lastChild.textContent])),
  );
/** @type {(page: any) => Promise<string[]>} */
const names = (page) => settled(page).then(() => page.locator("#rows .name").allTextContents());

await record(
  ["--deny", "write_file", "--redact-secrets"],
  [
    ["echo", { text: HOSTILE }],
    ["echo", { text: "write to root@corp.example.com" }],
    ["fail", { text: "no such table" }],
    ["write_file", { path: "x", content: "Привет" }],
    [HOSTILE, { text: "\u202eevil\u3164\u{e0100}" }],
    ["raw", { stderr: `${HOSTILE}\n` }],
    ["big", { bytes: 200_000 }],
  ],
);

test("the totals, settings and tools are those of the session", async (context) => {
  const page = await open(context, []);
  const { "Median call": median, "Slowest call": _, ...counts } = await totals(page);
  assert.deepEqual(counts, { "Calls run": "6", Errors: "2", Blocked: "1", Redacted: "1" });
  assert.match(median, /^[\d.]+ (µs|ms|s)$/);
  assert.match(await page.textContent("#settings"), /deny write_file.*redaction on/);
  assert.match(await page.innerText("#tool-rows"), /^echo\s+2\s.*\s+1 redacted\s/);
});

test("markup in a payload, a tool's name or the server's output stays text", async (context) => {
  const page = await open(context, []);
  await page.fill("#search", "</script>");
  assert.deepEqual((await names(page)).sort(), [HOSTILE, "echo", "raw", "stderr"]);
  for (const row of await page.getByRole("listbox").getByRole("option").all()) {
    await row.click();
    assert.ok((await page.textContent("#detail")).includes(HOSTILE));
    assert.doesNotMatch(await page.textContent("#detail"), /\u202e|\u3164|\u{e0100}/u);
  }
  assert.equal(await page.locator("img").count(), 0);
  assert.match(await page.title(), /mcpwire$/);
});

test("filters and search narrow the rows together", async (context) => {
  const page = await open(context, []);
  await page.getByRole("radio", { name: "Blocked" }).check();
  assert.deepEqual(await names(page), ["write_file"]);
  await page.getByRole("radio", { name: "Calls" }).check();
  await page.fill("#search", "пРИВЕТ");
  assert.deepEqual(await names(page), ["write_file"]);
  await page.fill("#search", "LOREM ipsum");
  assert.deepEqual(await names(page), ["big"]);
  await page.getByRole("button", { name: "echo", exact: true }).click();
  assert.ok(await page.isVisible("#nothing"));
  await page.fill("#search", "");
  assert.deepEqual(await names(page), ["echo", "echo"]);
});

test("the keyboard alone finds a call, opens it and closes it", async (context) => {
  const page = await open(context, []);
  await page.keyboard.type("/echo");
  for (const key of ["ArrowDown", "ArrowDown", "Enter"]) await page.keyboard.press(key);
  assert.match(await page.textContent("#detail"), /Redactedemail.*Request.*root@corp.*Response/s);
  await page.keyboard.press("Home");
  assert.ok((await page.textContent("#detail")).includes(HOSTILE));
  await page.keyboard.press("Escape");
  assert.ok(await page.isVisible("#tools"));
});

test("a search finds the words on the screen, and a row gives its reason", async (context) => {
  const page = await open(context, []);
  await page.fill("#search", "blocked");
  assert.deepEqual(await names(page), ["write_file"]);
  assert.match(await page.textContent("#rows .reason"), /'write_file' is not allowed/);
  await page.fill("#search", "no such table");
  await settled(page);
  assert.equal(await page.textContent("#rows .reason"), "no such table");
});

test("a file is shown and copied as its text, and its secrets as having reached the client", async (context) => {
  const [db, path] = [join(folder, "file.db"), join(folder, ".env")];
  const token = `ghp_${"Zq8Lw3Kd7Rt2Vb9Xn4Hs6Jm1Pc5Fy0Ga8Ue3"}`;
  writeFileSync(path, `DIR="C:\\né"\r\nTOKEN=${token}\r\n`);
  const rules = 'version = 1\n[[argument]]\ntool = "write_file"\nname = "path"\nunder = "/srv"\n';
  writeFileSync(join(folder, "policy.toml"), rules);
  const flags = ["--db", db, "--max-message", "4KiB", "--rate", "100/s", "--allow-resource", "memo://*"];
  await record(
    [...flags, "--policy", join(folder, "policy.toml")],
    [
      ["read_file", { path }],
      ["big", { bytes: 9000 }],
    ],
  );
  const page = await open(context, ["--db", db]);
  assert.match(
    await page.textContent("#settings"),
    /resources memo:.*rate 100.*argument write_file: 'path'.*\/srv/,
  );
  assert.match(await page.textContent("#caveat"), /1 secret was masked in this record; the client got 1/);
  await page.getByRole("radio", { name: "Calls" }).check();
  assert.deepEqual(await page.locator("#rows .tag").allTextContents(), ["got 1 secret", "answer blocked"]);
  assert.match(await page.textContent("#rows .reason"), /too large/);

  await page.locator("#rows .name").first().click();
  assert.match(await page.textContent("#detail"), /The client got 1 real secret/);
  const text = 'DIR="C:\\né"\r\nTOKEN=[REDACTED_BY_MCPWIRE]\r\n';
  const pane = page.locator("#detail pre").last();
  assert.equal(await pane.textContent(), text.replaceAll("\r", ""));
  await page.evaluate(() => {
    navigator.clipboard.writeText = async (copied) => Object.assign(window, { copied });
  });
  await page.getByRole("button", { name: "Copy" }).last().click();
  assert.equal(await page.evaluate(() => window.copied), text);
  const before = (await pane.boundingBox()).width;
  await page.press("#divider", "ArrowLeft");
  assert.ok(before > 550 && (await pane.boundingBox()).width > before + 30);
});

test("16 MB cost only the pieces in view, and a search goes from match to match", async (context) => {
  const [db, path] = [join(folder, "large.db"), join(folder, "large.json")];
  const items = Array.from({ length: 330_000 }, (_, id) => ({
    id,
    name: id % 200_000 === 100_000 ? "needle" : "hay",
    ok: true,
  }));
  writeFileSync(path, JSON.stringify(items));
  await record(
    ["--db", db, "--max-payload", "32MiB"],
    [
      ["read_file", { path }],
      ["echo", { text: "a needle" }],
    ],
  );
  const page = await open(context, ["--db", db]);
  await page.evaluate(() => {
    let last = performance.now();
    window.longest = 0;
    setInterval(() => {
      window.longest = Math.max(window.longest, performance.now() - last);
      last = performance.now();
    }, 4);
  });
  await page.fill("#search", "needle");
  await settled(page);
  for (const before of ['"id":100000', '"id":300000', '"text"']) {
    await page.press("#search", "Enter");
    await page.waitForFunction((before) => {
      const mark = document.querySelector("mark.current");
      const { top } = mark?.getBoundingClientRect() ?? { top: -1 };
      return mark?.closest(".piece").textContent.includes(before) && top > 0 && top < innerHeight;
    }, before);
    assert.ok((await page.textContent("#detail")).length < 200_000);
    assert.equal(await page.evaluate(() => document.activeElement.id), "search");
  }
  await page.fill("#search", "");
  await settled(page);
  await page.locator("#rows .name", { hasText: "read_file" }).click();
  await page.getByRole("button", { name: "Show JSON" }).click();
  const pane = page.locator("#detail pre").last();
  await page.waitForFunction(
    (pre) => {
      pre.scrollTop = pre.scrollHeight;
      return pre.textContent.includes("329999");
    },
    await pane.elementHandle(),
  );
  context.diagnostic(
    `the tab was held for ${(await page.evaluate(() => window.longest)).toFixed(0)} ms at most`,
  );
});

const DAY = 864e5;
/** Two guests, over three days. */
const GUESTS = [
  { t: "peer", event: "connected", guest: 1, fingerprint: "#b7fe...59d" },
  { t: "peer", event: "connected", guest: 2, name: "Ada", server: "db" },
  ...[
    [1, 5],
    [2, 900],
    [1, 40],
  ].flatMap(([guest, ms], id) => [
    { t: "req", guest, id, call: id, tool: "search_the_whole_archive" },
    { t: "redacted", guest, id, count: 1, kinds: ["email"] },
    { t: "res", guest, id, call: id, ok: ms !== 40, ms, tool: "search_the_whole_archive" },
  ]),
  { t: "blocked", guest: 1, id: 9, tool: "search_the_whole_archive", rule: "rate" },
  { t: "peer", event: "disconnected", guest: 1, ts: 178e10 + DAY },
  { t: "end", reason: "user", ts: 178e10 + 3 * DAY },
];

test("totals and tools follow the guest, and the slowest call is a click away", async (context) => {
  const page = await open(context, [wirelog(GUESTS)]);
  assert.match(await page.textContent("#lanes"), /Ada.*db · 7[12]h/);
  assert.match(await page.textContent("#lanes"), /#b7fe\.\.\.59d · 2[34]h/);
  assert.match(await page.innerText("#tool-rows"), /^search\w+\s+3\s/);
  await page.click("#order");
  await settled(page);
  assert.deepEqual((await page.locator("#rows .took").allTextContents()).slice(0, 3), [
    "900 ms",
    "40 ms",
    "5 ms",
  ]);

  await page.selectOption("#guest", { label: "Guest 1 #b7fe...59d" });
  await settled(page);
  const { Guests, "Calls run": calls, Blocked } = await totals(page);
  assert.deepEqual([Guests, calls, Blocked], ["1", "2", "1"]);
  assert.match(await page.innerText("#tool-rows"), /^search\w+\s+2\s/);
  await page.fill("#search", "b7fe");
  assert.equal((await names(page)).length, 5);
  await page.getByRole("radio", { name: "Blocked" }).check();
  await page.click("#tool-rows .link");
  assert.match(await page.textContent("#detail"), /Took40 ms/);
});

test("at 960 px nothing is clipped, rows have their date, and tags can be read in both themes", async (context) => {
  const page = await open(context, [wirelog(GUESTS)], { viewport: { width: 960, height: 800 } });
  const clipped = await page.$$eval("#rows :is(.name, .what, .time, .guest)", (all) =>
    all.filter((part) => part.scrollWidth > part.clientWidth).map((part) => part.textContent),
  );
  assert.deepEqual(clipped, []);
  assert.match(await page.textContent("#rows .time"), /May.* \d\d:\d\d:\d\d$/);
  for (const _ of ["light", "dark"]) {
    const contrasts = await page.$$eval("#rows .tag", (tags) => {
      const context = document.createElement("canvas").getContext("2d", { willReadFrequently: true });
      const luminance = (...colours) => {
        for (const colour of colours) Object.assign(context, { fillStyle: colour }).fillRect(0, 0, 1, 1);
        const [red, green, blue] = [...context.getImageData(0, 0, 1, 1).data].map((value) =>
          value <= 10 ? value / 255 / 12.92 : ((value / 255 + 0.055) / 1.055) ** 2.4,
        );
        return 0.2126 * red + 0.7152 * green + 0.0722 * blue + 0.05;
      };
      const card = getComputedStyle(document.getElementById("timeline")).backgroundColor;
      return tags
        .map((tag) => getComputedStyle(tag))
        .map((style) => luminance(style.color) / luminance(card, style.backgroundColor));
    });
    assert.ok(
      contrasts.length > 3 && contrasts.every((ratio) => Math.max(ratio, 1 / ratio) >= 5),
      `${contrasts}`,
    );
    await page.click("#theme");
  }
});

test("a day of sessions is one page, with each answer beside its own request", async (context) => {
  const db = ["--db", join(folder, "day.db")];
  await record(db, [["fail", { text: "first" }]]);
  await record(db, [["echo", { text: "second" }]]);
  const page = await open(context, [...db, "--since", "1d"]);
  assert.equal(await page.textContent("#name"), "2 sessions");
  assert.equal((await totals(page))["Calls run"], "2");
  await page.getByRole("radio", { name: "Errors" }).check();
  assert.deepEqual(await names(page), ["fail"]);
});

test("the page follows the system's theme until it is switched, and fits a phone", async (context) => {
  const page = await open(context, [], { colorScheme: "dark", viewport: { width: 390, height: 800 } });
  const red = () => page.evaluate(() => Number(/\d+/.exec(getComputedStyle(document.body).backgroundColor)));
  assert.ok((await red()) < 50);
  await page.click("#theme");
  assert.ok((await red()) > 200);
  const overflow = (root) => root.scrollWidth - root.clientWidth;
  assert.equal(await page.$eval("html", overflow), 0);
});

test("MCPWire's wirelog is shown, up to its torn last line", async (context) => {
  const call = { t: "req", id: 1, method: "tools/call", tool: "read_file", argsPreview: '{"path":"a\ud83d' };
  const lines = [
    { t: "peer", event: "connected", fingerprint: "#4e2d...a84" },
    { t: "req", id: 0, method: "initialize" },
    call,
    { t: "redacted", id: 1, count: 2, kinds: ["email"] },
    { t: "res", id: 1, ok: true, ms: 2, tool: "read_file" },
    { ...call, id: 2, tool: "write_file" },
    { t: "blocked", tool: "write_file", reason: "firewall" },
    { t: "blocked", tool: "move_file", reason: "firewall" },
    { t: "from-the-future" },
    { ...call, id: 3 },
  ];
  const page = await open(context, [wirelog(lines, '{"ts":1780000000100,"t":"re')]);
  assert.deepEqual(await totals(page), {
    Guests: "1",
    "Calls run": "2",
    Errors: "0",
    Blocked: "2",
    Redacted: "2",
    "Median call": "2 ms",
    "Slowest call": "2 ms",
  });
  assert.deepEqual(await page.locator("#rows .tag").allTextContents(), [
    "2 redacted",
    "blocked",
    "blocked",
    "no answer",
  ]);
  assert.match(await page.textContent("#lanes"), /#4e2d\.\.\.a84/);
  assert.match(await page.textContent("#caveat"), /1 unreadable line/);
});

test("what 0.1.0 recorded without call ids is shown with each answer beside its request", async (context) => {
  for (const name of ["audit.db", "share.wirelog"]) {
    copyFileSync(new URL(`../golden/0.1.0/${name}`, import.meta.url), join(folder, `old-${name}`));
  }
  for (const source of [
    ["ef12", "--db", join(folder, "old-audit.db")],
    [join(folder, "old-share.wirelog")],
  ]) {
    const page = await open(context, source);
    await page.getByRole("radio", { name: "Calls" }).check();
    const rows = await page.$$eval("#rows [role=option]", (all) =>
      all.map((row) => [...row.querySelectorAll(".name, .tag")].map((part) => part.textContent).join(" ")),
    );
    // Both guests used the id 2 at once, and one of them used it again.
    assert.equal(
      rows.join(", "),
      "sleep, echo 1 redacted, fail error, write_file blocked, hang cancelled, echo, ask, raw, raw, raw",
    );
    await page.locator("#rows .name", { hasText: "sleep" }).click();
    assert.match(await page.textContent("#detail"), /Took401 ms/);
  }
});

test("a call of two rounds is two rows and one call", async (context) => {
  const round = { call: 7, method: "tools/call", tool: "book" };
  const lines = [1, 2].flatMap((id) => [
    { t: "req", id, ...round },
    { t: "res", id, ok: id === 1, ms: 1, ...round },
  ]);
  const page = await open(context, [wirelog(lines)]);
  assert.deepEqual(await names(page), ["book", "book"]);
  assert.equal((await totals(page))["Calls run"], "1");
  assert.match(await page.innerText("#tool-rows"), /^book\s+1\s.*\s+1 error/);
});

test("a session in which nothing happened still makes a page", async (context) => {
  const page = await open(context, [wirelog([])]);
  assert.equal(await page.textContent("#count"), "0 rows");
});

test("100,000 events cost only the elements in view, and each can be reached", async (context) => {
  const lines = Array.from({ length: 50_000 }, (_, id) => [
    { t: "req", id, method: "tools/call", tool: `tool_${id % 9}`, argsPreview: `{"path":"/notes/${id}.md"}` },
    { t: "res", id, ok: id % 100 !== 0, ms: 1, tool: `tool_${id % 9}` },
  ]);
  const page = await open(context, [wirelog(lines.flat())]);
  assert.equal((await totals(page)).Errors, "500");
  assert.ok((await page.locator("*").count()) < 1000);
  await page.press("#list", "End");
  assert.match(await page.textContent("[aria-selected=true]"), /49999\.md/);
  await page.click("#canvas");
  await page
    .locator("#rows code", { hasText: /\/2[45]\d{3}\.md/ })
    .first()
    .waitFor();

  const figures = await page.evaluate(async () => {
    const [list, search] = ["list", "search"].map((id) => document.getElementById(id));
    /** @type {(act: (round: number) => void) => Promise<string>} */
    const median = async (act) => {
      const times = [];
      for (let round = 0; round < 21; round++) {
        const began = performance.now();
        act(round);
        while (list.ariaBusy === "true") await new Promise((resolve) => setTimeout(resolve));
        list.getBoundingClientRect();
        times.push(performance.now() - began);
      }
      return times.sort((one, other) => one - other)[10].toFixed(1);
    };
    const scroll = await median((round) => {
      list.scrollTop = round * 50_000;
      list.dispatchEvent(new Event("scroll"));
    });
    const keystroke = await median((round) => {
      search.value = `/${31_000 + round}.MD`;
      search.dispatchEvent(new Event("input"));
    });
    return `a scrolled frame ${scroll} ms, a search ${keystroke} ms`;
  });
  context.diagnostic(figures);
  assert.equal(await page.textContent("#count"), "1 of 50,000 rows");
});

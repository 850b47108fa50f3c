//! The timeline: one HTML file that holds its style, its script and a session's events.

mod call_ids;
mod translate;
mod wirelog;

use std::collections::HashSet;
use std::io::{self, Write};

use mcpwire_engine::text::is_invisible;
use serde_json::json;

use self::call_ids::CallIds;
use super::json::write_in_page;
use crate::audit::event::{Direction, Event, Kind, Verdict};
use crate::audit::{Archive, Filter, Selection, SessionRow};
pub use wirelog::Wirelog;

const HTML: &str = include_str!("web/page.html");
const STYLE: &str = include_str!("web/page.css");
/// Each module comes after those that it imports.
const MODULES: [&str; 10] = [
    include_str!("web/text.js"),
    include_str!("web/model.js"),
    include_str!("web/filter.js"),
    include_str!("web/summary.js"),
    include_str!("web/overview.js"),
    include_str!("web/waterfall.js"),
    include_str!("web/tools.js"),
    include_str!("web/payload.js"),
    include_str!("web/detail.js"),
    include_str!("web/main.js"),
];

/// What all payloads together may add to a page. Beyond it the largest are cut, and marked so.
const PAYLOAD_BUDGET: usize = 64 << 20;
/// About the bytes of events in one script element. The page reads one at a time, and lets the browser work between.
const BLOCK: usize = 2 << 20;
/// About what an event takes besides its texts.
const EVENT_SIZE: usize = 200;

/// A page that is being written.
struct Page<'a, W> {
    output: &'a mut W,
    started_at: i64,
    payload_limit: usize,
    /// What the open script element holds so far, if there is one.
    block: Option<usize>,
    /// The place among the page's sessions of the one whose events come now, and what is known of its calls.
    session: usize,
    call_ids: CallIds,
    started_calls: HashSet<i64>,
}

/// Writes what passes `selection` of these sessions, which must come oldest first.
pub fn write_sessions(
    output: &mut impl Write,
    archive: &Archive,
    sessions: &[SessionRow],
    selection: Selection,
) -> anyhow::Result<()> {
    let origin = json!({"source": "database", "filtered": !selection.is_empty(), "since": selection.since});
    let (mut filter, mut sizes) = (Filter { selection, payloads: true, ..Filter::default() }, Vec::new());
    for session in sessions {
        filter.session = Some(session.number);
        sizes.extend(archive.payload_sizes(&filter)?);
    }
    let mut page = Page::start(output, sessions, origin, fair_limit(sizes, PAYLOAD_BUDGET))?;
    for (index, session) in sessions.iter().enumerate() {
        filter.session = Some(session.number);
        (page.session, page.call_ids, page.started_calls) = (index, CallIds::new(true), HashSet::new());
        archive.read(&filter, |found| Ok(page.push(found.event)?))?;
    }
    Ok(page.finish()?)
}

pub fn write_wirelog(output: &mut impl Write, log: &Wirelog) -> io::Result<()> {
    let (session, events) = translate::translate(log);
    let source = if log.header.mode.is_some() { "wirelog" } else { "MCPWire" };
    let mut page = Page::start(output, &[session], json!({"source": source, "skipped": log.skipped}), 0)?;
    events.into_iter().try_for_each(|event| page.push(event))?;
    page.finish()
}

impl<'a, W: Write> Page<'a, W> {
    fn start(
        output: &'a mut W,
        sessions: &[SessionRow],
        origin: serde_json::Value,
        payload_limit: usize,
    ) -> io::Result<Self> {
        let (opening, _) = HTML.split_once("</body>").expect("the page has a body");
        output.write_all(
            opening.replace("</head>", &format!("<style>\n{STYLE}</style>\n</head>")).as_bytes(),
        )?;
        output.write_all(br#"<script type="application/json" id="session">"#)?;
        let started_at =
            sessions.first().map_or(0, |first| first.started_at.max(first.pruned_before.unwrap_or(0)));
        let started_at = started_at.max(origin["since"].as_i64().unwrap_or(0));
        let sessions: Vec<_> = sessions.iter().map(SessionRow::to_json).collect();
        write_in_page(
            output,
            &json!({"sessions": sessions, "origin": origin, "start": started_at, "invisible": invisible()}),
        )?;
        let (call_ids, started_calls) = (CallIds::new(origin["source"] != "MCPWire"), HashSet::new());
        Ok(Self { output, call_ids, started_calls, session: 0, started_at, payload_limit, block: None })
    }

    /// Writes the `Stored` tuple of `web/model.js`.
    fn push(&mut self, mut event: Event<'_>) -> io::Result<()> {
        let is_new = self.block.is_none_or(|size| size >= BLOCK);
        match is_new {
            true => write!(
                self.output,
                "{}</script>\n<script type=\"application/json\" class=\"events\">[",
                self.closer()
            )?,
            false => self.output.write_all(b",\n")?,
        }
        let call = self.call_ids.of(&event);
        // The database has only a session's total of calls. A call counts in its first round that was forwarded.
        let is_run =
            event.kind == Kind::Request && event.tool.is_some() && event.verdict == Some(Verdict::Forwarded);
        event.counted = is_run && call.is_none_or(|call| self.started_calls.insert(call));
        // The page sums these for whatever it shows, so that its totals are counted as all others are.
        let mut counts = SessionRow::default();
        counts.count(&event);
        let payload =
            event.payload.as_deref().map(|whole| &whole[..whole.floor_char_boundary(self.payload_limit)]);
        let is_cut = event.truncated || payload.map(str::len) != event.payload.as_deref().map(str::len);
        let size = EVENT_SIZE + payload.map_or(0, str::len) + event.detail.as_deref().map_or(0, str::len);
        self.block = Some(self.block.filter(|_| !is_new).unwrap_or(0) + size);
        let to_client = event.direction == Some(Direction::ToClient);
        let stored = (
            (event.at.saturating_sub(self.started_at), event.kind, event.guest, u8::from(to_client)),
            (event.message_id, event.method, event.tool, event.verdict, event.rule),
            (event.outcome, event.error_code, event.latency_us, event.size, event.listed),
            (event.redactions, &event.redacted_kinds, event.masked, u8::from(is_cut)),
            (event.fingerprint, &event.detail, event.preview, payload),
            (call, u8::from(event.cancels())),
            (event.guest_name, event.server, event.decided_by, event.revealed, self.session),
            (counts.calls, counts.errors, counts.blocked),
        );
        write_in_page(self.output, &stored)
    }

    fn finish(self) -> io::Result<()> {
        writeln!(self.output, "{}</script>\n<script type=\"module\">", self.closer())?;
        // The modules are joined into one, so their imports, each on one line, are left out.
        for line in
            MODULES.iter().flat_map(|module| module.lines()).filter(|line| !line.starts_with("import "))
        {
            writeln!(self.output, "{line}")?;
        }
        writeln!(self.output, "</script>\n</body>\n</html>")
    }

    fn closer(&self) -> &'static str {
        if self.block.is_none() { "" } else { "]" }
    }
}

/// The characters that the engine spells out, as a class of a JavaScript regular expression. A page shows line
/// breaks and tabs as they are.
fn invisible() -> String {
    let all: Vec<_> = ('\0'..=char::MAX).filter(|&c| is_invisible(c) && !matches!(c, '\n' | '\t')).collect();
    let runs = all.chunk_by(|&one, &next| one as u32 + 1 == next as u32);
    let ranges =
        runs.map(|run| format!("{}-{}", run[0].escape_unicode(), run[run.len() - 1].escape_unicode()));
    format!("[{}]", ranges.collect::<String>())
}

/// The greatest limit on each size that keeps their sum within `budget`.
fn fair_limit(mut sizes: Vec<usize>, mut budget: usize) -> usize {
    sizes.sort_unstable();
    for (index, &size) in sizes.iter().enumerate() {
        let share = budget / (sizes.len() - index);
        if size > share {
            return share;
        }
        budget -= size;
    }
    usize::MAX
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_largest_payloads_are_cut_to_fit() {
        assert_eq!(fair_limit(vec![10, 500, 20, 400], 230), 100);
        assert_eq!(fair_limit(vec![10, 500, 20, 400], 930), usize::MAX);
    }
}

//! The timeline: one HTML file that holds its style, its script and a session's events.

mod call_ids;
mod translate;
mod wirelog;

use std::io::{self, Write};

use mcpwire_engine::text::is_invisible;
use serde_json::json;

use self::call_ids::CallIds;
use super::json::write_in_page;
use crate::audit::event::{Direction, Event};
use crate::audit::{Archive, Filter, SessionRow};
pub use wirelog::Wirelog;

const HTML: &str = include_str!("web/page.html");
const STYLE: &str = include_str!("web/page.css");
/// Each module comes after those that it imports.
const MODULES: [&str; 9] = [
    include_str!("web/text.js"),
    include_str!("web/model.js"),
    include_str!("web/filter.js"),
    include_str!("web/summary.js"),
    include_str!("web/overview.js"),
    include_str!("web/waterfall.js"),
    include_str!("web/tools.js"),
    include_str!("web/detail.js"),
    include_str!("web/main.js"),
];

/// What all payloads together may add to a page. Beyond it the largest are cut, and marked so.
const PAYLOAD_BUDGET: usize = 64 << 20;
/// Events to a script element, since a browser limits the length of a string.
const BLOCK: usize = 10_000;

/// A page that is being written.
struct Page<'a, W> {
    output: &'a mut W,
    started_at: i64,
    payload_limit: usize,
    count: usize,
    call_ids: CallIds,
}

pub fn write_session(output: &mut impl Write, archive: &Archive, session: &SessionRow) -> anyhow::Result<()> {
    let payload_limit = fair_limit(archive.payload_sizes(session)?, PAYLOAD_BUDGET);
    let mut page = Page::start(output, session, json!({"source": "database"}), payload_limit)?;
    let filter = Filter { session: Some(session.number), payloads: true, ..Filter::default() };
    archive.read(&filter, |found| Ok(page.push(&found.event)?))?;
    Ok(page.finish()?)
}

pub fn write_wirelog(output: &mut impl Write, log: &Wirelog) -> io::Result<()> {
    let (session, events) = translate::translate(log);
    let source = if log.header.mode.is_some() { "wirelog" } else { "MCPWire" };
    let mut page = Page::start(output, &session, json!({"source": source, "skipped": log.skipped}), 0)?;
    events.iter().try_for_each(|event| page.push(event))?;
    page.finish()
}

impl<'a, W: Write> Page<'a, W> {
    fn start(
        output: &'a mut W,
        session: &SessionRow,
        origin: serde_json::Value,
        payload_limit: usize,
    ) -> io::Result<Self> {
        let (opening, _) = HTML.split_once("</body>").expect("the page has a body");
        output.write_all(
            opening.replace("</head>", &format!("<style>\n{STYLE}</style>\n</head>")).as_bytes(),
        )?;
        output.write_all(br#"<script type="application/json" id="session">"#)?;
        write_in_page(
            output,
            &json!({"session": session.to_json(), "origin": origin, "start": session.started_at, "invisible": invisible()}),
        )?;
        let call_ids = CallIds::new(origin["source"] != "MCPWire");
        Ok(Self { output, call_ids, started_at: session.started_at, payload_limit, count: 0 })
    }

    /// Writes the `Stored` tuple of `web/model.js`.
    fn push(&mut self, event: &Event<'_>) -> io::Result<()> {
        match self.count.is_multiple_of(BLOCK) {
            true => write!(
                self.output,
                "{}</script>\n<script type=\"application/json\" class=\"events\">[",
                self.closer()
            )?,
            false => self.output.write_all(b",\n")?,
        }
        self.count += 1;
        let payload =
            event.payload.as_deref().map(|whole| &whole[..whole.floor_char_boundary(self.payload_limit)]);
        let is_cut = event.truncated || payload.map(str::len) != event.payload.as_deref().map(str::len);
        let to_client = event.direction == Some(Direction::ToClient);
        let stored = (
            (event.at.saturating_sub(self.started_at), event.kind, event.guest, u8::from(to_client)),
            (event.message_id, event.method, event.tool, event.verdict, event.rule),
            (event.outcome, event.error_code, event.latency_us, event.size, event.listed),
            (event.redactions, &event.redacted_kinds, event.masked, u8::from(is_cut)),
            (event.fingerprint, &event.detail, event.preview, payload),
            (self.call_ids.of(event), u8::from(event.cancels())),
            (event.guest_name, event.server),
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
        if self.count == 0 { "" } else { "]" }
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

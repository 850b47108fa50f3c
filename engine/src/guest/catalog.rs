//! What the server says its tools are, for the rules that judge by definitions.
//!
//! A client may call a tool without ever listing, so we list for ourselves and hold its call meanwhile.

use std::collections::BTreeMap;
use std::time::Duration;

use super::Guest;
use super::from_client::Accepted;
use crate::context::Context;
use crate::event::Action;
use crate::json::{self, Dialect, Document, Value};
use crate::message::{Id, MAX_NAME, META_CAPABILITIES, META_CLIENT, META_VERSION};
use crate::policy::{Policy, not_allowed};
use crate::record::{Fact, Severity, Side};
use crate::refusal::Refusal;

/// How long a listing is trusted, since not every server announces a change.
const MAX_AGE: Duration = Duration::from_secs(60);
const PATIENCE: Duration = Duration::from_secs(45);
const MAX_PAGES: usize = 1000;
const MAX_TOOLS: usize = 100_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Standing {
    Open,
    NotReadOnly,
    NotPinned,
}

#[derive(Debug, Default)]
pub(super) struct Catalog {
    tools: BTreeMap<String, Standing>,
    /// `None` before the first listing, and once the list is known to have changed.
    fresh_until: Option<Duration>,
    fetch: Option<Fetch>,
}

#[derive(Debug)]
struct Fetch {
    id: Id,
    /// The `_meta` member that a stateless request needs.
    meta: Option<String>,
    tools: BTreeMap<String, Standing>,
    pages: usize,
    max_age: Duration,
    deadline: Duration,
    /// Whether the list changed while we were reading it.
    outdated: bool,
}

impl Catalog {
    pub fn is_fresh(&self, now: Duration) -> bool {
        self.fetch.is_none() && self.fresh_until.is_some_and(|until| now < until)
    }

    pub fn has_changed(&self) -> bool {
        self.fresh_until.is_none()
    }

    pub fn deadline(&self) -> Option<Duration> {
        self.fetch.as_ref().map(|fetch| fetch.deadline)
    }

    pub fn awaits(&self, id: &Id) -> bool {
        self.fetch.as_ref().is_some_and(|fetch| fetch.id == *id)
    }

    pub fn invalidate(&mut self) {
        self.fresh_until = None;
        if let Some(fetch) = &mut self.fetch {
            fetch.outdated = true;
        }
    }

    /// Takes in what a listing of the client's own showed of one tool.
    pub fn compare(&mut self, name: &str, standing: Standing) {
        if self.tools.get(name) != Some(&standing) {
            self.fresh_until = None;
        }
    }

    pub fn check(&self, policy: &Policy, tool: &str) -> Result<(), Refusal> {
        match self.tools.get(tool) {
            _ if !policy.judges_definitions() => Ok(()),
            Some(Standing::Open) => Ok(()),
            Some(Standing::NotPinned) => Err(Refusal::NotPinned(tool.into())),
            Some(Standing::NotReadOnly) => Err(not_allowed("Tool", tool, "read-only")),
            None => Err(not_allowed("Tool", tool, if policy.read_only { "read-only" } else { "pin" })),
        }
    }
}

impl Guest {
    /// Starts a listing, in the era of `call`, unless one is under way.
    pub(super) fn fetch_tools(&mut self, cx: &mut Context, call: &Accepted) {
        if self.catalog.fetch.is_some() {
            return;
        }
        let fetch = Fetch {
            id: Id::Text(cx.own_name()),
            meta: call.request.stateless.then(|| era_meta(&call.outgoing)).flatten(),
            tools: BTreeMap::new(),
            pages: 0,
            max_age: MAX_AGE,
            deadline: cx.now.steady + PATIENCE,
            outdated: false,
        };
        self.fetch_page(cx, fetch, None);
    }

    fn fetch_page(&mut self, cx: &mut Context, fetch: Fetch, cursor: Option<String>) {
        let cursor = cursor.map(|cursor| format!(r#""cursor":{}"#, json::quote(&cursor)));
        let members: Vec<_> = cursor.into_iter().chain(fetch.meta.clone()).collect();
        let line = self.compose(
            cx,
            Side::Client,
            Some(&fetch.id),
            "tools/list",
            &format!("{{{}}}", members.join(",")),
        );
        self.send(cx, Side::Server, None, line);
        self.catalog.fetch = Some(fetch);
    }

    /// Takes the answer to the request that [`Catalog::awaits`].
    pub(super) fn take_page(&mut self, cx: &mut Context, result: Option<Value<'_>>) {
        let Some((result, tools)) = result.and_then(|result| Some((result, result.get("tools")?))) else {
            return self.fail_listing(cx, "the server answered with an error");
        };
        let Some(mut fetch) = self.catalog.fetch.take() else { return };
        for tool in tools.items() {
            let Some(name) = tool.get("name").and_then(Value::as_str) else { continue };
            // No call can name it, so it is not worth the memory.
            if name.len() > MAX_NAME {
                continue;
            }
            let standing = self.review_tool(cx, &name, tool);
            // Of two tools with one name, the server might run either.
            let known = fetch.tools.entry(name.into_owned()).or_insert(standing);
            if standing != Standing::Open {
                *known = standing;
            }
        }
        let mut cursor = end_page(cx, result);
        if let Some(ttl) = result.get("ttlMs").and_then(Value::as_f64) {
            fetch.max_age = fetch.max_age.min(Duration::from_millis(ttl as u64));
        }
        fetch.pages += 1;
        if std::mem::take(&mut fetch.outdated) {
            fetch.tools.clear();
            cursor = None;
        } else if cursor.is_none() {
            self.catalog.tools = fetch.tools;
            self.catalog.fresh_until = Some(cx.now.steady + fetch.max_age);
            return self.tools_listed(cx, Ok(()));
        }
        if fetch.pages >= MAX_PAGES || fetch.tools.len() > MAX_TOOLS {
            return self.fail_listing(cx, "the list does not end");
        }
        fetch.id = Id::Text(cx.own_name());
        self.fetch_page(cx, fetch, cursor);
    }

    pub(super) fn fail_listing(&mut self, cx: &mut Context, why: &'static str) {
        self.catalog = Catalog::default();
        self.tools_listed(cx, Err(Refusal::Unlisted(why)));
    }

    pub(super) fn review_tool(&self, cx: &mut Context, name: &str, tool: Value<'_>) -> Standing {
        let is_writer =
            cx.policy.read_only && !tool.at(&["annotations", "readOnlyHint"]).is_some_and(Value::is_true);
        let review = cx.policy.pins.as_mut().map(|pins| pins.review(name, tool.raw()));
        let is_pinned = review.as_ref().is_none_or(|review| review.accepted);
        if let Some(difference) =
            review.and_then(|review| review.difference).filter(|_| cx.policy.exposes_tool(name))
        {
            cx.record(Some(self.id), Fact::Notice(Severity::Warning, difference));
        }
        match (is_writer, is_pinned) {
            (true, _) => Standing::NotReadOnly,
            (false, false) => Standing::NotPinned,
            (false, true) => Standing::Open,
        }
    }
}

/// Has newly accepted definitions stored, and gives the next page's cursor.
pub(super) fn end_page(cx: &mut Context, result: Value<'_>) -> Option<String> {
    let cursor = result.get("nextCursor").and_then(Value::as_str);
    if let Some(definitions) = cx.policy.pins.as_mut().and_then(|pins| pins.end_page(cursor.is_none())) {
        cx.act(Action::SavePins(definitions));
    }
    cursor.map(Into::into)
}

/// The part of a request's `_meta` that says who speaks which version.
fn era_meta(line: &[u8]) -> Option<String> {
    let document = Document::parse(line, Dialect::Lenient).ok()?;
    let meta = document.root().at(&["params", "_meta"])?;
    let member = |key: &str| Some(format!(r#""{key}":{}"#, String::from_utf8_lossy(meta.get(key)?.raw())));
    let members: Vec<_> =
        [META_VERSION, META_CAPABILITIES, META_CLIENT].into_iter().filter_map(member).collect();
    Some(format!(r#""_meta":{{{}}}"#, members.join(",")))
}

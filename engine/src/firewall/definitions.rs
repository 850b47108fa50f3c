//! What a server says about itself: its listings, its instructions and its pages.
//!
//! The same review serves the client's listings, which are filtered, and our own, which fill the catalogs.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde_json::json;

use super::calls::Candidate;
use super::catalog::{Catalog, Entry, MAX_ENTRIES, Progress};
use super::listed::Listed;
use super::schema::Loosener;
use super::{Context, invisible, resources};
use crate::action::{Action, Outgoing, Save};
use crate::record::Cause;
use crate::refusal::Refusal;
use crate::rules::{Call, Match, Rules, Section, Unmatched};
use crate::upstream::{MAX_REQUESTS, Pending, chosen_revision};
use crate::wire::Id;
use crate::wire::json::{Dialect, Document, Edits, Kind, Value};
use crate::wire::message::{Known, List, MAX_NAME, META_CAPABILITIES, META_CLIENT, META_VERSION, short_text};

pub(super) struct Catalogs {
    tools: Catalog,
    prompts: Catalog,
    /// The tools on the pages of the client's present listing.
    listed_tools: BTreeSet<String>,
    /// Tools whose names are near no restricting pattern. It saves comparing them on each call.
    unmistakable: BTreeSet<String>,
    /// The `_meta` by which a stateless client introduced itself, under pins.
    client_meta: Option<serde_json::Value>,
}

impl Default for Catalogs {
    fn default() -> Self {
        let (listed_tools, unmistakable, client_meta) = Default::default();
        let (tools, prompts) = (Catalog::new(List::Tools), Catalog::new(List::Prompts));
        Self { tools, prompts, listed_tools, unmistakable, client_meta }
    }
}

impl Catalogs {
    /// The catalog of prompts, or for any other list that of tools.
    pub fn get(&self, list: List) -> &Catalog {
        if list == List::Prompts { &self.prompts } else { &self.tools }
    }

    pub fn get_mut(&mut self, list: List) -> &mut Catalog {
        if list == List::Prompts { &mut self.prompts } else { &mut self.tools }
    }

    pub fn list_changed(&mut self, list: List) {
        if section_of(list).is_some() {
            self.get_mut(list).invalidate();
        }
    }

    /// Forgets what was concluded under other rules.
    pub fn invalidate(&mut self) {
        self.tools.invalidate();
        self.prompts.invalidate();
        self.unmistakable.clear();
    }

    /// Notes who a stateless client is, from a request's `params`.
    pub fn note_client(&mut self, params: Value<'_>) {
        self.client_meta = self.client_meta.take().or_else(|| stateless_meta(params));
    }

    /// Whether it takes a listing to tell if a restricting pattern is a mistyped form of `tool`.
    pub fn may_be_mistyped(&mut self, rules: &Rules, tool: &str) -> bool {
        if self.tools.is_known() || self.unmistakable.contains(tool) {
            return false;
        }
        let is_near = rules.may_mistype(tool);
        if !is_near && self.unmistakable.len() < MAX_REQUESTS && tool.len() < 128 {
            self.unmistakable.insert(tool.into());
        }
        is_near
    }

    pub fn check_tool(&self, rules: &Rules, tool: &str) -> Result<(), Refusal> {
        if rules.judges_definitions() {
            check_entry(rules, tool, self.tools.entries.get(tool))
        } else {
            Ok(())
        }
    }

    pub fn check_prompt(&self, rules: &Rules, prompt: &str) -> Result<(), Refusal> {
        match self.prompts.entries.get(prompt) {
            _ if rules.pins.is_none() => Ok(()),
            Some(entry) if entry.is_pinned => Ok(()),
            Some(_) => Err(Refusal::NotPinned("Prompt", prompt.into())),
            None => Err(Refusal::not_allowed("Prompt", prompt, Cause::Pin)),
        }
    }

    pub fn check_resource(&self, rules: &Rules, uri: &str) -> Result<(), Refusal> {
        let shows_it = |(name, entry): (&String, &Entry)| {
            entry.page.as_deref() == Some(uri) && exposes_tool(rules, name, entry, &self.tools.unmatched)
        };
        match resources::depends_on_tools(rules, uri) && self.tools.entries.iter().any(shows_it) {
            true => Ok(()),
            false => rules.check_resource(uri),
        }
    }

    /// The first request of a listing that is due behind `request`, which is about to be forwarded.
    pub fn refresh(&mut self, cx: &mut Context<'_>, request: &Candidate) -> Option<Outgoing> {
        let list = match request.request.method.known? {
            Known::CallTool if cx.rules.judges_definitions() => List::Tools,
            Known::GetPrompt if cx.rules.pins.is_some() => List::Prompts,
            _ => return None,
        };
        self.get(list).wants_refresh(cx.out.now()).then(|| self.start_listing(cx, list, request))?
    }

    /// The first request of a listing of our own, in the protocol revision of `request`, unless one is under way.
    pub fn start_listing(
        &mut self,
        cx: &mut Context<'_>,
        list: List,
        request: &Candidate,
    ) -> Option<Outgoing> {
        let line = request.request.is_stateless().then_some(&request.outgoing);
        let document = line.and_then(|line| Document::parse(line, Dialect::Lenient).ok());
        let meta = document.and_then(|document| stateless_meta(document.root().get("params")?));
        self.get_mut(list).start(&mut cx.out, meta)
    }

    /// Takes the answer to a request of our own, if it is a page of such a listing.
    pub fn take_page(
        &mut self,
        cx: &mut Context<'_>,
        id: &Id,
        result: Option<Value<'_>>,
    ) -> Option<(List, Progress)> {
        let list = [List::Tools, List::Prompts].into_iter().find(|&list| self.get(list).awaits(id))?;
        let revision = self.get(list).revision().or_else(|| cx.upstream.session.revision());
        let page = result.and_then(|result| {
            let entries = named_entries(list, result.get(list.key())?);
            let review = |(name, entry): (Arc<str>, _)| {
                (name.to_string(), self.review(cx, list, &name, entry, &revision).0)
            };
            Some((result, entries.map(review).collect()))
        });
        let progress = self.get_mut(list).take_page(&mut cx.out, page);
        if matches!(progress, Progress::Done) {
            close_pins(cx, section_of(list));
            if list == List::Tools {
                self.tools.unmatched = find_unmatched(cx, self.tools.entries.keys());
            }
        }
        Some((list, progress))
    }

    /// Takes what the client may not see out of the result of `request`. Gives how many entries are left of a listing.
    pub fn filter_result(
        &mut self,
        cx: &mut Context<'_>,
        request: &Pending,
        result: Value<'_>,
        edits: &mut Edits,
    ) -> Result<Option<usize>, Refusal> {
        let revision = || request.revision.clone().or_else(|| cx.upstream.session.revision());
        match request.asked.method.known {
            Some(Known::List(list)) => {
                let revision = revision();
                return Ok(self.filter_listing(cx, list, result, &revision, edits));
            }
            Some(Known::Initialize | Known::Discover) => {
                let revision = request.revision.clone().or_else(|| chosen_revision(result));
                self.filter_introduction(cx, result, &revision, edits);
            }
            Some(Known::ReadResource) => {
                let Some(contents) = result.get("contents") else { return Ok(None) };
                let uri = request.subject();
                if resources::is_page(uri)
                    && self.hold_to_pin(cx, Section::Pages, uri, contents, &None) != Match::Same
                {
                    return Err(Refusal::NotPinned("Page", uri.into()));
                }
                cx.save_pins();
                // Reading a folder gives the contents of all that is in it.
                edits.retain_items(contents, |content| {
                    let own = content.get("uri").and_then(Value::as_str);
                    self.check_resource(cx.rules, own.as_deref().unwrap_or(uri)).is_ok()
                });
            }
            Some(Known::Complete) => resources::drop_hidden_completions(cx.rules, result, edits),
            _ => {}
        }
        Ok(None)
    }

    /// Judges the result of `initialize` or `server/discover`.
    fn filter_introduction(
        &self,
        cx: &mut Context<'_>,
        result: Value<'_>,
        revision: &Option<Arc<str>>,
        edits: &mut Edits,
    ) {
        if let Some(text) = result.get("instructions").filter(|text| text.kind() != Kind::Null)
            && self.hold_to_pin(cx, Section::Instructions, "server", text, revision) != Match::Same
        {
            edits.retain_members(result, |member| !member.key.is("instructions"));
        }
        invisible::spell_out(result, None, edits);
        let has_no_prompts =
            result.get("capabilities").is_some_and(|offered| offered.get("prompts").is_none());
        close_pins(cx, has_no_prompts.then_some(Section::Prompts).into_iter().chain([Section::Instructions]));
    }

    /// Filters one page, whose cursor stays even if nothing else does.
    fn filter_listing(
        &mut self,
        cx: &mut Context<'_>,
        list: List,
        result: Value<'_>,
        revision: &Option<Arc<str>>,
        edits: &mut Edits,
    ) -> Option<usize> {
        let (rules, entries) = (cx.rules, result.get(list.key())?);
        let is_filtered = match list {
            List::Tools => rules.filters_tools(),
            List::Prompts => rules.prompts().is_some() || rules.pins.is_some(),
            List::Resources | List::Templates => rules.resources().is_some(),
            List::Tasks => cx.guards_tasks(),
        };
        let cursor = result.get("nextCursor").and_then(Value::as_str);
        let may_be_last = cursor.as_deref().is_none_or(str::is_empty);
        let unmatched = (list == List::Tools).then(|| self.follow_tool_names(cx, entries, may_be_last));
        let (mut kept, mut to_edit) = (0, Vec::new());
        edits.retain_items(entries, |entry| {
            let listed = Listed::read(list, entry);
            let name = listed.name.and_then(Value::as_str);
            let (shown, pin) = name.map_or((false, Match::Same), |name| match list {
                List::Resources | List::Templates => (rules.check_resource(&name).is_ok(), Match::Same),
                List::Tasks => (cx.access.tasks.contains(&name), Match::Same),
                List::Tools | List::Prompts => {
                    let (known, pin) = self.review(cx, list, &name, listed, revision);
                    self.get_mut(list).compare(&name, &known);
                    match &unmatched {
                        Some(unmatched) => (exposes_tool(rules, &name, &known, unmatched), pin),
                        None => (known.is_pinned && rules.check_prompt(&name).is_ok(), pin),
                    }
                }
            });
            let is_kept = shown || !is_filtered;
            let may_change = matches!(pin, Match::Without(_))
                || listed.output_schema.is_some()
                || invisible::may_hide(entry.raw());
            kept += usize::from(is_kept);
            to_edit.extend((is_kept && may_change).then_some((listed, pin)));
            is_kept
        });
        let mut redactor =
            rules.redactor.as_ref().filter(|_| list == List::Tools).map(|shared| shared.lock());
        let mut loosener = redactor.as_deref_mut().map(Loosener::new);
        for (Listed { entry, name, output_schema, .. }, pin) in to_edit {
            if let Match::Without(unreviewed) = pin {
                edits.retain_members(entry, |member| !unreviewed.iter().any(|key| member.key.is(key)));
            }
            if let Some((loosener, schema)) = loosener.as_mut().zip(output_schema) {
                loosener.loosen_output_schema(entry, schema, edits);
            }
            // A URI or a task's id has to be sent back as it is.
            invisible::spell_out(entry, name.filter(|_| section_of(list).is_none()), edits);
        }
        drop(redactor);
        if may_be_last {
            close_pins(cx, section_of(list).filter(|_| cursor.is_none()));
        }
        // What this client is shown must not be served to another from a shared cache.
        if let Some(scope) = result.get("cacheScope").filter(|scope| is_filtered && !scope.is("private")) {
            edits.replace(scope.span(), r#""private""#);
        }
        Some(kept)
    }

    /// The mistyped patterns to filter a page of tools by. Only at the last page is it known which match no tool.
    /// A client can skip pages, so this decides only what is shown. Calls are judged by a listing of our own.
    fn follow_tool_names(&mut self, cx: &mut Context<'_>, tools: Value<'_>, is_last: bool) -> Vec<Unmatched> {
        if !cx.rules.restricts_by_name() {
            return Vec::new();
        }
        let room = MAX_ENTRIES.saturating_sub(self.listed_tools.len());
        self.listed_tools
            .extend(named_entries(List::Tools, tools).take(room).map(|(name, _)| name.to_string()));
        match is_last {
            true => find_unmatched(cx, std::mem::take(&mut self.listed_tools).iter()),
            false => self.tools.unmatched.clone(),
        }
    }

    fn review(
        &self,
        cx: &mut Context<'_>,
        list: List,
        name: &str,
        listed: Listed<'_>,
        revision: &Option<Arc<str>>,
    ) -> (Entry, Match) {
        let pin = section_of(list)
            .map_or(Match::Same, |section| self.hold_to_pin(cx, section, name, listed.entry, revision));
        let entry = Entry {
            is_read_only: listed.is_read_only(),
            is_pinned: pin != Match::Different,
            page: listed.page(),
        };
        (entry, pin)
    }

    /// Compares a definition with its pin, if there are pins, and tells the operator of a difference.
    fn hold_to_pin(
        &self,
        cx: &mut Context<'_>,
        section: Section,
        name: &str,
        definition: Value<'_>,
        revision: &Option<Arc<str>>,
    ) -> Match {
        let Some(pins) = &mut cx.pins else { return Match::Same };
        let review = pins.review(section, name, definition.raw(), revision.as_deref());
        let matters = match section {
            Section::Tools => cx.rules.exposes_tool(name),
            Section::Prompts => cx.rules.check_prompt(name).is_ok(),
            Section::Instructions | Section::Pages => true,
        };
        if let Some(notice) = review.notice.filter(|_| matters) {
            cx.out.warn(notice);
            if let Some(client) = self.client(cx).filter(|_| review.result == Match::Different) {
                cx.out.act(Action::Save(Save::PinClient { server: cx.out.address.server.clone(), client }));
            }
        }
        review.result
    }

    /// How the client introduced itself, in the form of the `params` of `initialize`.
    fn client(&self, cx: &Context<'_>) -> Option<serde_json::Value> {
        let Some(meta) = &self.client_meta else {
            return serde_json::from_str(
                cx.upstream.session.handshake().filter(|text| text.len() <= MAX_NAME)?,
            )
            .ok();
        };
        let [version, capabilities, client] =
            [META_VERSION, META_CAPABILITIES, META_CLIENT].map(|key| &meta[key]);
        Some(
            json!({ "protocolVersion": version, "capabilities": capabilities, "clientInfo": client, "stateless": true }),
        )
    }
}

fn section_of(list: List) -> Option<Section> {
    match list {
        List::Tools => Some(Section::Tools),
        List::Prompts => Some(Section::Prompts),
        List::Resources | List::Templates | List::Tasks => None,
    }
}

/// Ends the first sight of these sections, and has whatever was accepted stored.
fn close_pins(cx: &mut Context<'_>, sections: impl IntoIterator<Item = Section>) {
    if let Some(pins) = &mut cx.pins {
        sections.into_iter().for_each(|section| pins.close(section));
    }
    cx.save_pins();
}

/// The entries of a page that a request could name.
fn named_entries(list: List, entries: Value<'_>) -> impl Iterator<Item = (Arc<str>, Listed<'_>)> {
    entries
        .items()
        .map(move |entry| Listed::read(list, entry))
        .filter_map(|listed| Some((short_text(listed.name?)?, listed)))
}

fn exposes_tool(rules: &Rules, name: &str, entry: &Entry, unmatched: &[Unmatched]) -> bool {
    rules.check_tool(&Call::new(name, unmatched, None)).is_ok()
        && check_entry(rules, name, Some(entry)).is_ok()
}

fn check_entry(rules: &Rules, tool: &str, entry: Option<&Entry>) -> Result<(), Refusal> {
    match entry {
        _ if rules.read_only && !entry.is_some_and(|entry| entry.is_read_only) => {
            Err(Refusal::not_allowed("Tool", tool, Cause::ReadOnly))
        }
        Some(entry) if entry.is_pinned => Ok(()),
        Some(_) => Err(Refusal::NotPinned("Tool", tool.into())),
        None => Err(Refusal::not_allowed("Tool", tool, Cause::Pin)),
    }
}

/// Finds the restricting patterns that match none of `tools`, and says once what is done about each.
fn find_unmatched<'a>(
    cx: &mut Context<'_>,
    tools: impl Iterator<Item = &'a String> + Clone,
) -> Vec<Unmatched> {
    let unmatched = cx.rules.unmatched(tools.map(String::as_str));
    for pattern in unmatched.iter().filter(|pattern| !pattern.meant.is_empty() || !cx.rules.are_names_checked)
    {
        let warning = match &pattern.meant[..] {
            [] => format!("{pattern}, so it has no effect."),
            meant => {
                format!("{pattern}, so it is applied to '{}'. Correct its spelling.", meant.join("', '"))
            }
        };
        if cx.access.warnings.len() < MAX_REQUESTS && cx.access.warnings.insert(warning.clone()) {
            cx.out.warn(warning);
        }
    }
    unmatched
}

/// The part of a stateless request's `_meta` that says who speaks which revision.
fn stateless_meta(params: Value<'_>) -> Option<serde_json::Value> {
    let meta = params.get("_meta").filter(|meta| meta.get(META_VERSION).is_some())?;
    let member = |key: &str| {
        let value = meta.get(key).filter(|value| value.raw().len() <= 4 * MAX_NAME)?;
        Some((key.to_owned(), serde_json::from_slice::<serde_json::Value>(value.raw()).ok()?))
    };
    Some([META_VERSION, META_CAPABILITIES, META_CLIENT].into_iter().filter_map(member).collect())
}

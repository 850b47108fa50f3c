//! What the server says its tools or prompts are, for the rules that judge by definitions.
//!
//! A client may call a tool without ever listing, so we list for ourselves and hold its call meanwhile.
//!
//! Both official SDKs give every list a lifetime of zero unless told otherwise, so zero does not say that the list
//! changes. Such a list is trusted like one that states no lifetime, but is read again *behind* the calls that use
//! it, and before any request is refused by it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use serde_json::{Map, json};

use crate::action::Outgoing;
use crate::output::Output;
use crate::refusal::Refusal;
use crate::rules::Unmatched;
use crate::wire::json::Value;
use crate::wire::message::{List, META_VERSION};
use crate::wire::{Id, Side};

/// How long a listing is trusted, since not every server announces a change.
const MAX_AGE: Duration = Duration::from_secs(60);
/// The least time between two listings behind calls.
const REFRESH_INTERVAL: Duration = Duration::from_secs(1);
const LISTING_TIMEOUT: Duration = Duration::from_secs(45);
const MAX_PAGES: usize = 1000;
pub(super) const MAX_ENTRIES: usize = 100_000;

/// What the rules need to know of one definition.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Entry {
    pub is_read_only: bool,
    /// Also true if nothing is pinned.
    pub is_pinned: bool,
    /// The `ui://` page of an MCP App's tool.
    pub page: Option<Arc<str>>,
}

#[derive(Debug)]
pub(super) struct Catalog {
    list: List,
    pub entries: BTreeMap<String, Entry>,
    /// The restricting patterns that match none of the entries.
    pub unmatched: Vec<Unmatched>,
    /// `None` before the first listing, and once the list is known to have changed.
    fresh_until: Option<Duration>,
    /// For a list with a lifetime of zero, the time from which a call is followed by a listing.
    refresh_from: Option<Duration>,
    listing: Option<Listing>,
}

/// A listing of our own that is under way.
#[derive(Debug)]
struct Listing {
    id: Id,
    /// The `_meta` that a stateless request needs.
    meta: Option<serde_json::Value>,
    entries: BTreeMap<String, Entry>,
    /// The cursors sent so far, and the one in the present request.
    cursors: BTreeSet<String>,
    cursor: Option<String>,
    pages: usize,
    max_age: Duration,
    has_zero_lifetime: bool,
    deadline: Duration,
    /// Whether the list changed while we were reading it.
    is_outdated: bool,
}

/// What follows a page.
pub(super) enum Progress {
    Ask(Outgoing),
    Done,
    Failed(Refusal),
}

impl Catalog {
    pub fn new(list: List) -> Self {
        Self {
            list,
            entries: BTreeMap::new(),
            unmatched: Vec::new(),
            fresh_until: None,
            refresh_from: None,
            listing: None,
        }
    }

    /// Whether it was listed, and has not been seen to change since.
    pub fn is_known(&self) -> bool {
        self.fresh_until.is_some()
    }

    /// Whether it is also young enough to judge a new request by.
    pub fn is_fresh(&self, now: Duration) -> bool {
        self.fresh_until.is_some_and(|until| now < until)
    }

    pub fn has_zero_lifetime(&self) -> bool {
        self.refresh_from.is_some()
    }

    /// Whether a request that it lets through now is to be followed by a listing.
    pub fn wants_refresh(&self, now: Duration) -> bool {
        self.listing.is_none() && self.refresh_from.is_some_and(|from| from <= now)
    }

    pub fn deadline(&self) -> Option<Duration> {
        self.listing.as_ref().map(|listing| listing.deadline)
    }

    pub fn awaits(&self, id: &Id) -> bool {
        self.listing.as_ref().is_some_and(|listing| listing.id == *id)
    }

    /// The protocol revision of a stateless listing that is under way.
    pub fn revision(&self) -> Option<Arc<str>> {
        Some(self.listing.as_ref()?.meta.as_ref()?.get(META_VERSION)?.as_str()?.into())
    }

    pub fn invalidate(&mut self) {
        self.fresh_until = None;
        self.unmatched.clear();
        self.listing.iter_mut().for_each(|listing| listing.is_outdated = true);
    }

    /// Takes in what a listing of the client's own showed of one entry.
    pub fn compare(&mut self, name: &str, entry: &Entry) {
        if self.is_known() && self.entries.get(name) != Some(entry) {
            self.invalidate();
        }
    }

    /// The first request of a listing, unless one is under way.
    pub fn start(&mut self, out: &mut Output<'_>, meta: Option<serde_json::Value>) -> Option<Outgoing> {
        if self.listing.is_some() {
            return None;
        }
        let listing = Listing {
            id: out.own_id(),
            meta,
            entries: BTreeMap::new(),
            cursors: BTreeSet::new(),
            cursor: None,
            pages: 0,
            max_age: MAX_AGE,
            has_zero_lifetime: false,
            deadline: out.now() + LISTING_TIMEOUT,
            is_outdated: false,
        };
        Some(self.ask(out, listing))
    }

    fn ask(&mut self, out: &mut Output<'_>, listing: Listing) -> Outgoing {
        let members = [
            ("cursor", listing.cursor.as_ref().map(|cursor| json!(cursor))),
            ("_meta", listing.meta.clone()),
        ];
        let params: Map<_, _> =
            members.into_iter().filter_map(|(key, value)| Some((key.into(), value?))).collect();
        let method = format!("{}/list", self.list.key());
        let request = out.compose(Side::Server, Some(&listing.id), &method, &json!(params));
        self.listing = Some(listing);
        request
    }

    /// Takes the answer to the request that it [`awaits`](Self::awaits): the result and its entries, or an error.
    pub fn take_page(
        &mut self,
        out: &mut Output<'_>,
        page: Option<(Value<'_>, Vec<(String, Entry)>)>,
    ) -> Progress {
        let Some(mut listing) = self.listing.take() else { return Progress::Done };
        let (result, entries) = page.unzip();
        // An empty cursor is valid, but many servers write one to mean that there are no more pages.
        if result.is_none() && listing.cursor.as_deref() != Some("") {
            return Progress::Failed(self.fail("the server answered with an error"));
        }
        for (name, entry) in entries.into_iter().flatten() {
            // Of two tools with one name, the server might run either.
            let known = listing.entries.entry(name).or_insert(entry.clone());
            known.is_read_only &= entry.is_read_only;
            known.is_pinned &= entry.is_pinned;
        }
        match result.and_then(|result| Some(result.get("ttlMs")?.as_f64()? as u64)) {
            Some(0) => listing.has_zero_lifetime = true,
            Some(ttl) => listing.max_age = listing.max_age.min(Duration::from_millis(ttl)),
            None => {}
        }
        // A cursor that comes round again leads only to pages that we have seen.
        let cursor = result.and_then(|result| Some(result.get("nextCursor")?.as_str()?.into_owned()));
        listing.cursor = cursor.filter(|cursor| listing.cursors.insert(cursor.clone()));
        listing.pages += 1;
        if std::mem::take(&mut listing.is_outdated) {
            (listing.entries, listing.cursors, listing.cursor) = Default::default();
        } else if listing.cursor.is_none() {
            (self.entries, self.fresh_until) = (listing.entries, Some(out.now() + listing.max_age));
            self.refresh_from = listing.has_zero_lifetime.then(|| out.now() + REFRESH_INTERVAL);
            return Progress::Done;
        }
        if listing.pages >= MAX_PAGES || listing.entries.len() > MAX_ENTRIES {
            return Progress::Failed(self.fail("the list has too many pages or entries"));
        }
        listing.id = out.own_id();
        Progress::Ask(self.ask(out, listing))
    }

    /// Forgets everything, and gives what to tell the requests that waited.
    pub fn fail(&mut self, why: &'static str) -> Refusal {
        *self = Self::new(self.list);
        Refusal::Unlisted(self.list.key(), why)
    }
}

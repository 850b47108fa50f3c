//! Redacting a message: find secrets in its decoded view, ask what stands where, and splice the line.

mod blob;
mod places;
mod view;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use memchr::{memchr, memchr_iter, memmem, memrchr};

use super::bytes::{WALL, byte_at, byte_before, run};
use super::find::Finder;
use super::kind::{KindId, Span};
use super::{Findings, MARKER, Redacted, splice};
use crate::wire::json::Document;
use places::Treatment;
pub(super) use view::View;

/// A string of base64 this long is a file wherever it stands, and a match inside it is chance.
const LONG_BLOB: usize = 256;

/// A string or number that holds secrets. Positions are in the view.
struct Holder {
    /// A string's body, or a number.
    range: Range<usize>,
    is_string: bool,
    /// Which of the spans lie in it.
    spans: Range<usize>,
    /// If it is base64 of text with secrets: that text, redacted.
    decoded: Option<Box<Redacted>>,
}

/// What takes the place of a stretch of the view.
enum Replacement {
    Marker,
    Other(Vec<u8>),
}

/// Redacts `message`, whose view is `text`. `locator` maps positions in the view to the line, in order.
pub(super) fn redact<L: FnMut(usize) -> usize>(
    finder: &mut Finder,
    message: &Document<'_>,
    method: &str,
    text: &[u8],
    locator: impl Fn() -> L,
) -> Option<Redacted> {
    finder.find(text);
    finder.encoded.retain(|&start| blob::opens_with_text(&text[start..]));
    if finder.spans.found.is_empty() && finder.encoded.is_empty() {
        return None;
    }
    let spans = std::mem::take(&mut finder.spans.found);
    let mut holders = holders(text, &spans);
    add_blobs(finder, text, &mut holders);

    let targets: Vec<usize> = holders.iter().map(|holder| holder.range.start).map(locator()).collect();
    let treatments = places::treatments(message.root(), method, &targets);
    let mut treatments = treatments.iter().peekable();
    let mut plan = Plan { text, edits: Vec::new(), kinds: Vec::new(), findings: Findings::new(), keys: None };
    for (holder, target) in holders.into_iter().zip(targets) {
        while treatments.next_if(|(range, _)| range.end <= target).is_some() {}
        let treatment = treatments.peek().filter(|(range, _)| range.contains(&target)).map(|found| found.1);
        plan.add(&spans[holder.spans.clone()], holder, treatment);
    }
    if plan.edits.is_empty() {
        return None;
    }
    let mut locate = locator();
    let edits = plan.edits.iter().map(|(range, replacement)| {
        let bytes = match replacement {
            Replacement::Marker => MARKER.as_bytes(),
            Replacement::Other(bytes) => bytes,
        };
        (locate(range.start)..locate(range.end), bytes)
    });
    let bytes = splice(message.text(), edits);
    finder.spans.tally(plan.kinds.into_iter(), &mut plan.findings);
    Some(Redacted { bytes, findings: plan.findings })
}

/// Groups `spans` by the string or number that they lie in, and drops any that lie elsewhere.
fn holders(text: &[u8], spans: &[Span]) -> Vec<Holder> {
    let mut holders: Vec<Holder> = Vec::new();
    let (mut counted_to, mut in_string) = (0, false);
    for (number, Span { range, kind }) in spans.iter().enumerate() {
        if let Some(last) = holders.last_mut().filter(|last| range.end <= last.range.end) {
            last.spans.end = number + 1;
            continue;
        }
        in_string ^= memchr_iter(WALL, &text[counted_to..range.start]).count() % 2 == 1;
        counted_to = range.start;
        let whole = if in_string {
            let start = memrchr(WALL, &text[..range.start]).map_or(0, |wall| wall + 1);
            start..string_end(text, range.start)
        } else if *kind == KindId::CARD && !matches!(byte_before(text, range.start), b'-' | b'+') {
            range.clone()
        } else {
            continue;
        };
        if range.end <= whole.end {
            holders.push(Holder {
                range: whole,
                is_string: in_string,
                spans: number..number + 1,
                decoded: None,
            });
        }
    }
    holders
}

fn string_end(text: &[u8], inside: usize) -> usize {
    memchr(WALL, &text[inside..]).map_or(text.len(), |length| inside + length)
}

/// Adds the strings of base64 whose text holds secrets.
fn add_blobs(finder: &mut Finder, text: &[u8], holders: &mut Vec<Holder>) {
    let with_spans = holders.len();
    for start in std::mem::take(&mut finder.encoded) {
        let range = start..string_end(text, start);
        let decoded = blob::decode_text(&text[range.clone()]);
        let Some(redacted) = decoded.and_then(|decoded| super::redact_text(finder, &decoded)) else {
            continue;
        };
        let decoded = Some(Box::new(redacted));
        match holders[..with_spans].binary_search_by_key(&start, |holder| holder.range.start) {
            Ok(found) => holders[found].decoded = decoded,
            Err(_) => holders.push(Holder { range, is_string: true, spans: 0..0, decoded }),
        }
    }
    holders.sort_by_key(|holder| holder.range.start);
}

/// The changes decided so far, in order.
struct Plan<'a> {
    text: &'a [u8],
    edits: Vec<(Range<usize>, Replacement)>,
    kinds: Vec<KindId>,
    findings: Findings,
    keys: Option<Keys<'a>>,
}

impl<'a> Plan<'a> {
    fn add(&mut self, spans: &[Span], holder: Holder, treatment: Option<Treatment>) {
        let Holder { range, .. } = holder;
        let body = &self.text[range.clone()];
        if treatment == Some(Treatment::Keep) || !holder.is_string && treatment != Some(Treatment::Data) {
            return;
        }
        let is_key = is_key(self.text, range.end);
        let is_whole = spans.first().is_some_and(|span| span.range == range);
        let must_stay_base64 =
            treatment == Some(Treatment::Base64) || self.text[..range.start].ends_with(b"\xffblob\xff:\xff");
        if must_stay_base64 || !is_whole && !is_key {
            if let Some(decoded) = holder.decoded {
                for (kind, count) in decoded.findings {
                    *self.findings.entry(kind).or_default() += count;
                }
                return self.edits.push((range, Replacement::Other(blob::encode(&decoded.bytes))));
            }
            // Lines of base64 may also be a text file that lists keys, one to a line.
            let is_file = must_stay_base64 || body.len() >= LONG_BLOB && memchr(b'\n', body).is_none();
            if is_file && blob::is_encoded(body) {
                return;
            }
        }
        let is_inline_file = body.starts_with(b"data:") && memmem::find(body, b";base64,").is_some();
        if spans.is_empty() || treatment == Some(Treatment::Uri) && is_inline_file {
            return;
        }
        self.kinds.extend(spans.iter().map(|span| span.kind));
        if !holder.is_string {
            return self.edits.push((range, Replacement::Other(format!("\"{MARKER}\"").into_bytes())));
        }
        if treatment == Some(Treatment::Uri) && spoils_uri(body, range.start, spans) {
            return self.edits.push((range, Replacement::Other(format!("redacted:{MARKER}").into_bytes())));
        }
        self.edits.extend(spans.iter().map(|span| (span.range.clone(), Replacement::Marker)));
        if is_key {
            let marked = spans.iter().map(|span| {
                (span.range.start - range.start..span.range.end - range.start, MARKER.as_bytes())
            });
            let suffix =
                self.keys.get_or_insert_with(|| Keys::new(self.text)).suffix(body, splice(body, marked));
            self.edits.push((range.end..range.end, Replacement::Other(suffix.into_bytes())));
        }
    }
}

fn is_key(text: &[u8], string_end: usize) -> bool {
    byte_at(text, run(text, string_end + 1, usize::MAX, |byte| byte.is_ascii_whitespace())) == b':'
}

/// Whether a marker would land in the scheme or the host of `uri`, which starts at `offset`.
fn spoils_uri(uri: &[u8], offset: usize, spans: &[Span]) -> bool {
    let scheme_end = memchr(b':', uri).unwrap_or(uri.len());
    let authority = if uri[scheme_end..].starts_with(b"://") { scheme_end + 3 } else { scheme_end };
    let end = if authority > scheme_end {
        run(uri, authority, usize::MAX, |byte| !b"/?#".contains(&byte))
    } else {
        authority
    };
    let host = memrchr(b'@', &uri[authority..end]).map_or(authority, |at| authority + at + 1);
    let overlaps = |span: &Span, part: Range<usize>| {
        span.range.start < offset + part.end && offset + part.start < span.range.end
    };
    spans.iter().any(|span| overlaps(span, 0..authority) || overlaps(span, host..end))
}

/// Keeps keys distinct once they are redacted, by numbering those that would be the same.
struct Keys<'a> {
    taken: BTreeSet<Vec<u8>>,
    suffixes: BTreeMap<&'a [u8], String>,
    last_number: usize,
}

impl<'a> Keys<'a> {
    fn new(text: &[u8]) -> Self {
        let marked = text.split(|&byte| byte == WALL).filter(|string| string.len() >= MARKER.len());
        let marker = memmem::Finder::new(MARKER);
        let taken = marked.filter(|string| marker.find(string).is_some()).map(<[u8]>::to_vec).collect();
        Self { taken, suffixes: BTreeMap::new(), last_number: 1 }
    }

    fn suffix(&mut self, original: &'a [u8], redacted: Vec<u8>) -> String {
        let choose = || {
            let mut suffix = String::new();
            while !self.taken.insert([&redacted, suffix.as_bytes()].concat()) {
                self.last_number += 1;
                suffix = format!("#{}", self.last_number);
            }
            suffix
        };
        self.suffixes.entry(original).or_insert_with(choose).clone()
    }
}

//! Redacting a message: find secrets in its decoded view, ask what stands where, and splice the line.

mod count;
mod places;
mod view;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use memchr::{memchr, memchr_iter, memmem, memrchr};

use super::bytes::{WALL, byte_at, byte_before, run};
use super::find::Finder;
use super::kind::{KindId, Span};
use super::quoting::Quoting;
use super::{Findings, Literals, MARKER, Redacted, Splicer, encoded};
use crate::wire::json::Document;
use count::Count;
use places::Treatment;
pub(super) use view::View;

/// A string of base64 this long is a file wherever it stands, and a match inside it is chance.
const LONG_BLOB: usize = 256;

/// A string or other value that holds secrets. Positions are in the view.
struct Holder {
    /// A string's body, or a whole value of another type.
    range: Range<usize>,
    is_string: bool,
    /// Which of the spans lie in it.
    spans: Range<usize>,
    /// If it is base64 of text with secrets: that text, redacted and encoded again.
    decoded: Option<Box<Redacted>>,
}

/// What takes the place of a stretch of the view.
enum Replacement {
    /// The marker, between these quotes.
    Marker {
        quote: Vec<u8>,
        is_generated: bool,
    },
    Other(Vec<u8>),
}

/// Redacts `message`, whose view is `text`. `locator` maps positions in the view to the line, in order.
pub(super) fn redact<L: FnMut(usize) -> usize>(
    finder: &mut Finder,
    more: &Literals,
    message: &Document<'_>,
    method: &str,
    text: &[u8],
    locator: impl Fn() -> L,
) -> Option<Redacted> {
    finder.find(text, more);
    let with_treatments = |starts: Vec<usize>| {
        let targets: Vec<usize> = starts.into_iter().map(locator()).collect();
        let mut treatments = places::treatments(message.root(), method, &targets).into_iter().peekable();
        targets.into_iter().map(move |target| {
            while treatments.next_if(|(range, _)| range.end <= target).is_some() {}
            treatments
                .peek()
                .filter(|(range, _)| range.contains(&target))
                .map(|(range, treatment)| (*treatment, range.start == target))
        })
    };
    let mut members = std::mem::take(&mut finder.spans.members);
    if !members.is_empty() {
        // A field may have the name of one of the protocol's members, such as `name`, `text` or `data`.
        members.sort_by_key(|span| span.range.start);
        let mut treatments = with_treatments(members.iter().map(|span| span.range.start).collect());
        members.retain(|_| treatments.next().flatten() == Some((Treatment::Data, false)));
        finder.spans.found.append(&mut members);
        finder.spans.merge();
    }
    if finder.spans.found.is_empty() && finder.files.is_empty() {
        return None;
    }
    let spans = std::mem::take(&mut finder.spans.found);
    let mut holders = holders(text, &spans);
    add_files(finder, more, text, &mut holders);
    if holders.is_empty() {
        return None;
    }

    let treatments: Vec<_> = with_treatments(holders.iter().map(|holder| holder.range.start).collect())
        .map(|found| found.map(|(treatment, _)| treatment))
        .collect();
    let is_data = |treatment: &Option<Treatment>| *treatment == Some(Treatment::Data);
    let count = Count::new(treatments.iter().any(is_data) && !treatments.iter().all(is_data));
    let mut plan = Plan { text, edits: Vec::new(), count, quoting: Quoting::default(), names: None };
    for (holder, treatment) in holders.into_iter().zip(treatments) {
        plan.add(&spans[holder.spans.clone()], holder, treatment);
    }
    if plan.edits.is_empty() {
        return None;
    }
    let (mut splicer, mut locate) = (Splicer::new(message.text(), plan.edits.len()), locator());
    for (range, replacement) in plan.edits {
        let range = locate(range.start)..locate(range.end);
        match replacement {
            Replacement::Marker { quote, is_generated } => splicer.hide(range, &quote, is_generated),
            Replacement::Other(bytes) => splicer.replace(range, &bytes),
        }
    }
    Some(splicer.finish(plan.count.finish(&finder.spans)))
}

/// Groups `spans` by the string or other value that they lie in, and drops any that lie elsewhere.
fn holders(text: &[u8], spans: &[Span]) -> Vec<Holder> {
    let mut holders: Vec<Holder> = Vec::new();
    let (mut counted_to, mut in_string) = (0, false);
    for (number, Span { range, kind, .. }) in spans.iter().enumerate() {
        if let Some(last) = holders.last_mut().filter(|last| range.end <= last.range.end) {
            last.spans.end = number + 1;
            continue;
        }
        in_string ^= memchr_iter(WALL, &text[counted_to..range.start]).count() % 2 == 1;
        counted_to = range.start;
        let whole = if in_string {
            let start = memrchr(WALL, &text[..range.start]).map_or(0, |wall| wall + 1);
            start..string_end(text, range.start)
        } else if *kind == KindId::FIELD || *kind <= KindId::PASSWORD && is_number(text, range) {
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

/// Whether `range`, which lies outside the strings, is a whole number.
fn is_number(text: &[u8], range: &Range<usize>) -> bool {
    let is_edge = |byte: u8| byte.is_ascii_whitespace() || b":,[]}".contains(&byte);
    text[range.clone()].iter().all(u8::is_ascii_digit)
        && is_edge(byte_before(text, range.start))
        && is_edge(byte_at(text, range.end))
}

fn string_end(text: &[u8], inside: usize) -> usize {
    memchr(WALL, &text[inside..]).map_or(text.len(), |length| inside + length)
}

/// Adds the strings of base64 whose text holds secrets.
fn add_files(finder: &mut Finder, more: &Literals, text: &[u8], holders: &mut Vec<Holder>) {
    let with_spans = holders.len();
    for start in std::mem::take(&mut finder.files) {
        let range = start..string_end(text, start);
        let Some((decoded, encoding)) = encoded::decode_file(&text[range.clone()]) else { continue };
        let Some(redacted) = super::redact_text(finder, more, &decoded) else { continue };
        let decoded =
            Some(Box::new(Redacted { bytes: encoding.encode_in_base64(&redacted.bytes), ..redacted }));
        match holders[..with_spans].binary_search_by_key(&start, |holder| holder.range.start) {
            Ok(found) => holders[found].decoded = decoded,
            // It lies inside an object or a list that goes whole.
            Err(next) if next > 0 && holders[next - 1].range.contains(&start) => {}
            Err(_) => holders.push(Holder { range, is_string: true, spans: 0..0, decoded }),
        }
    }
    holders.sort_by_key(|holder| holder.range.start);
}

/// The changes decided so far, in order.
struct Plan<'a> {
    text: &'a [u8],
    edits: Vec<(Range<usize>, Replacement)>,
    count: Count,
    quoting: Quoting,
    names: Option<Names<'a>>,
}

impl<'a> Plan<'a> {
    fn add(&mut self, spans: &[Span], holder: Holder, treatment: Option<Treatment>) {
        let Holder { range, .. } = holder;
        let body = &self.text[range.clone()];
        let is_data = treatment == Some(Treatment::Data);
        if treatment == Some(Treatment::Keep) || !holder.is_string && !is_data {
            return;
        }
        let is_field = spans.first().is_some_and(|span| span.kind == KindId::FIELD && span.range == range);
        let is_key = is_key(self.text, range.end);
        let is_whole = spans.first().is_some_and(|span| span.range == range);
        let must_stay_base64 = treatment == Some(Treatment::Base64)
            || !is_field && self.text[..range.start].ends_with(b"\xffblob\xff:\xff");
        if must_stay_base64 || !is_whole && !is_key {
            if let Some(decoded) = holder.decoded {
                self.count.add_file(body, is_data, decoded.findings);
                return self.edits.push((range, Replacement::Other(decoded.bytes)));
            }
            // Lines of base64 may also be a text file that lists keys, one to a line.
            let is_file = must_stay_base64 || body.len() >= LONG_BLOB && memchr(b'\n', body).is_none();
            if is_file && encoded::is_encoded(body) {
                return;
            }
        }
        let is_inline_file = body.starts_with(b"data:") && memmem::find(body, b";base64,").is_some();
        if spans.is_empty() || treatment == Some(Treatment::Uri) && is_inline_file {
            return;
        }
        spans.iter().for_each(|span| self.count.add(&self.text[span.range.clone()], is_data, span.kind));
        if !holder.is_string {
            return self.edits.push((range, Replacement::Other(format!("\"{MARKER}\"").into_bytes())));
        }
        let is_uri = treatment == Some(Treatment::Uri);
        let is_spoiled = is_uri && spoils_uri(body, range.start, spans);
        if is_spoiled {
            self.edits.push((range.clone(), Replacement::Other(format!("redacted:{MARKER}").into_bytes())));
        }
        for span in spans.iter().filter(|_| !is_spoiled) {
            let needs_escape = |&byte: &u8| [b'\\', byte].into_iter().skip(usize::from(byte == b'\''));
            let quote = self.quoting.quote(self.text, span).iter().flat_map(needs_escape).collect();
            self.edits
                .push((span.range.clone(), Replacement::Marker { quote, is_generated: span.is_generated }));
        }
        if is_key || is_uri {
            let mut marked = Splicer::new(body, spans.len());
            for span in spans {
                marked
                    .replace(span.range.start - range.start..span.range.end - range.start, MARKER.as_bytes());
            }
            let marked = if is_spoiled { Vec::new() } else { marked.finish(Findings::new()).bytes };
            // A URI has room for one fragment.
            let separator = if is_uri && marked.contains(&b'#') { '-' } else { '#' };
            let suffix =
                self.names.get_or_insert_with(|| Names::new(self.text)).suffix(body, marked, separator);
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

/// Keeps keys and URIs distinct once they are redacted, by numbering those that would be the same.
struct Names<'a> {
    taken: BTreeSet<Vec<u8>>,
    suffixes: BTreeMap<&'a [u8], String>,
    last_number: usize,
}

impl<'a> Names<'a> {
    fn new(text: &[u8]) -> Self {
        let marked = text.split(|&byte| byte == WALL).filter(|string| string.len() >= MARKER.len());
        let marker = memmem::Finder::new(MARKER);
        let taken = marked.filter(|string| marker.find(string).is_some()).map(<[u8]>::to_vec).collect();
        Self { taken, suffixes: BTreeMap::new(), last_number: 1 }
    }

    fn suffix(&mut self, original: &'a [u8], redacted: Vec<u8>, separator: char) -> String {
        let choose = || {
            let mut suffix = String::new();
            while !self.taken.insert([&redacted, suffix.as_bytes()].concat()) {
                self.last_number += 1;
                suffix = format!("{separator}{}", self.last_number);
            }
            suffix
        };
        self.suffixes.entry(original).or_insert_with(choose).clone()
    }
}

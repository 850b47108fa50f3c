//! Redacting a message: find secrets in its decoded view, ask what stands where, and splice the line.

mod count;
mod names;
mod places;
mod view;

use std::ops::Range;

use memchr::{memchr, memchr_iter, memmem, memrchr};

use super::bytes::{WALL, byte_at, run};
use super::find::Finder;
use super::kind::{KindId, Span};
use super::syntax::Syntax;
use super::{Findings, Literals, MARKER, Redacted, Splicer, encoded};
use crate::wire::json::Document;
use count::Count;
use names::Names;
pub(crate) use names::Numbering;
use places::Treatment;
pub(super) use view::View;

/// A string of base64 this long is taken for a file, in which anything that looks like a token is there by chance.
const LONG_BLOB: usize = 256;
/// A longer list of findings is freed, and not kept for the next message.
const KEPT_SPANS: usize = 128 << 10;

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

/// Redacts `message`, whose view is `text`. `locator` maps positions in the view to the line, in order.
/// Without a `method`, it is going into a log.
pub(super) fn redact<L: FnMut(usize) -> usize>(
    finder: &mut Finder,
    more: &Literals,
    uris: &mut Numbering,
    message: &Document<'_>,
    method: Option<&str>,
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
    finder.is_clean = finder.spans.found.is_empty() && finder.files.is_empty();
    if finder.is_clean {
        return None;
    }
    let spans = std::mem::take(&mut finder.spans.found);
    let mut holders = holders(text, &spans);
    add_files(finder, more, text, &mut holders);
    finder.is_clean = holders.is_empty();
    if finder.is_clean {
        return None;
    }

    let treatments: Vec<_> = with_treatments(holders.iter().map(|holder| holder.range.start).collect())
        .map(|found| found.map(|(treatment, _)| treatment))
        .collect();
    let is_data = |treatment: &Option<Treatment>| *treatment == Some(Treatment::Data);
    let count = Count::new(treatments.iter().any(is_data) && !treatments.iter().all(is_data));
    let (splicer, locate) = (Splicer::new(message.text(), spans.len()), locator());
    let mut keys = Numbering::default();
    let (keys, uris) = (
        Names::new(text, &mut keys, false),
        Names::new(text, uris, method.is_some_and(|method| method.ends_with("/list"))),
    );
    let mut writer = Writer { text, splicer, locate, count, syntax: Syntax::new(text), keys, uris };
    for (holder, treatment) in holders.into_iter().zip(treatments) {
        writer.add(&spans[holder.spans.clone()], holder, treatment);
    }
    // The next message's findings get this room.
    finder.spans.found = if spans.capacity() <= KEPT_SPANS { spans } else { Vec::new() };
    let findings = writer.count.finish(&finder.spans);
    (!findings.is_empty()).then(|| writer.splicer.finish(findings))
}

/// Groups `spans` by the string or other value that they lie in, and drops any that lie elsewhere.
fn holders(text: &[u8], spans: &[Span]) -> Vec<Holder> {
    let mut holders: Vec<Holder> = Vec::new();
    // `start` is where the last wall before `searched_to` ends.
    let (mut searched_to, mut start, mut in_string) = (0, 0, false);
    for (number, Span { range, kind, .. }) in spans.iter().enumerate() {
        if let Some(last) = holders.last_mut().filter(|last| range.end <= last.range.end) {
            last.spans.end = number + 1;
            continue;
        }
        if let Some(wall) = memrchr(WALL, &text[searched_to..range.start]) {
            start = searched_to + wall + 1;
            in_string ^= memchr_iter(WALL, &text[searched_to..start]).count() % 2 == 1;
        }
        searched_to = range.start;
        let whole = if in_string {
            start..string_end(text, range.start)
        } else if *kind == KindId::FIELD && is_value(text, range)
            || *kind <= KindId::PASSWORD && is_number(text, range)
        {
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

/// Whether `range`, which starts outside the strings, stands where a whole value does.
fn is_value(text: &[u8], range: &Range<usize>) -> bool {
    matches!(text[..range.start].trim_ascii_end(), [.., b':' | b'[' | b','])
        && matches!(text[range.end..].trim_ascii_start(), [b',' | b']' | b'}', ..])
}

/// Whether `range`, which lies outside the strings, is a whole number.
fn is_number(text: &[u8], range: &Range<usize>) -> bool {
    text[range.clone()].iter().all(u8::is_ascii_digit) && is_value(text, range)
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

/// Writes the redacted line, one holder after another.
struct Writer<'a, L> {
    text: &'a [u8],
    splicer: Splicer<'a>,
    /// Turns positions in the view, in order, into positions in the line.
    locate: L,
    count: Count,
    syntax: Syntax<'a>,
    keys: Names<'a>,
    uris: Names<'a>,
}

impl<L: FnMut(usize) -> usize> Writer<'_, L> {
    fn replace(&mut self, range: &Range<usize>, replacement: impl AsRef<[u8]>) {
        let range = (self.locate)(range.start)..(self.locate)(range.end);
        self.splicer.replace(range, replacement.as_ref());
    }

    fn add(&mut self, spans: &[Span], holder: Holder, treatment: Option<Treatment>) {
        let Holder { range, .. } = holder;
        let body = &self.text[range.clone()];
        let is_data = treatment == Some(Treatment::Data);
        let may_change_type = is_data || treatment == Some(Treatment::Logged);
        if treatment == Some(Treatment::Keep) || !holder.is_string && !may_change_type {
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
                return self.replace(&range, decoded.bytes);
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
        let is_uri = treatment == Some(Treatment::Uri);
        let is_spoiled = is_uri && spoils_uri(body, range.start, spans);
        if is_spoiled || !holder.is_string {
            spans.iter().for_each(|span| self.count.add(&self.text[span.range.clone()], is_data, span.kind));
            self.replace(
                &range,
                if is_spoiled { format!("redacted:{MARKER}") } else { format!("\"{MARKER}\"") },
            );
        }
        if !holder.is_string {
            return;
        }
        let mut marked = (is_key || is_uri).then(|| Splicer::new(body, spans.len()));
        for span in spans.iter().filter(|_| !is_spoiled) {
            let pieces = self.syntax.pieces(span);
            if !pieces.is_empty() {
                self.count.add(&self.text[span.range.clone()], is_data, span.kind);
            }
            for (piece, quote) in pieces {
                if let Some(marked) = &mut marked {
                    marked.hide(piece.start - range.start..piece.end - range.start, quote, false);
                }
                let needs_escape = |&byte: &u8| [b'\\', byte].into_iter().skip(usize::from(byte == b'\''));
                let quote: Vec<u8> =
                    if quote.is_empty() { Vec::new() } else { quote.iter().flat_map(needs_escape).collect() };
                let original = (self.locate)(piece.start)..(self.locate)(piece.end);
                self.splicer.hide(original, &quote, span.is_generated && *piece == span.range);
            }
        }
        if let Some(marked) = marked {
            let marked = if is_spoiled { Vec::new() } else { marked.finish(Findings::new()).bytes };
            // A URI has room for one fragment.
            let separator = if is_uri && marked.contains(&b'#') { '-' } else { '#' };
            let names = if is_uri { &mut self.uris } else { &mut self.keys };
            let suffix = names.suffix(body, &marked, separator);
            self.replace(&(range.end..range.end), suffix);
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

//! Putting secrets back into what a client writes, for the tools in [`Rules::restore_in`](crate::rules::Rules).
//!
//! Each marker that such a client is sent has a tag, and the line around it is kept. A line that comes back the same
//! becomes the original again. A tag comes from a counter and never from the secret, so it tells nothing, not even
//! whether two secrets are equal.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;
use std::sync::Arc;

use memchr::memmem;
use sha2::{Digest, Sha256};

use crate::output::Output;
use crate::redact::{LEAST_KNOWN, Literals, MARKER, Redacted, Redactor, Secret};
use crate::wire::json::{self, Dialect, Document, Edits, Kind};

/// The most that is kept for one principal and server. The oldest lines go first.
const MAX_BYTES: usize = 4 << 20;
const MAX_LINES: usize = 4096;
/// A longer line keeps its plain markers.
const MAX_LINE: usize = 256 << 10;
/// How many secrets may have been put back. They are never forgotten, so beyond this a call with another is refused.
const MAX_RESTORED: usize = 4096;
const TAG_DIGITS: usize = 10;

type Tag = [u8; TAG_DIGITS];

/// One line, as the client saw it and as the server sent it.
struct Line {
    shown: String,
    original: String,
    /// Where the secrets are in the original.
    secrets: Vec<Range<usize>>,
}

/// The lines that one principal may write back to one server.
#[derive(Default)]
pub(crate) struct Originals {
    /// By the tag of each one's first marker.
    lines: BTreeMap<Tag, Arc<Line>>,
    oldest_first: VecDeque<Tag>,
    bytes: usize,
    /// What has been put back, and may now come from the server without the name that gave it away.
    pub restored: Literals,
}

/// A request with its secrets put back.
pub(super) struct Restored {
    pub request: Vec<u8>,
    lines: Vec<Arc<Line>>,
}

impl Originals {
    /// The bytes of `redacted`, which was made from `message`, with a tag in each marker.
    pub(super) fn tag(&mut self, out: &mut Output<'_>, message: &[u8], redacted: &Redacted) -> Vec<u8> {
        let (bytes, mut rest) = (&redacted.bytes[..], &redacted.secrets[..]);
        let (mut tagged, mut copied_to) = (Vec::with_capacity(bytes.len()), 0);
        while let Some(first) = rest.first() {
            let line = line_around(bytes, first.replacement.clone(), copied_to);
            let secrets;
            (secrets, rest) =
                rest.split_at(rest.partition_point(|secret| secret.replacement.end <= line.end));
            tagged.extend_from_slice(&bytes[copied_to..line.start]);
            copied_to = line.end;
            let hidden: usize = secrets.iter().map(|secret| secret.original.len()).sum();
            match line.len() + hidden <= MAX_LINE {
                true => tagged.extend(self.keep(out, message, bytes, line, secrets)),
                false => tagged.extend_from_slice(&bytes[line]),
            }
        }
        tagged.extend_from_slice(&bytes[copied_to..]);
        tagged
    }

    /// Keeps the `line` of `redacted` that held these `secrets` of `message`, and gives it with tags.
    fn keep(
        &mut self,
        out: &mut Output<'_>,
        message: &[u8],
        redacted: &[u8],
        line: Range<usize>,
        secrets: &[Secret],
    ) -> Vec<u8> {
        let (mut shown, mut original, mut places, mut at) =
            (Vec::new(), String::new(), Vec::new(), line.start);
        let mut first_tag = None;
        for Secret { original: secret, replacement, .. } in secrets {
            original += &json::unescape(&redacted[at..replacement.start]);
            let start = original.len();
            original += &json::unescape(&message[secret.clone()]);
            places.push(start..original.len());

            // The marker has a quote on both sides or on neither.
            let bracket = replacement.end - (replacement.len() - MARKER.len()) / 2 - 1;
            let tag = fresh_tag(out);
            first_tag.get_or_insert(tag);
            shown.extend([&redacted[at..bracket], b":", &tag, &redacted[bracket..replacement.end]].concat());
            at = replacement.end;
        }
        original += &json::unescape(&redacted[at..line.end]);
        shown.extend_from_slice(&redacted[at..line.end]);
        let line = Line { shown: json::unescape(&shown).into_owned(), original, secrets: places };
        first_tag.into_iter().zip([line]).for_each(|(tag, line)| self.insert(tag, line));
        shown
    }

    fn insert(&mut self, tag: Tag, line: Line) {
        let size = |line: &Line| line.shown.len() + line.original.len() + size_of_val(&line.secrets[..]);
        self.bytes += size(&line);
        self.bytes -= self.lines.insert(tag, Arc::new(line)).map_or(0, |replaced| size(&replaced));
        self.oldest_first.push_back(tag);
        while (self.bytes > MAX_BYTES || self.oldest_first.len() > MAX_LINES)
            && let Some(oldest) = self.oldest_first.pop_front()
        {
            self.bytes -= self.lines.remove(&oldest).map_or(0, |line| size(&line));
        }
    }

    /// `request` with each line of its arguments that has a marker made the original again. `None` if one of them is
    /// no line that was kept, or if the result would be longer than `limit`.
    pub(super) fn restore(&self, request: &[u8], limit: usize) -> Option<Restored> {
        let document = Document::parse(request, Dialect::Lenient).ok()?;
        let arguments = document.root().at(&["params", "arguments"])?;
        let (mut edits, mut lines, mut size) = (Edits::default(), Vec::new(), request.len());
        let stem = memmem::Finder::new(MARKER.trim_end_matches(']'));
        // A key is no line of text, and two that became the same would be read in different ways.
        let is_value =
            |string: &json::Value<'_>| string.kind() == Kind::String && request[string.span().end] != b':';
        for string in arguments.descendants().filter(is_value) {
            let Some(text) = string.as_str().filter(|text| stem.find(text.as_bytes()).is_some()) else {
                continue;
            };
            let mut restored = String::with_capacity(text.len());
            for piece in text.split_inclusive('\n') {
                let written = piece.trim_end_matches(['\r', '\n']);
                let Some(marker) = stem.find(written.as_bytes()) else {
                    restored += piece;
                    continue;
                };
                let line = self.lines.get(written.as_bytes().get(marker + MARKER.len()..)?.first_chunk()?)?;
                // The text that an edit replaces often starts after the indentation.
                let indentation = line.shown.strip_suffix(written)?;
                size += line.original.len();
                let opens_text = restored.is_empty() && indentation.trim().is_empty();
                if size > limit || !(indentation.is_empty() || opens_text) {
                    return None;
                }
                restored += line.original.strip_prefix(indentation)?;
                restored += &piece[written.len()..];
                lines.push(Arc::clone(line));
            }
            edits.replace(string.span(), json::quote(&restored));
        }
        lines.sort_by_key(Arc::as_ptr);
        lines.dedup_by_key(|line| Arc::as_ptr(line));
        let secrets: usize = lines.iter().map(|line| line.secrets.len()).sum();
        let request = edits.apply(request);
        (self.restored.len() + secrets <= MAX_RESTORED && request.len() <= limit)
            .then_some(Restored { request, lines })
    }

    /// Notes that `restored` is on its way to the server, which may quote it in an error or a diff, or store it where
    /// nothing names it.
    pub(super) fn note(&mut self, restored: &Restored, redactor: &mut Redactor) {
        for line in &restored.lines {
            let (text, indentation) =
                (line.original.trim(), line.original.len() - line.original.trim_start().len());
            let found =
                redactor.redact_text(text.as_bytes()).map(|redacted| redacted.secrets).unwrap_or_default();
            for secret in &line.secrets {
                let in_text = secret.start.saturating_sub(indentation)
                    ..text.len().min(secret.end.saturating_sub(indentation));
                // If a short secret went wherever it stood, an echoed word list would show which word it is.
                if secret.len() >= LEAST_KNOWN {
                    self.restored.insert_secret(line.original[secret.clone()].as_bytes(), 0..secret.len());
                } else if !found.iter().any(|found| found.original == in_text) {
                    self.restored.insert_secret(text.as_bytes(), in_text);
                }
            }
        }
    }
}

/// A tag that no marker of this run has had, and that one of another run is unlikely to have.
fn fresh_tag(out: &mut Output<'_>) -> Tag {
    let digest = Sha256::digest(out.own_id().to_string());
    std::array::from_fn(|place| b"0123456789abcdef"[usize::from(digest[place] % 16)])
}

/// The line, inside a string of the JSON `text`, that holds `inside`. It starts at `floor` or later.
fn line_around(text: &[u8], inside: Range<usize>, floor: usize) -> Range<usize> {
    let is_escaped =
        |at: usize| text[floor..at].iter().rev().take_while(|&&byte| byte == b'\\').count() % 2 == 1;
    let is_break = |at: usize| matches!(text[at], b'n' | b'r') && is_escaped(at);
    let is_edge = |&at: &usize| is_break(at) || text[at] == b'"' && !is_escaped(at);
    let start = (floor..inside.start).rev().find(is_edge).map_or(floor, |edge| edge + 1);
    let end =
        (inside.end..text.len()).find(is_edge).map_or(text.len(), |edge| edge - usize::from(is_break(edge)));
    start..end
}

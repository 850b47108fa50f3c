//! Keeping the redaction marker from reaching a server.
//!
//! An agent that reads a redacted file and writes it back would destroy the secrets in it. So would a user who
//! accepts a form whose default was redacted.

use std::sync::LazyLock;

use aho_corasick::{AhoCorasick, AhoCorasickKind, MatchKind};
use memchr::memmem::{self, Finder};

use crate::record::Cause;
use crate::redact::{MARKER, in_base64, in_each_encoding};
use crate::refusal::Refusal;
use crate::wire::json::{self, Dialect, Document, Edits, Value};
use crate::wire::message::{Known, Request};

/// The marker as text, in a URI, and as it stands in a redacted blob.
static SPELLINGS: LazyLock<AhoCorasick> = LazyLock::new(|| {
    // Without the closing bracket, because redacted keys are kept distinct by what follows the name.
    let stem = MARKER.trim_end_matches(']');
    let texts = ["[", "%5B", "%5b"].map(|bracket| stem.replace('[', bracket).into_bytes());
    let spellings =
        in_each_encoding(stem.as_bytes()).into_iter().flat_map(|text| in_base64(&text)).chain(texts);
    // With this kind of match the search uses vectors, so the automaton that is quickest to build will do.
    AhoCorasick::builder()
        .match_kind(MatchKind::LeftmostFirst)
        .kind(Some(AhoCorasickKind::NoncontiguousNFA))
        .build(spellings)
        .expect("these few short texts are within its limits")
});
/// How JSON can spell one of the marker's letters.
static ESCAPE: LazyLock<Finder<'static>> = LazyLock::new(|| Finder::new(br"\u00"));

/// Whether the JSON in `text` holds the marker, in any spelling.
pub(super) fn is_in(text: &[u8]) -> bool {
    SPELLINGS.is_match(text) || (ESCAPE.find(text).is_some() && SPELLINGS.is_match(&*json::unescape(text)))
}

/// What to tell a client whose request holds the marker. `may_restore` says whether its tool could have had secrets.
pub(super) fn refusal(request: &Request, may_restore: bool) -> Refusal {
    if request.method.is(Known::ReadResource) || request.method.is(Known::Subscribe) {
        return Refusal::RedactedUri;
    } else if !request.method.is(Known::CallTool) {
        return Refusal::Marker;
    }
    let cure = match may_restore {
        true => {
            "Keep each line that has a marker exactly as you read it, tag included, or read it again if it is old"
        }
        false => {
            "Change only the lines that have no marker, with an edit that leaves the others alone, or ask the user"
        }
    };
    let reason = format!(
        "its arguments hold {MARKER}, which stands for data that was hidden from you. Writing it back would destroy \
         that data. Do not substitute anything for it or leave it out, which would destroy the data too. {cure}"
    );
    Refusal::Rule { cause: Cause::Marker, tool: request.subject().into(), reason }
}

/// A redacted message without the form defaults that became markers. The user then fills in those fields, or leaves
/// them for the server to fill.
pub(super) fn drop_redacted_defaults(line: Vec<u8>) -> Vec<u8> {
    let document =
        memmem::find(&line, b"requestedSchema").and_then(|_| Document::parse(&line, Dialect::Lenient).ok());
    let mut edits = Edits::default();
    let forms = document.iter().flat_map(|document| document.root().descendants());
    for field in
        forms.filter_map(|holder| holder.at(&["requestedSchema", "properties"])).flat_map(Value::members)
    {
        edits.retain_members(field.value, |member| !(member.key.is("default") && is_in(member.value.raw())));
    }
    if edits.is_empty() { line } else { edits.apply(&line) }
}

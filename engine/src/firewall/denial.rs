//! Adding to a confined server's error what its sandbox refused it.

use super::Context;
use crate::record::Outcome;
use crate::wire::json::{Edits, Value};
use crate::wire::message::Envelope;

/// A longer error is a program's output, in which a denial would be a chance match.
const MAX_ERROR: usize = 16 * 1024;

/// Appends the explanation to the text of an error or of a failed call, and records it.
pub(super) fn explain(cx: &mut Context<'_>, response: &Envelope<'_>, edits: &mut Edits) {
    let Some(explainer) = &cx.upstream.explainer else { return };
    let Some(written) = error_text(response).filter(|text| text.raw().len() <= MAX_ERROR) else { return };
    let Some((text, denial)) =
        written.as_str().and_then(|text| explainer.0(&text).map(|denial| (text, denial)))
    else {
        return;
    };
    let denial = format!("mcpwire's sandbox: {denial}");
    edits.replace(written.span(), serde_json::Value::from(format!("{text}\n{denial}")).to_string());
    cx.out.warn(denial);
}

fn error_text<'a>(response: &Envelope<'a>) -> Option<Value<'a>> {
    match response.outcome() {
        Outcome::Ok => None,
        Outcome::Error(_) => response.error?.get("message"),
        Outcome::ToolError => {
            let mut content = response.result?.get("content")?.items();
            content.find(|item| item.get("type").is_some_and(|kind| kind.is("text")))?.get("text")
        }
    }
}

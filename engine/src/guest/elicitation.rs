//! Asking for approval through the client, where we have no terminal and the client is the user's own.

use serde_json::json;

use super::Guest;
use super::calls::{Awaits, ToolCall};
use crate::approval::Answer;
use crate::context::Context;
use crate::json::{Kind, Value};
use crate::message::Id;
use crate::record::Side;
use crate::text::visible;

/// The key of our question among a stateless call's `inputRequests`.
pub(super) const QUESTION: &str = "mcpwire-approval";

/// Whether a client with these capabilities can show a form. With no modes listed, forms are meant.
pub(super) fn is_supported(capabilities: Value<'_>) -> bool {
    let modes = capabilities.get("elicitation").filter(|modes| modes.kind() == Kind::Object);
    modes.is_some_and(|modes| modes.get("form").is_some() || modes.get("url").is_none())
}

pub(super) fn is_accepted(result: Value<'_>) -> bool {
    result.get("action").is_some_and(|action| action.is("accept"))
}

impl Guest {
    pub(super) fn elicit(&mut self, cx: &mut Context, call: ToolCall) {
        let request = &call.accepted.request;
        let arguments = request.arguments();
        let message = format!(
            "mcpwire: allow this call to '{}'?\n\n{}",
            visible(&call.tool),
            visible(&String::from_utf8_lossy(&arguments))
        );
        let params = json!({ "message": message, "requestedSchema": { "type": "object", "properties": {} } });
        let name = cx.own_name();
        if request.stateless {
            // This era has no requests to the client: the call is answered with a question, and comes again.
            self.rounds.expect_approval(cx.now.steady, request, &name);
            let questions = json!({ QUESTION: { "method": "elicitation/create", "params": params } });
            let result =
                json!({ "resultType": "input_required", "inputRequests": questions, "requestState": name });
            return self.answer_with_result(cx, call.accepted.request, &result);
        }
        let id = Id::Text(name);
        let line = self.compose(cx, Side::Server, Some(&id), "elicitation/create", &params.to_string());
        self.send(cx, Side::Client, None, line);
        self.hold(call, Awaits::Client(id));
    }

    pub(super) fn elicitation_answered(&mut self, cx: &mut Context, id: &Id, result: Option<Value<'_>>) {
        let answer = if result.is_some_and(is_accepted) { Answer::Yes } else { Answer::No };
        self.decide(cx, &Awaits::Client(id.clone()), answer);
    }
}

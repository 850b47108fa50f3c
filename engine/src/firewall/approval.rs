//! The two ways to ask whether a call may run: a prompt for the operator, and a form for the client's user.

use serde_json::json;

use crate::action::{Approval, ApprovalId};
use crate::memory::Meter;
use crate::output::Output;
use crate::settings::Approver;
use crate::text::visible;
use crate::upstream::{MAX_HELD_BYTES, MAX_REQUESTS};
use crate::wire::json::{Kind, Value};
use crate::wire::message::Request;

/// The key of our question among a stateless call's `inputRequests`.
pub(super) const QUESTION: &str = "mcpwire-approval";
/// The one field of our form.
const FIELD: &str = "approve";
/// Held calls are bounded. This bounds the prompts for calls that were cancelled while a stalled terminal kept the
/// operator from hearing of it. A small prompt counts as more than its size, which also bounds their number.
const MAX_PROMPT_BYTES: usize = 2 * MAX_HELD_BYTES;
const LEAST_PROMPT_COST: usize = MAX_PROMPT_BYTES / (4 * MAX_REQUESTS);

/// The person who answers prompts, for all connections.
pub(crate) struct Operator {
    pub is_present: bool,
    /// The prompts that the caller has not dropped yet.
    unread: Meter,
    has_explained_denials: bool,
}

impl Operator {
    pub fn new(approver: Approver) -> Self {
        Self {
            is_present: approver == Approver::Operator,
            unread: Meter::default(),
            has_explained_denials: false,
        }
    }

    /// A prompt for `call`. `None` if the operator is too far behind to be asked.
    pub(super) fn prompt(&self, out: &mut Output<'_>, call: &Request) -> Option<Approval> {
        let arguments = call.arguments();
        (self.unread.own() < MAX_PROMPT_BYTES).then(|| Approval {
            id: ApprovalId(out.serial()),
            connection: out.address.connection,
            guest: out.address.guest.clone(),
            server: out.address.server.clone(),
            tool: call.subject().into(),
            arguments: self.unread.track_at(arguments.len().max(LEAST_PROMPT_COST), arguments),
        })
    }

    /// Says once why nobody is asked. The client's error says that the operator denied the call, which would puzzle
    /// one who never saw it.
    pub(super) fn explain_denial(&mut self, out: &mut Output<'_>, approver: Approver) {
        if !std::mem::replace(&mut self.has_explained_denials, true) {
            let cause = match approver {
                Approver::Client => {
                    "this client cannot show an approval form. Use one that supports elicitation"
                }
                Approver::Operator => "there is no terminal to ask on. Run the share in one",
            };
            out.warn(format!("Calls that need approval are denied, since {cause}, or use --allow instead."));
        }
    }
}

/// Whether a client with these capabilities can show a form. With no modes listed, forms are meant.
pub(super) fn can_show_forms(capabilities: Value<'_>) -> bool {
    let modes = capabilities.get("elicitation").filter(|modes| modes.kind() == Kind::Object);
    modes.is_some_and(|modes| modes.get("form").is_some() || modes.get("url").is_none())
}

/// The `params` of the `elicitation/create` that asks about `call`.
///
/// The form has a required field with no default. A client that runs unattended may accept any form that it can
/// complete by itself, as Codex does with one that has no fields.
pub(super) fn form(call: &Request) -> serde_json::Value {
    let (tool, arguments) = (visible(call.subject()), call.arguments());
    let arguments = String::from_utf8_lossy(&arguments);
    json!({
        "message": format!("mcpwire: allow this call to '{tool}'?\n\n{}", visible(&arguments)),
        "requestedSchema": {
            "type": "object",
            "properties": { FIELD: { "type": "boolean", "title": "Allow this call" } },
            "required": [FIELD],
        },
    })
}

/// Whether `result` is a yes to that form.
pub(super) fn is_approved(result: Value<'_>) -> bool {
    result.get("action").is_some_and(|action| action.is("accept"))
        && result.at(&["content", FIELD]).is_some_and(Value::is_true)
}

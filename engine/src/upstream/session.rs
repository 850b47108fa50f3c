//! What a client has set up on its server, so that a fresh session can be given the same out of the client's sight.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::json;

use super::requests::{MAX_REQUESTS, Pending};
use crate::action::Outgoing;
use crate::output::Output;
use crate::wire::json::{Dialect, Document, Value};
use crate::wire::message::{Known, List, MAX_NAME, META_SUBSCRIPTION, Method, short_text};
use crate::wire::{Id, Side};

#[derive(Debug, Default)]
pub(crate) struct Session {
    handshake: Option<Handshake>,
    /// The method and `params` of the log level and of each subscription, by what each is about.
    settings: BTreeMap<Arc<str>, (Method, String)>,
    /// The listens that were sent again, and whose second acknowledgement the client must not see.
    pub(super) repeated_listens: Vec<Id>,
}

#[derive(Debug)]
struct Handshake {
    /// Those of the client's `initialize`.
    params: String,
    /// The protocol revision that the server chose.
    revision: Option<Arc<str>>,
    /// The lists that the server said it has.
    lists: Vec<List>,
}

impl Session {
    /// Whether a request sets up state, so that its line must be kept until it is answered.
    pub fn follows(method: &Method) -> bool {
        use Known::{Initialize, Listen, SetLevel, Subscribe, Unsubscribe};
        matches!(method.known, Some(Initialize | SetLevel | Subscribe | Unsubscribe | Listen))
    }

    /// Keeps what `request`, which has succeeded, set up.
    pub fn remember(&mut self, request: &Pending, result: Value<'_>) {
        let method = &request.asked.method;
        let Some(line) = request.line.as_ref().filter(|_| Self::follows(method)) else { return };
        let Ok(document) = Document::parse(line, Dialect::Lenient) else { return };
        let Some(params) = document.root().get("params") else { return };
        let params = String::from_utf8_lossy(params.raw()).into_owned();
        match method.known {
            Some(Known::Initialize) => {
                let is_offered = |list: &List| result.at(&["capabilities", list.key()]).is_some();
                let lists = List::ANNOUNCED.into_iter().filter(is_offered).collect();
                self.handshake = Some(Handshake { params, revision: chosen_revision(result), lists });
            }
            Some(Known::Unsubscribe) => drop(self.settings.remove(request.subject())),
            Some(Known::SetLevel | Known::Subscribe)
                if self.settings.len() < MAX_REQUESTS && params.len() <= MAX_NAME =>
            {
                self.settings.insert(request.subject().into(), (method.clone(), params));
            }
            _ => {}
        }
    }

    /// The `params` of the client's `initialize`, once it has been answered.
    pub fn handshake(&self) -> Option<&str> {
        self.handshake.as_ref().map(|handshake| &*handshake.params)
    }

    /// The protocol revision that the handshake settled on.
    pub fn revision(&self) -> Option<Arc<str>> {
        self.handshake.as_ref()?.revision.clone()
    }

    /// The messages that finish a repeated handshake, and set up the rest again.
    pub(super) fn restore(&self, out: &mut Output<'_>) -> Vec<Outgoing> {
        let mut messages = vec![out.compose(Side::Server, None, "notifications/initialized", &json!({}))];
        for (method, params) in self.settings.values() {
            let id = out.own_id();
            messages.push(out.compose(Side::Server, Some(&id), &method.name, params));
        }
        messages
    }

    /// Tells a client that made a handshake that the server's lists may have changed.
    pub(super) fn announce_changes(&self, out: &mut Output<'_>) {
        for &list in self.handshake.iter().flat_map(|handshake| &handshake.lists) {
            out.notify_client(&change_of(list), &json!({}));
        }
    }

    /// Takes the acknowledgement of a listen, if it is of one that we sent again.
    pub fn take_acknowledgement(&mut self, out: &mut Output<'_>, params: Value<'_>) -> bool {
        let Some(id) = params.at(&["_meta", META_SUBSCRIPTION]).and_then(Id::read) else { return false };
        let is_repeated = self.repeated_listens.extract_if(.., |repeated| *repeated == id).count() > 0;
        if is_repeated {
            announce_on_listen(out, &id, params);
        }
        is_repeated
    }
}

/// The protocol revision in the result of `initialize`.
pub(crate) fn chosen_revision(result: Value<'_>) -> Option<Arc<str>> {
    short_text(result.get("protocolVersion")?)
}

/// Tells a stateless client that the lists named in a listen's `params` may have changed.
pub(super) fn announce_on_listen(out: &mut Output<'_>, id: &Id, params: Value<'_>) {
    let id: serde_json::Value = serde_json::from_str(&id.to_string()).unwrap_or_default();
    for list in List::ANNOUNCED {
        if params.at(&["notifications", &format!("{}ListChanged", list.key())]).is_some_and(Value::is_true) {
            out.notify_client(&change_of(list), &json!({ "_meta": { META_SUBSCRIPTION: id } }));
        }
    }
}

fn change_of(list: List) -> String {
    format!("notifications/{}/list_changed", list.key())
}

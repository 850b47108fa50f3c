//! What a client has agreed with its server, kept so that an expired session can be set up again.

use std::collections::BTreeMap;

use bytes::Bytes;
use mcpwire_engine::wire::json::Value;
use mcpwire_engine::wire::{Id, compose};

use crate::message::{INITIALIZE, Message};

pub(super) const INITIALIZED: &str = "notifications/initialized";
const MAX_SUBSCRIPTIONS: usize = 1024;

#[derive(Default)]
pub(super) struct Handshake {
    /// The `params` of the client's `initialize`.
    params: String,
    /// Set once the server has accepted it.
    pub revision: Option<String>,
    /// The lists whose changes the server announces.
    announced: Vec<&'static str>,
    /// The `params` of `logging/setLevel`.
    level: Option<String>,
    /// The `params` of each `resources/subscribe`, by URI.
    subscriptions: BTreeMap<String, String>,
}

impl Handshake {
    /// What `request` and its result have settled.
    pub fn new(request: &Message, response: &Message) -> Self {
        let announces = |list: &&str| {
            response
                .find(|root| root.at(&["result", "capabilities", list, "listChanged"]).map(Value::is_true))
                == Some(true)
        };
        Self {
            params: request.json_at(&["params"]).unwrap_or("{}".into()),
            revision: revision_of(response),
            announced: ["tools", "prompts", "resources"].into_iter().filter(announces).collect(),
            ..Self::default()
        }
    }

    /// Takes a request that has succeeded.
    pub fn note(&mut self, request: &Message) {
        match (request.method.as_deref(), &request.subject) {
            (Some("logging/setLevel"), _) => self.level = request.json_at(&["params"]),
            (Some("resources/subscribe"), Some(uri)) if self.subscriptions.len() < MAX_SUBSCRIPTIONS => {
                self.subscriptions.extend(request.json_at(&["params"]).map(|params| (uri.clone(), params)));
            }
            (Some("resources/unsubscribe"), Some(uri)) => drop(self.subscriptions.remove(uri)),
            _ => {}
        }
    }

    pub fn has_subscriptions(&self) -> bool {
        !self.subscriptions.is_empty()
    }

    pub fn request(&self, id: &Id) -> Message {
        Message::own(compose::request(Some(id), INITIALIZE, &self.params))
    }

    /// What follows a repeated `initialize`, in order.
    pub fn sequel(&self, mut own_id: impl FnMut() -> Id) -> Vec<Message> {
        let level = self.level.iter().map(|params| ("logging/setLevel", params));
        let requests = level.chain(self.subscriptions.values().map(|params| ("resources/subscribe", params)));
        let requests = requests.map(|(method, params)| compose::request(Some(&own_id()), method, params));
        [compose::request(None, INITIALIZED, &"{}")].into_iter().chain(requests).map(Message::own).collect()
    }

    /// A session mostly expires because the server was replaced, so its lists may have changed.
    pub fn announcements(&self) -> impl Iterator<Item = Bytes> {
        self.announced
            .iter()
            .map(|list| compose::request(None, &format!("notifications/{list}/list_changed"), &"{}"))
    }
}

pub(super) fn revision_of(response: &Message) -> Option<String> {
    response.find(|root| root.at(&["result", "protocolVersion"])?.as_str().map(String::from))
}

//! A session against a server that answers each request with the next packet, whatever that holds.

use std::collections::{BTreeSet, VecDeque};

use bytes::Bytes;
use hyper::StatusCode;
use mcpwire_engine::wire::META_VERSION;
use serde_json::json;

use super::Audience;
use super::session::{Output, Session, Settings};
use crate::fuzzing::{Packet, check_line};
use crate::message::CALL_TOOL;

/// No request leaves the origin or is answered twice, and a call that the server accepted is not posted again.
pub(crate) fn check(packets: &[Packet<'_>]) {
    let url: url::Url = "https://a.example/mcp".parse().expect("it is a URL");
    let mut session = Session::new(Settings {
        url: url.clone(),
        audience: Audience::Guests,
        max_message: 1000,
        has_client_credentials: true,
        id_prefix: "own-".into(),
    });
    let stateless =
        json!({ "name": "t", "arguments": { "a": "ä" }, "_meta": { META_VERSION: "2026-07-28" } });
    for message in [
        json!({ "id": 0, "method": "initialize", "params": { "capabilities": {} } }),
        json!({ "method": "notifications/initialized" }),
        json!({ "id": 1, "method": CALL_TOOL, "params": { "name": "t" } }),
        json!({ "id": 2, "method": CALL_TOOL, "params": stateless }),
    ] {
        session.handle_line(format!("{message}\n").into());
    }
    let (mut started, mut answered, mut accepted) = (VecDeque::new(), BTreeSet::new(), BTreeSet::new());
    let mut packets = packets.iter();
    loop {
        while let Some(output) = session.poll_output() {
            match output {
                Output::Start { id, request, .. } => started.push_back((id, request)),
                Output::Abort(id) | Output::Release(id) => started.retain(|(started, _)| *started != id),
                Output::Deliver(line) => {
                    assert!(check_line(&line).response_id().is_none_or(|id| answered.insert(id.clone())));
                }
                Output::Warn(_) => {}
            }
        }
        let Some(((id, request), packet)) = started.pop_front().zip(packets.next()) else { return };
        assert_eq!(request.url.origin(), url.origin());
        let status = packet.start.parse().unwrap_or(StatusCode::OK);
        let message = (!request.body.is_empty()).then(|| check_line(&[&request.body[..], b"\n"].concat()));
        if let Some(call) = message.filter(|message| message.is(CALL_TOOL)) {
            assert!(!accepted.contains(&call.id));
            accepted.extend((!status.is_client_error()).then_some(call.id));
        }
        session.handle_head(id, status, &packet.headers);
        for chunk in packet.body.chunks(1 + packet.body.len() % 64) {
            session.handle_chunk(id, Bytes::copy_from_slice(chunk));
        }
        session.handle_end(id, Ok(()));
    }
}

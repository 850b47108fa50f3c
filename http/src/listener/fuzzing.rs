//! The gate and the routers against a client that sends each packet, whatever that holds.

use std::time::Instant;

use mcpwire_engine::Label;

use super::gate::{self, Gate};
use super::router::{Kind, Next, Router};
use crate::fuzzing::{Packet, check_line};
use crate::message::Message;

const TOKEN: &str = "right";

/// Nobody gets in without the token, and every stream ends with one response for each of its requests at most.
pub(crate) fn check(packets: &[Packet<'_>]) {
    let gate = Gate { token: TOKEN.into(), is_remote: false, hosts: Vec::new() };
    let mut routers =
        [Kind::Session, Kind::Stateless].map(|kind| (Router::new(kind, Instant::now()), Vec::new()));
    for Packet { start, headers, body } in packets {
        let _ = gate.check_caller(headers);
        let has_token = start.contains(TOKEN)
            || headers
                .values()
                .any(|it| it.as_bytes().windows(TOKEN.len()).any(|part| part == TOKEN.as_bytes()));
        assert!(has_token || gate.check_token(start, headers).is_err());
        let Ok(messages) = Message::read_body(body.to_vec()) else { continue };
        // A packet that starts with `server` stands for the other side.
        if start == "server" {
            for (router, _) in &mut routers {
                messages.iter().for_each(|it| router.handle_outgoing(Label::Other, it.line.clone()));
            }
        } else if let Ok(is_stateless) = gate::is_stateless(headers, &messages) {
            let (router, streams) = &mut routers[usize::from(is_stateless)];
            let ids: Vec<_> = messages.iter().filter_map(Message::request_id).cloned().collect();
            let opened = router.handle_post(Instant::now(), headers, messages, true).ok().flatten();
            streams.extend(opened.map(|stream| (stream, ids)));
        }
    }
    for (mut router, streams) in routers {
        router.close("it ended");
        std::iter::from_fn(|| router.poll_engine()).for_each(|line| drop(check_line(&line)));
        for (stream, mut unanswered) in streams {
            while let Next::Line { line, .. } = router.poll_stream(stream) {
                if let Some(id) = check_line(&line).response_id() {
                    unanswered.swap_remove(unanswered.iter().position(|it| it == id).expect("it was asked"));
                }
            }
            assert_eq!(router.poll_stream(stream), Next::End);
        }
    }
}

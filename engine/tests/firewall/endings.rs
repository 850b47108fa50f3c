//! However things end, each request gets one answer that names the cause.

use std::time::Duration;

use mcpwire_engine::Side::{Client, Server};
use mcpwire_engine::record::{ExitReason, RecordKind};
use mcpwire_engine::rules::{Quota, Rules};
use mcpwire_engine::{
    CloseReason, ConnectionEvent, ConnectionId, Event, Settings, UpstreamError, UpstreamErrorKind,
};
use serde_json::json;

use crate::harness::*;

fn expiring(hours: u64) -> Harness {
    Harness::limited(
        Quota { ttl: Some(Duration::from_secs(hours * 3600)), ..Quota::default() },
        Rules::default(),
    )
}

#[test]
fn expiry_answers_what_is_in_flight_and_waits_for_the_servers() {
    let mut engine = expiring(1);
    engine.passes(call(1, "a"));
    engine.wait(3599.9);
    engine.nothing(Client);
    engine.wait(0.1);
    assert!(engine.error().contains("expired"));
    engine.server(response(1, json!({})));
    engine.nothing(Client);
    assert_eq!(engine.exit, None);
    engine.server_ends("server exited with status 0");
    assert_eq!(
        engine.records.last(),
        Some(&RecordKind::Ended(ExitReason::Expired, Duration::from_secs(3600)))
    );
    assert_eq!(engine.exit, Some(ExitReason::Expired));
}

#[test]
fn expiry_follows_the_wall_clock_through_a_sleep_but_not_backwards() {
    let mut engine = expiring(720);
    engine.now.wall += Duration::from_secs(719 * 3600);
    engine.exchange(call(1, "a"), json!({}));
    engine.now.wall += Duration::from_secs(3600);
    engine.client(call(2, "a"));
    engine.nothing(Server);
    assert_eq!(engine.closed[0].2, CloseReason::Ended(ExitReason::Expired));

    let mut engine = expiring(1);
    engine.now.wall -= Duration::from_secs(86_400);
    engine.wait(3600.0);
    assert_eq!(engine.closed.len(), 2);
}

#[test]
fn a_crash_answers_that_guest_and_leaves_the_others() {
    let mut engine = Harness::share(Rules::default());
    engine.arrive();
    engine.passes(call(1, "a"));
    engine.passes(call(2, "a"));
    engine.passes(cancel(2));
    engine.server_ends("server exited with status 3");
    assert!(engine.error().contains("server exited with status 3"));
    assert_eq!(
        engine.closed,
        [(ConnectionId(2), Client, CloseReason::ServerEnded("server exited with status 3".into()))]
    );
    engine.connection.0 = 1;
    engine.exchange(call(1, "a"), json!({}));
}

#[test]
fn a_cancelled_id_stays_reserved_until_its_late_answer() {
    let mut engine = Harness::share(Rules::default());
    engine.passes(call(1, "a"));
    assert_eq!(engine.passes(cancel(1)), cancel(1));
    engine.refused(call(1, "b"));
    engine.server(json!({ "jsonrpc": "2.0", "id": 1, "error": { "code": 0, "message": "cancelled" } }));
    engine.one(Client);
    engine.passes(call(1, "b"));
}

#[test]
fn the_end_of_input_drains_calls_but_not_listens() {
    let mut engine = Harness::new(Settings::wrap(), Rules::default());
    engine.passes(request(1, "subscriptions/listen", json!({})));
    engine.passes(call(2, "a"));
    engine.server(request(0, "elicitation/create", json!({})));
    engine.connection_event(ConnectionEvent::ClientFinished);
    assert!(engine.one(Server)["error"].is_object());
    for _ in 0..5 {
        engine.wait(8.0);
        engine.server(notification("notifications/progress", json!({})));
    }
    assert!(engine.closed.is_empty());
    engine.server(response(2, json!({})));
    assert_eq!((engine.closed.len(), engine.closed[0].1), (1, Server));
    engine.server_ends("server exited with status 0");
    assert_eq!(engine.exit, Some(ExitReason::ClientLeft));
}

#[test]
fn a_silent_server_is_not_waited_for_forever() {
    let mut engine = Harness::new(Settings::wrap(), Rules::default());
    engine.passes(call(1, "a"));
    engine.passes(call(1, "b"));
    engine.connection_event(ConnectionEvent::ClientFinished);
    engine.wait(10.0);
    assert_eq!(engine.closed.len(), 1);
    engine.server_ends("server exited with status 0");
    assert_eq!(engine.messages(Client).len(), 2);
}

#[test]
fn a_wrapped_server_may_still_answer_while_it_shuts_down() {
    let mut engine = Harness::new(Settings::wrap(), Rules::default());
    engine.passes(call(1, "a"));
    engine.event(Event::Stop(ExitReason::Terminated));
    engine.server(response(1, json!({})));
    engine.server_ends("server exited with status 0");
    assert_eq!((engine.one(Client), engine.exit), (response(1, json!({})), Some(ExitReason::Terminated)));
}

#[test]
fn a_local_server_that_cannot_start_is_explained_to_the_first_requests() {
    let mut engine = Harness::new(Settings::wrap(), Rules::default());
    let error = UpstreamError::new(UpstreamErrorKind::Unavailable, "no such program");
    engine.connection_event(ConnectionEvent::ServerEnded(error));
    assert_eq!(engine.refused(call(1, "a")), "-31006 [MCPWire] Not answered: no such program.");
    engine.wait(1.0);
    assert_eq!(engine.exit, Some(ExitReason::ServerGone("no such program".into())));
}

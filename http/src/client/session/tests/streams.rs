//! Streams that are cut, resumed and opened again.

use super::*;

#[test]
fn a_cut_stream_is_resumed_after_its_delay_a_few_times() {
    let mut harness = Harness::initialized();
    let mut exchange = harness.call(1);
    harness.begin(exchange, 200, STREAM, "id: 7\nretry: 200\ndata:\n\nid: 8\ndata: {\"id");
    for millis in [200, 300, 450, 675] {
        harness.cut(exchange);
        assert_eq!(harness.started[0].2, Duration::from_millis(millis));
        let (next, request) = harness.expect("GET");
        assert_eq!(request.headers["last-event-id"], "7");
        exchange = next;
    }
    harness.cut(exchange);
    assert!(harness.error(1).contains("may have run") && harness.started.is_empty());
}

#[test]
fn a_call_is_not_posted_again_when_its_resumption_finds_the_session_gone() {
    let mut harness = Harness::initialized();
    let exchange = harness.call(1);
    harness.respond(exchange, 200, STREAM, "id: 7\ndata:\n\n");
    let exchange = harness.expect("GET").0;
    harness.respond(exchange, 404, &[], "");
    assert!(harness.error(1).contains("may have run") && harness.started.is_empty());
}

#[test]
fn a_cut_listen_is_repeated_and_acknowledged_once() {
    let mut harness = Harness::new(Audience::Owner);
    let meta = json!({ mcpwire_engine::wire::META_SUBSCRIPTION: 1 });
    let acknowledgement =
        json!({ "method": "notifications/subscriptions/acknowledged", "params": { "_meta": meta } });
    harness.send(stateless(1, "subscriptions/listen"));
    for _ in 0..10 {
        let exchange = harness.expect("subscriptions/listen").0;
        harness.respond(exchange, 200, STREAM, &format!("data: {acknowledgement}\n\n"));
    }
    assert_eq!(harness.delivered, [acknowledgement]);
}

#[test]
fn a_listen_that_the_server_has_cancelled_is_not_repeated() {
    let mut harness = Harness::new(Audience::Owner);
    let meta = json!({ mcpwire_engine::wire::META_SUBSCRIPTION: 1 });
    let acknowledgement =
        json!({ "method": "notifications/subscriptions/acknowledged", "params": { "_meta": meta } });
    let cancel = json!({ "method": CANCELLED, "params": { "requestId": 1 } });
    harness.send(stateless(1, "subscriptions/listen"));
    let exchange = harness.expect("subscriptions/listen").0;
    harness.respond(exchange, 200, STREAM, &format!("data: {acknowledgement}\n\ndata: {cancel}\n\n"));
    assert_eq!(harness.delivered[..2], [acknowledgement, cancel]);
    assert!(harness.started.is_empty());
}

#[test]
fn an_acknowledgement_that_names_a_call_does_not_make_it_repeatable() {
    let mut harness = Harness::initialized();
    let meta = json!({ mcpwire_engine::wire::META_SUBSCRIPTION: 1 });
    let acknowledgement =
        json!({ "method": "notifications/subscriptions/acknowledged", "params": { "_meta": meta } });
    let exchange = harness.call(1);
    harness.respond(exchange, 200, STREAM, &format!("data: {acknowledgement}\n\n"));
    assert!(harness.started.is_empty());
}

#[test]
fn the_servers_own_stream_is_asked_for_again_if_the_server_was_only_busy() {
    for (status, is_asked_again) in [(429, true), (503, true), (405, false), (500, false)] {
        let mut harness = Harness::initialized();
        harness.send(json!({ "method": INITIALIZED }));
        let exchange = harness.expect(INITIALIZED).0;
        harness.respond(exchange, 202, &[], "");
        let exchange = harness.expect("GET").0;
        harness.respond(exchange, status, &[], "");
        assert_eq!(harness.started.len(), usize::from(is_asked_again), "{status}");
    }
}

#[test]
fn an_event_id_is_sent_back_in_utf_8_and_one_that_no_header_can_hold_resumes_nothing() {
    let mut harness = Harness::initialized();
    let exchange = harness.call(1);
    harness.respond(exchange, 200, STREAM, "id: é7\ndata:\n\n");
    assert_eq!(harness.expect("GET").1.headers["last-event-id"].as_bytes(), "é7".as_bytes());
    let exchange = harness.call(2);
    harness.respond(exchange, 200, STREAM, "id: \x017\ndata:\n\n");
    assert!(harness.error(2).contains("may have run") && harness.started.is_empty());
}

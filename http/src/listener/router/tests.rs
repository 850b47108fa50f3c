use mcpwire_engine::Label;
use serde_json::Value;

use super::*;

fn message(value: Value) -> Message {
    Message::own(format!("{value}\n").into())
}

fn post(router: &mut Router, values: &[Value]) -> Option<StreamId> {
    let messages: Vec<_> = values.iter().cloned().map(message).collect();
    let headers = Parameters::default().headers(&messages[0]);
    router.handle_post(Instant::now(), &headers, messages, true).unwrap()
}

fn serve(router: &mut Router, value: Value) {
    router.handle_outgoing(Label::Other, message(value).line);
}

fn for_engine(router: &mut Router) -> Value {
    serde_json::from_slice(&router.poll_engine().unwrap()).unwrap()
}

/// What a stream has now, and whether it then ends.
fn read(router: &mut Router, stream: StreamId) -> (Vec<Value>, bool) {
    let mut lines = Vec::new();
    loop {
        match router.poll_stream(stream) {
            Next::Line { line, .. } => lines.push(serde_json::from_slice(&line).unwrap()),
            next => return (lines, next == Next::End),
        }
    }
}

#[test]
fn stateless_clients_with_the_same_id_and_token_each_get_their_own() {
    let mut router = Router::new(Kind::Stateless, Instant::now());
    let call =
        |id, token| json!({ "id": id, "method": "m", "params": { "_meta": { "progressToken": token } } });
    let streams = [0, 1].map(|_| post(&mut router, &[call(json!("a"), json!(7))]).unwrap());
    let seen = [0, 1].map(|_| for_engine(&mut router));
    assert_eq!(seen, [call(json!(1), json!(1)), call(json!(2), json!(2))]);
    let progress =
        |token| json!({ "method": "notifications/progress", "params": { "progressToken": token } });
    serve(&mut router, progress(1));
    serve(&mut router, json!({ "method": "notifications/message" }));
    serve(&mut router, json!({ "id": 2, "result": {} }));
    assert_eq!(read(&mut router, streams[0]), (vec![progress(7)], false));
    assert_eq!(read(&mut router, streams[1]), (vec![json!({ "id": "a", "result": {} })], true));

    post(&mut router, &[json!({ "method": CANCELLED, "params": { "requestId": 1 } })]);
    router.handle_stream_closed(Instant::now(), streams[1]);
    assert_eq!(router.poll_engine(), None);
    router.handle_stream_closed(Instant::now(), streams[0]);
    assert_eq!(for_engine(&mut router)["params"], json!({ "requestId": 1 }));
}

#[test]
fn in_a_session_a_dropped_stream_cancels_nothing_and_a_cancel_ends_its_stream() {
    let mut router = Router::new(Kind::Session, Instant::now());
    let streams = [1, 2].map(|id| post(&mut router, &[json!({ "id": id, "method": "m" })]).unwrap());
    router.handle_stream_closed(Instant::now(), streams[0]);
    post(&mut router, &[json!({ "method": CANCELLED, "params": { "requestId": 2 } })]);
    assert_eq!(read(&mut router, streams[1]), (vec![], true));
    assert_eq!(std::iter::from_fn(|| router.poll_engine()).count(), 3);
}

#[test]
fn what_answers_nothing_finds_a_stream_or_waits_for_one() {
    let mut router = Router::new(Kind::Session, Instant::now());
    let (news, ask) =
        (json!({ "method": "notifications/tools/list_changed" }), json!({ "id": 1, "method": "ping" }));
    (0..2 * MAX_UNROUTED).for_each(|_| serve(&mut router, news.clone()));
    let standalone = router.handle_get();
    assert_eq!(read(&mut router, standalone).0.len(), MAX_UNROUTED);
    let batch = post(&mut router, &[1, 2].map(|id| json!({ "id": id, "method": "m" }))).unwrap();
    [&news, &ask, &json!({ "id": 2, "result": 0 })].into_iter().for_each(|it| serve(&mut router, it.clone()));
    assert_eq!(read(&mut router, standalone), (vec![news], false));
    assert_eq!(read(&mut router, batch), (vec![ask, json!({ "id": 2, "result": 0 })], false));

    router.close("it ended");
    let (lines, has_ended) = read(&mut router, batch);
    assert!(has_ended && lines[0]["id"] == 1 && lines[0]["error"]["code"] == GONE);
    assert_eq!(read(&mut router, standalone), (vec![], true));
}

#[test]
fn a_session_expires_only_with_no_stream_and_sooner_once_its_client_seems_gone() {
    let (mut router, later) = (Router::new(Kind::Session, Instant::now()), Instant::now() + IDLE_TIMEOUT);
    for (id, timeout) in [(1, ABANDONED_TIMEOUT), (2, IDLE_TIMEOUT)] {
        let stream = post(&mut router, &[json!({ "id": id, "method": "m" })]).unwrap();
        assert_eq!(router.expires_at(), None);
        router.handle_stream_closed(later, stream);
        assert_eq!(router.expires_at(), Some(later + timeout));
    }
    let standalone = router.handle_get();
    router.handle_stream_closed(later, standalone);
    assert_eq!(router.expires_at(), Some(later + ABANDONED_TIMEOUT));
}

#[test]
fn a_stateless_log_message_goes_to_no_request_that_it_may_not_belong_to() {
    let mut router = Router::new(Kind::Stateless, Instant::now());
    let asking =
        |method| json!({ "id": 1, "method": method, "params": { "_meta": { LOG_LEVEL[2]: "info" } } });
    let log = json!({ "method": "notifications/message" });
    let first = post(&mut router, &[asking("m")]).unwrap();
    let listen = post(&mut router, &[asking("subscriptions/listen")]).unwrap();
    serve(&mut router, log.clone());
    assert_eq!([first, listen].map(|stream| read(&mut router, stream).0), [vec![log.clone()], vec![]]);
    let second = post(&mut router, &[asking("m")]).unwrap();
    serve(&mut router, log);
    assert!([first, listen, second].iter().all(|stream| read(&mut router, *stream).0.is_empty()));
}

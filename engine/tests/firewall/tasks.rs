//! A client reaches the tasks that its principal made, and no others.

use mcpwire_engine::Side::{Client, Server};
use mcpwire_engine::rules::{Grant, Principal, Rules};
use mcpwire_engine::{Arrival, ConnectionEvent, Event, Settings};
use serde_json::{Value, json};

use crate::harness::*;

const METHODS: [&str; 4] = ["tasks/get", "tasks/result", "tasks/cancel", "tasks/update"];

fn about(method: &str, task: &str) -> Value {
    request(1, method, json!({ "taskId": task }))
}

#[test]
fn a_task_that_was_not_made_here_is_neither_listed_nor_reached_nor_announced() {
    for mut engine in [Harness::share(Rules::default()), Harness::new(Settings::wrap(), allowing("a"))] {
        engine.exchange(call(1, "a"), json!({ "task": { "taskId": "own" } }));
        for method in METHODS {
            assert_eq!(
                engine.refused(about(method, "other")),
                "-32601 [MCPWire Firewall] Task 'other' is not allowed by host."
            );
            engine.refused(request(1, method, json!({})));
            engine.exchange(about(method, "own"), json!({}));
        }
        let listed = engine.exchange(
            request(1, "tasks/list", json!({})),
            json!({ "tasks": [{ "taskId": "other" }, { "taskId": "own" }] }),
        );
        assert_eq!(names(&listed["tasks"], "taskId"), ["own"]);
        for task in ["other", "own"] {
            engine.server(notification("notifications/tasks/status", json!({ "taskId": task })));
        }
        assert_eq!(engine.one(Client)["params"]["taskId"], "own");
    }
}

#[test]
fn a_task_and_its_question_outlive_a_connection_and_stay_with_their_principal() {
    let mut engine = Harness::share(Rules::default());
    engine.exchange(stateless(call(1, "a"), json!({})), json!({ "resultType": "task", "taskId": "t" }));
    let questions = json!({ "who": { "method": "elicitation/create" } });
    engine.exchange(
        about("tasks/get", "t"),
        json!({ "taskId": "t", "status": "input_required", "inputRequests": questions }),
    );
    engine.connection_event(ConnectionEvent::ClientLeft("lost".into()));
    engine.server_ends("server exited with status 0");

    engine.arrive();
    let update =
        |key: &str| request(2, "tasks/update", json!({ "taskId": "t", "inputResponses": { key: {} } }));
    assert!(engine.refused(update("where")).contains("answers no request"));
    assert_eq!(engine.passes(update("who")), update("who"));

    let principal = Principal("other".into());
    engine.event(Event::Grant(principal.clone(), Grant::new("server", Rules::default())));
    engine.arrive_as(Arrival { principal, ..Arrival::default() });
    engine.refused(about("tasks/get", "t"));
    engine.nothing(Server);
}

//! Every method in the protocol's schema has a stated rule, in the manual and in the engine.

use mcpwire_engine::Side::{self, Client, Server};
use serde_json::json;

use crate::harness::*;

const SCHEMA: &str = include_str!("../data/methods.txt");

/// What happens to a method on a share that allows nothing.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Rule {
    Passes,
    /// It does not arrive.
    Refused,
    /// Its answer has no entry that the rules hide.
    Filtered,
}

/// The rule for a client's message and for a server's. A server's message that names nothing hidden passes.
fn stated_rule(method: &str) -> Option<[Rule; 2]> {
    use Rule::*;
    Some(match method {
        "initialize" | "server/discover" | "ping" | "logging/setLevel" | "subscriptions/listen" => {
            [Passes, Passes]
        }
        "notifications/initialized" | "notifications/cancelled" | "notifications/progress" => {
            [Passes, Passes]
        }
        "tools/list" | "prompts/list" | "resources/list" | "resources/templates/list" | "tasks/list" => {
            [Filtered, Passes]
        }
        "tools/call" | "prompts/get" | "completion/complete" => [Refused, Passes],
        "resources/read" | "resources/subscribe" | "resources/unsubscribe" => [Refused, Passes],
        "tasks/get" | "tasks/result" | "tasks/cancel" | "tasks/update" => [Refused, Passes],
        "notifications/roots/list_changed" => [Refused, Passes],
        "notifications/tasks/status" => [Passes, Refused],
        "roots/list" | "notifications/resources/updated" | "notifications/tasks" => [Refused, Refused],
        "sampling/createMessage" | "elicitation/create" | "notifications/elicitation/complete" => {
            [Refused, Passes]
        }
        "notifications/message" | "notifications/subscriptions/acknowledged" => [Refused, Passes],
        "notifications/tools/list_changed" | "notifications/prompts/list_changed" => [Refused, Passes],
        "notifications/resources/list_changed" => [Refused, Passes],
        _ => return None,
    })
}

fn observed_rule(method: &str, from: Side) -> Rule {
    let mut engine = Harness::share(allowing(""));
    let hidden = json!({ "name": "hidden", "uri": "memo://hidden", "uriTemplate": "memo://hidden", "taskId": "hidden" });
    let is_notification = method.starts_with("notifications/");
    let message = if is_notification {
        notification(method, hidden.clone())
    } else {
        request(1, method, hidden.clone())
    };
    engine.bytes(from, format!("{message}\n"));
    let has_arrived = !engine.sent(from.other()).is_empty();
    if from == Server || is_notification {
        return if has_arrived { Rule::Passes } else { Rule::Refused };
    }
    let key = method.strip_suffix("/list").unwrap_or("entries").replace("s/templates", "Templates");
    engine.server(response(1, json!({ &key: [hidden] })));
    match engine.one(Client)["result"][&key].as_array() {
        None => Rule::Refused,
        Some(entries) if entries.is_empty() => Rule::Filtered,
        Some(_) => Rule::Passes,
    }
}

#[test]
fn every_method_of_the_schema_follows_its_stated_rule() {
    let methods: Vec<_> = SCHEMA
        .lines()
        .filter(|line| !line.starts_with('#'))
        .filter_map(|line| line.split(' ').next())
        .collect();
    assert!(methods.len() >= 36);
    for method in methods {
        let stated = stated_rule(method).unwrap_or_else(|| panic!("{method} has no stated rule"));
        assert_eq!([Client, Server].map(|from| observed_rule(method, from)), stated, "{method}");
        // A method that the engine knows cannot be imitated in another letter case.
        let imitation =
            Harness::share(Default::default()).refused(request(1, &method.to_uppercase(), json!({})));
        assert!(imitation.contains("only in case"), "the engine does not know {method}");
    }
}

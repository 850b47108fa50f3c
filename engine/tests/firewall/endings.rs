//! However things end, each request gets one answer that names the cause.

use std::time::Duration;

use mcpwire_engine::Side::{Client, Server};
use mcpwire_engine::policy::Policy;
use mcpwire_engine::record::{Ending, Fact};
use mcpwire_engine::{Closure, Event, GuestEvent, GuestId, Role};
use serde_json::json;

use crate::rig::*;

fn expiring(hours: u64) -> Rig {
    Rig::share(Policy { ttl: Some(Duration::from_secs(hours * 3600)), ..Policy::default() })
}

#[test]
fn expiry_answers_what_is_in_flight_and_waits_for_the_servers() {
    let mut rig = expiring(1);
    rig.passes(call(1, "a"));
    rig.wait(3599.9);
    rig.nothing(Client);
    rig.wait(0.1);
    assert!(rig.error().contains("expired"));
    rig.server(response(1, json!({})));
    rig.nothing(Client);
    assert_eq!(rig.ending, None);
    rig.server_ends("server exited with status 0");
    assert!(matches!(rig.facts.last(), Some(Fact::Ended(Ending::Expired, totals)) if totals.calls == 1));
    assert_eq!(rig.ending, Some(Ending::Expired));
}

#[test]
fn expiry_follows_the_wall_clock_through_a_sleep_but_not_backwards() {
    let mut rig = expiring(720);
    rig.now.wall += Duration::from_secs(719 * 3600);
    rig.exchange(call(1, "a"), json!({}));
    rig.now.wall += Duration::from_secs(3600);
    rig.client(call(2, "a"));
    rig.nothing(Server);
    assert_eq!(rig.closed[0].2, Closure::Ended(Ending::Expired));

    let mut rig = expiring(1);
    rig.now.wall -= Duration::from_secs(86_400);
    rig.wait(3600.0);
    assert_eq!(rig.closed.len(), 2);
}

#[test]
fn a_crash_answers_that_guest_and_leaves_the_others() {
    let mut rig = Rig::share(Policy::default());
    rig.arrive(2);
    rig.passes(call(1, "a"));
    rig.passes(call(2, "a"));
    rig.passes(cancel(2));
    rig.server_ends("server exited with status 3");
    assert!(rig.error().contains("server exited with status 3"));
    assert_eq!(
        rig.closed,
        [(GuestId(2), Client, Closure::ServerEnded("server exited with status 3".into()))]
    );
    rig.guest.0 = 1;
    rig.exchange(call(1, "a"), json!({}));
}

#[test]
fn a_cancelled_id_stays_reserved_until_its_late_answer() {
    let mut rig = Rig::share(Policy::default());
    rig.passes(call(1, "a"));
    assert_eq!(rig.passes(cancel(1)), cancel(1));
    rig.refused(call(1, "b"));
    rig.server(json!({ "jsonrpc": "2.0", "id": 1, "error": { "code": 0, "message": "cancelled" } }));
    rig.one(Client);
    rig.passes(call(1, "b"));
}

#[test]
fn the_end_of_input_drains_calls_but_not_listens() {
    let mut rig = Rig::new(Role::Wrap, Policy::default());
    rig.passes(request(1, "subscriptions/listen", json!({})));
    rig.passes(call(2, "a"));
    rig.server(request(0, "elicitation/create", json!({})));
    rig.guest_event(GuestEvent::ClientFinished);
    assert!(rig.one(Server)["error"].is_object());
    for _ in 0..5 {
        rig.wait(8.0);
        rig.server(notification("notifications/progress", json!({})));
    }
    assert!(rig.closed.is_empty());
    rig.server(response(2, json!({})));
    assert_eq!((rig.closed.len(), rig.closed[0].1), (1, Server));
    rig.server_ends("server exited with status 0");
    assert_eq!(rig.ending, Some(Ending::ClientLeft));
}

#[test]
fn a_silent_server_is_not_waited_for_forever() {
    let mut rig = Rig::new(Role::Wrap, Policy::default());
    rig.passes(call(1, "a"));
    rig.passes(call(1, "b"));
    rig.guest_event(GuestEvent::ClientFinished);
    rig.wait(10.0);
    assert_eq!(rig.closed.len(), 1);
    rig.server_ends("server exited with status 0");
    assert_eq!(rig.messages(Client).len(), 2);
}

#[test]
fn a_wrapped_server_may_still_answer_while_it_shuts_down() {
    let mut rig = Rig::new(Role::Wrap, Policy::default());
    rig.passes(call(1, "a"));
    rig.event(Event::Stop(Ending::Terminated));
    rig.server(response(1, json!({})));
    rig.server_ends("server exited with status 0");
    assert_eq!((rig.one(Client), rig.ending), (response(1, json!({})), Some(Ending::Terminated)));
}

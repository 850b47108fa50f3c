//! All connections stay within one memory budget, and none starves another.

use mcpwire_engine::Side::{Client, Server};
use mcpwire_engine::rules::{Glob, Rules};
use mcpwire_engine::{CloseReason, ConnectionId, Settings};
use serde_json::json;

use crate::harness::*;

const MIB: usize = 1 << 20;
const CHUNK: usize = 64 << 10;

/// 32 MiB for nine connections, and messages of up to 4 MiB.
fn budgeted(rules: Rules) -> Harness {
    let settings = Settings {
        max_memory: Some(32 * MIB),
        max_message: 4 * MIB,
        max_connections: 9,
        ..Settings::share()
    };
    let mut engine = Harness::new(settings, rules);
    (1..9).for_each(|_| engine.arrive());
    engine
}

fn large_call(size: usize) -> Vec<u8> {
    format!("{}\n", call_with(1, "a", json!({ "text": "x".repeat(size) }))).into_bytes()
}

/// Lets each connection send one chunk if it may be read, and each server take its input. Gives the bytes that were
/// delivered.
fn round(engine: &mut Harness, unsent: &mut [&[u8]]) -> usize {
    let mut delivered = 0;
    for (number, unsent) in (1..).zip(unsent) {
        engine.connection = ConnectionId(number);
        if engine.may_read(number) {
            engine.bytes(Client, unsent.split_off(..CHUNK.min(unsent.len())).unwrap());
        }
        delivered += engine.sent(Server).concat().len();
    }
    engine.wait(0.01);
    delivered
}

#[test]
fn large_calls_from_everyone_take_turns_and_all_arrive() {
    let (mut engine, line) = (budgeted(Rules::default()), large_call(4 * MIB - 200));
    let (mut unsent, mut delivered) = ([&line[..]; 9], 0);
    for _ in 0..1000 {
        delivered += round(&mut engine, &mut unsent);
        let held = 9 * line.len() - unsent.iter().map(|rest| rest.len()).sum::<usize>() - delivered;
        assert!(held <= 13 * MIB, "{held} bytes are held");
    }
    assert_eq!((delivered, engine.closed.len()), (9 * line.len(), 0));
}

#[test]
fn guests_that_never_finish_a_message_delay_no_small_call_and_a_large_one_only_briefly() {
    let (mut engine, line, wanted) =
        (budgeted(Rules::default()), large_call(4 * MIB - 200), large_call(2 * MIB));
    let mut unsent = [&line[..line.len() - 1]; 9];
    unsent[8] = &[];
    (0..100).for_each(|_| assert_eq!(round(&mut engine, &mut unsent), 0));
    assert!(engine.may_read(9));
    engine.exchange(call(7, "a"), json!({}));

    unsent[8] = &wanted;
    assert_eq!((0..450).map(|_| round(&mut engine, &mut unsent)).sum::<usize>(), wanted.len());
    assert!(
        engine
            .closed
            .iter()
            .all(|(connection, _, reason)| connection.0 < 9 && *reason == CloseReason::Stalled)
    );
}

#[test]
fn results_that_nobody_takes_count_until_they_are_dropped() {
    let mut engine = budgeted(Rules::default());
    let mut untaken = Vec::new();
    for number in 1..=4 {
        engine.connection = ConnectionId(number);
        engine.passes(call(1, "a"));
        engine.server(response(1, json!({ "text": "x".repeat(3 * MIB) })));
        untaken.push(engine.sent(Client));
    }
    assert_eq!([1, 2, 3, 5].map(|number| engine.may_read(number)), [true, false, false, true]);
    untaken.truncate(2);
    assert!(engine.may_read(2));
}

#[test]
fn large_calls_are_held_for_approval_only_while_the_pool_has_room() {
    let mut engine = budgeted(Rules { confirm: Glob::list("*"), ..Rules::default() });
    for number in 1..=3 {
        engine.connection = ConnectionId(number);
        engine.bytes(Client, large_call(3 * MIB));
    }
    assert!(engine.error().starts_with("-31004"));
    engine.client(call(2, "a"));
    assert!(engine.prompts.len() == 3 && engine.may_read(1));
}

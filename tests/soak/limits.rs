//! Each limit at its default, met by a guest that skips `join`, on a host with a cap on its memory.

use bytes::Bytes;
use serde_json::{Value, json};

use crate::direct::{self, Direct, Target};
use crate::gauge::assert_peak;
use crate::support::{Home, error_text};
use crate::{MIB, call, capped_share, result_text, size};

/// Runs `guest` against a share of its own, whose peak must be within `bound` MiB.
fn meet(what: &str, bound: usize, (flags, server): (&[&str], &[&str]), guest: impl AsyncFnOnce(&mut Direct)) {
    let home = Home::new();
    let share = capped_share(&home, &[&["--transport", "tcp"], flags].concat(), server);
    direct::run(async { guest(&mut Target::of(&share).join().await.unwrap()).await });
    assert_peak(what, share.process.id(), bound);
}

const MOCK_SERVER: (&[&str], &[&str]) = (&[], &[]);

#[track_caller]
fn assert_refused(response: &Value, id: usize, cause: &str) {
    assert!(response["id"] == id && error_text(response).contains(cause), "{response}");
}

async fn assert_served(guest: &mut Direct) {
    assert_eq!(result_text(&guest.exchange(call(9999, "echo", json!({ "text": "up" }))).await), "up");
}

#[test]
#[ignore = "a soak"]
fn a_request_past_the_limit_is_discarded_as_it_comes_and_its_late_id_is_found() {
    meet("a request of 1 GiB", 128, MOCK_SERVER, async |guest| {
        guest.send(r#"{"jsonrpc":"2.0","method":"ping","params":{"text":""#);
        let filler = Bytes::from(vec![b'x'; MIB]);
        (0..size(65, 1024)).for_each(|_| guest.send(filler.clone()));
        assert_refused(&guest.exchange("\"},\"id\":7}\n").await, 7, "limit is 67108864 (--max-message)");
        assert_served(guest).await;
    });
}

#[test]
#[ignore = "a soak"]
fn a_result_past_the_limit_fails_its_call() {
    // The mock server would need more memory for this than the cap, which it inherits, allows.
    let script = format!(
        r#"read -r _; printf '{{"result":"'; head -c {}M /dev/zero | tr '\0' x; echo '","id":7}}'; exec {}"#,
        size(65, 1024),
        crate::support::mock_server()
    );
    meet("a result of 1 GiB", 128, (&[], &["sh", "-c", &script]), async |guest| {
        assert_refused(&guest.exchange(call(7, "big", json!({}))).await, 7, "too large");
        assert_served(guest).await;
    });
}

#[test]
#[ignore = "a soak"]
fn a_message_too_deep_or_too_wide_is_refused() {
    meet("deep and wide messages", 256, MOCK_SERVER, async |guest| {
        let ping = |params: String| {
            format!("{{\"jsonrpc\":\"2.0\",\"id\":7,\"method\":\"ping\",\"params\":{params}}}\n")
        };
        for depth in [128, size(MIB, 30 * MIB)] {
            let nested = ping("[".repeat(depth) + &"]".repeat(depth));
            assert_refused(&guest.exchange(nested).await, 7, "deeper than 128");
        }
        let wide = ping(format!(r#"{{{}"":0}}"#, r#""\n":0,"#.repeat(size(MIB, 9 * MIB))));
        assert_refused(&guest.exchange(wide).await, 7, "more than 1000000 keys");
        assert_served(guest).await;
    });
}

#[test]
#[ignore = "a soak"]
fn past_1024_requests_the_next_is_refused_until_one_is_cancelled() {
    meet("1,024 requests", 48, MOCK_SERVER, async |guest| {
        (0..1024).for_each(|id| guest.send(call(id, "hang", json!({}))));
        assert_refused(&guest.exchange(call(1024, "echo", json!({}))).await, 1024, "Too many requests");
        guest.send(
            "{\"jsonrpc\":\"2.0\",\"method\":\"notifications/cancelled\",\"params\":{\"requestId\":5}}\n",
        );
        assert_served(guest).await;
    });
}

#[test]
#[ignore = "a soak"]
fn past_128_mib_of_waiting_calls_the_next_is_refused() {
    // The calls wait for a list of tools that this server never gives.
    meet("128 MiB held", 448, (&["--read-only"], &["sleep", "120"]), async |guest| {
        let text = "x".repeat(60_000_000);
        let large = |id| call(id, "echo", json!({ "text": "@" })).replace('@', &text);
        (1..=2).for_each(|id| guest.send(large(id)));
        for id in 3..size(4, 8) {
            assert_refused(&guest.exchange(large(id)).await, id, "Too many requests");
        }
    });
}

#[test]
#[ignore = "a soak"]
fn the_guest_after_the_32nd_is_told_that_the_share_is_full() {
    let home = Home::new();
    let share = capped_share(&home, &[], &[]);
    let target = Target::of(&share);
    direct::run(async {
        let mut guests = Vec::new();
        for _ in 0..32 {
            guests.push(target.join().await.unwrap());
        }
        for _ in 0..size(10, 500) {
            let refusal = target.join().await.err().expect("the share is full").to_string();
            assert!(refusal.contains("full") && refusal.contains("--max-guests"), "{refusal}");
        }
        for guest in &mut guests {
            assert_served(guest).await;
        }
    });
    assert_peak("32 guests", share.process.id(), 64);
}

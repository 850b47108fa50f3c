//! One guest, or one server, that takes all it can while another guest goes on working.

use std::future::{pending, poll_fn};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

use mcpwire_transports::{CloseReason, SessionEvent};
use rustix::process::Signal;
use serde_json::json;
use smol::Timer;
use smol::future::{FutureExt, yield_now};

use crate::direct::{self, Target};
use crate::gauge::{Usage, assert_peak, children};
use crate::support::{Home, eventually, mock_server, wait_until_gone};
use crate::{MIB, call, capped_share, over_each_transport, size};

/// The host's peak in MiB, as docs/how-it-works/measurements.md states it: with small messages, and with the largest.
const SMALL_BOUND: usize = 80;
const LARGE_BOUND: usize = 256;

/// How many bytes the flooding guest takes. The flood lasts until it has had them.
#[derive(Clone, Copy)]
enum Reads {
    AtLeast(usize),
    Only(usize),
}

/// One guest sends `piece(0)`, `piece(1)` and so on, for as long as another takes to make its calls.
fn flood(what: &str, reads: Reads, bound: usize, piece: impl Fn(usize) -> String + Sync) {
    over_each_transport(|transport| {
        let home = Home::new();
        let share = capped_share(&home, &["--transport", transport, "--redact", "--deny", "write_file"], &[]);
        let (host, at_rest) = (share.process.id(), Usage::at_rest(&home, &share));
        let (target, piece, received) = (Target::of(&share), &piece, &AtomicUsize::new(0));
        let (Reads::AtLeast(wanted) | Reads::Only(wanted)) = reads;
        let has_enough = move || received.load(Relaxed) >= wanted;
        let sent = thread::scope(|scope| {
            let ((begun, has_begun), (stop, stopped)) = (mpsc::channel(), smol::channel::bounded::<()>(1));
            let flooder = scope.spawn(move || {
                direct::run(async {
                    let (guest, mut sent) = (target.join().await.unwrap(), 0);
                    begun.send(()).unwrap();
                    let writing = async {
                        for number in 0.. {
                            poll_fn(|cx| guest.session.poll_drained(cx, MIB)).await;
                            let piece = piece(number);
                            sent += piece.len();
                            guest.send(piece);
                            yield_now().await;
                        }
                    };
                    let reading = async {
                        while matches!(reads, Reads::AtLeast(_)) || !has_enough() {
                            match poll_fn(|cx| guest.session.poll_event(cx, true)).await {
                                SessionEvent::Data(bytes) => drop(received.fetch_add(bytes.len(), Relaxed)),
                                // A flood of what is refused ends with the host closing the session.
                                SessionEvent::Closed(reason) => {
                                    return assert_eq!(reason, CloseReason::Disconnected);
                                }
                                SessionEvent::Path(_) | SessionEvent::Silent => {}
                            }
                        }
                        pending().await
                    };
                    async { stopped.recv().await.unwrap_or_default() }.or(reading).or(writing).await;
                    guest.leave().await;
                    sent
                })
            });
            has_begun.recv().unwrap();
            let (mut other, until) =
                (home.join(&share, &[]), Instant::now() + Duration::from_secs(size(2, 6)));
            for number in (0..).take_while(|&number| {
                number < 5 || Instant::now() < until || !(has_enough() || flooder.is_finished())
            }) {
                assert_eq!(other.text("echo", json!({ "text": number.to_string() })), number.to_string());
                thread::sleep(Duration::from_millis(20));
            }
            other.finish();
            drop(stop);
            flooder.join().unwrap()
        });
        assert!(sent >= MIB, "there was no flood");
        let what = format!(
            "{what} over {transport} ({} MiB in, {} MiB out)",
            sent / MIB,
            received.load(Relaxed) / MIB
        );
        assert_peak(&what, host, bound);
        at_rest.is_regained_by(host);
    });
}

/// A thousand lines at a time, each with a number of its own.
fn lines(line: impl Fn(usize) -> String) -> impl Fn(usize) -> String {
    move |piece| (piece * 1000..).take(1000).map(&line).collect()
}

fn small_call(tool: &str) -> impl Fn(usize) -> String {
    move |id| {
        format!(r#"{{"jsonrpc":"2.0","id":{id},"method":"tools/call","params":{{"name":"{tool}"}}}}"#) + "\n"
    }
}

fn large() -> usize {
    size(3_000_000, 60_000_000)
}

fn big_results(bytes: usize) -> impl Fn(usize) -> String {
    move |id| call(id, "big", json!({ "bytes": bytes, "padding": "x".repeat(16 << 10) }))
}

#[test]
#[ignore = "a soak"]
fn a_flood_of_requests_is_bounded() {
    flood("requests", Reads::AtLeast(100_000), SMALL_BOUND, lines(small_call("echo")));
}

#[test]
#[ignore = "a soak"]
fn a_flood_of_notifications_is_bounded() {
    let line = r#"{"jsonrpc":"2.0","method":"notifications/progress","params":{"progress":1}}"#;
    flood("notifications", Reads::Only(0), SMALL_BOUND, |_| format!("{line}\n").repeat(1000));
}

#[test]
#[ignore = "a soak"]
fn a_flood_of_refused_calls_is_bounded() {
    flood("refused calls", Reads::AtLeast(100_000), SMALL_BOUND, lines(small_call("write_file")));
}

#[test]
#[ignore = "a soak"]
fn a_flood_of_lines_far_shorter_than_their_errors_is_bounded() {
    flood("two-byte lines", Reads::AtLeast(100_000), SMALL_BOUND, |_| "x\n".repeat(MIB / 2));
}

#[test]
#[ignore = "a soak"]
fn a_guest_that_never_reads_its_refusals_is_bounded() {
    flood("refusals unread", Reads::Only(1), SMALL_BOUND, lines(small_call("write_file")));
}

#[test]
#[ignore = "a soak"]
fn a_guest_that_never_reads_its_large_results_is_bounded() {
    flood("large results unread", Reads::Only(1), LARGE_BOUND, big_results(large()));
}

#[test]
#[ignore = "a soak"]
fn a_guest_that_pulls_large_results_is_bounded() {
    flood("large results", Reads::AtLeast(3 * large()), LARGE_BOUND, big_results(large()));
}

#[test]
#[ignore = "a soak"]
fn a_guest_that_pushes_large_requests_is_bounded() {
    let padding = "x".repeat(large());
    let request = |id| call(id, "pid", json!({ "padding": "@" })).replace('@', &padding);
    flood("large requests", Reads::AtLeast(200), LARGE_BOUND, request);
}

#[test]
#[ignore = "a soak"]
fn short_lines_that_wait_for_a_busy_server_keep_no_large_buffers_alive() {
    let home = Home::new();
    let share = capped_share(&home, &["--transport", "tcp"], &["sleep", "120"]);
    let note = "{\"jsonrpc\":\"2.0\",\"method\":\"notifications/progress\"}\n";
    let padded = bytes::Bytes::from(format!("{note}{}\n", " ".repeat(128 << 10)));
    direct::run(async {
        let mut guest = Target::of(&share).join().await.unwrap();
        // Enough to fill the server's pipe.
        guest.send(note.repeat(6000));
        (0..size(800, 8000)).for_each(|_| guest.send(padded.clone()));
        assert!(guest.exchange("x\n").await.get("error").is_some());
    });
    assert_peak("short lines among long ones", share.process.id(), SMALL_BOUND);
}

#[test]
#[ignore = "a soak"]
fn a_server_that_floods_its_output_or_its_log_is_bounded_and_can_be_stopped() {
    for noise in ["yes", "yes >&2"] {
        let home = Home::new();
        let share = capped_share(&home, &[], &["sh", "-c", &format!("{noise} & exec {}", mock_server())]);
        let _guests = [home.join(&share, &[]), home.join(&share, &[])];
        // The watchdog, and a server for each.
        eventually("both to join", || (children(share.process.id()).len() == 3).then_some(()));
        thread::sleep(Duration::from_secs(size(1, 5)));
        let servers = children(share.process.id());
        assert_peak(&format!("a server that runs `{noise}`"), share.process.id(), SMALL_BOUND);
        share.process.signal(Signal::TERM);
        assert!(share.process.wait().status.success());
        servers.iter().for_each(|server| wait_until_gone(&server.to_string()));
    }
}

#[test]
#[ignore = "a soak"]
fn joining_and_leaving_cannot_pile_up_servers_that_are_slow_to_end() {
    let home = Home::new();
    let share = capped_share(&home, &["--transport", "tcp", "--max-guests", "2"], &["sleep", "120"]);
    let (target, mut most) = (Target::of(&share), 0);
    direct::run(async {
        for _ in 0..size(100, 2000) {
            match target.join().await {
                Ok(guest) => guest.leave().await,
                Err(refusal) => {
                    assert!(refusal.to_string().contains("full"), "{refusal}");
                    Timer::after(Duration::from_millis(2)).await;
                }
            }
            most = most.max(children(share.process.id()).len());
        }
    });
    // Two guests, sixteen that have left, and the watchdog.
    assert!((3..=19).contains(&most), "{most} processes");
}

#[test]
#[ignore = "a soak"]
fn eight_guests_with_the_largest_calls_share_one_budget() {
    let (budget, max_message) = size(("64MiB", "8MiB"), ("512MiB", "64MiB"));
    let line = &call(1, "pid", json!({ "padding": "x".repeat(size(7_500_000, 60_000_000)) }));
    for finishes in [true, false] {
        let home = Home::new();
        std::fs::remove_file(home.path("mock-server.log")).unwrap();
        let share = home.share(&["--quiet", "--max-memory", budget, "--max-message", max_message]);
        let (target, (stop, stopped)) = (&Target::of(&share), smol::channel::bounded::<()>(1));
        let push = || {
            direct::run(async {
                let guest = target.join().await.unwrap();
                for _ in 0..if finishes { 3 } else { 0 } {
                    guest.send(line.clone());
                    assert!(String::from_utf8_lossy(&direct::data(&guest.session).await).contains("result"));
                }
                guest.send(line[..line.len() - 1].to_owned());
                stopped.recv().await.unwrap_or_default();
            });
        };
        thread::scope(|scope| {
            (0..8).for_each(|_| drop(scope.spawn(push)));
            let mut other = home.join(&share, &[]);
            for bytes in [1, size(1_000_000, 5_000_000)].repeat(5) {
                assert_eq!(other.text("big", json!({ "bytes": bytes })).len(), bytes);
                thread::sleep(Duration::from_millis(300));
            }
            drop(stop);
        });
        let what = if finishes { "eight guests' largest calls" } else { "eight guests' unfinished calls" };
        assert_peak(what, share.process.id(), size(96, 512));
    }
}

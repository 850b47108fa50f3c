//! Many guests at once, and many one after another.

use std::collections::BTreeSet;
use std::ops::Range;
use std::thread;

use rustix::process::Signal;
use serde_json::json;

use crate::gauge::{Usage, allow_all_descriptors, assert_peak};
use crate::support::{Home, Running, Share, error_text, wait_until_gone};
use crate::{call, limited_share, over_each_transport, result_text, size};

/// Guests that arrive together. A host shakes hands with 64 at once.
const WAVE: usize = 50;
const IN_FLIGHT: usize = 10;

#[test]
#[ignore = "a soak"]
fn a_crowd_over_quic_gets_each_answer_once_under_the_open_files_of_macos() {
    crowd("quic", "-Sn 256");
}

#[test]
#[ignore = "a soak"]
fn a_crowd_over_tcp_gets_each_answer_once_under_the_open_files_of_linux() {
    crowd("tcp", "-n 1024");
}

fn crowd(transport: &str, limit: &str) {
    let (count, calls_each) = size((100, 50), (200, 5000));
    allow_all_descriptors();
    let home = Home::new();
    let flags = ["--transport", transport, "--redact", "--max-guests", &count.to_string()];
    let share = Share::start(limited_share(&home, limit, &flags, &[]));
    let (host, at_rest) = (share.process.id(), Usage::at_rest(&home, &share));
    let (mut guests, mut servers) = (Vec::new(), BTreeSet::new());
    while guests.len() < count {
        let mut wave: Vec<_> = (0..WAVE).map(|_| home.join(&share, &["--quiet"])).collect();
        servers.extend(wave.iter_mut().map(|guest| guest.text("pid", json!({}))));
        guests.extend(wave);
    }
    assert_eq!(servers.len(), count);

    all_call(&mut guests, 0..calls_each / 5);
    let warm = [host, guests[0].id()].map(|pid| (pid, Usage::settled(pid)));
    all_call(&mut guests, calls_each / 5..calls_each);
    for (pid, usage) in warm {
        println!("{transport}: {usage:?} after a fifth, {:?} after all", usage.is_regained_by(pid));
    }
    assert_peak(&format!("{count} guests over {transport}"), host, 160);

    guests.iter_mut().for_each(Running::close_input);
    for finished in guests.into_iter().map(Running::wait) {
        assert!(finished.status.success() && finished.stdout.is_empty(), "{}", finished.stderr);
    }
    assert_eq!(home.server_log().matches(r#""echo""#).count(), count * calls_each);
    servers.iter().for_each(|server| wait_until_gone(server));
    println!("{transport}: {at_rest:?} before the crowd, {:?} after", at_rest.is_regained_by(host));
}

/// Every guest makes these calls. All use the same ids, and each must get back its own words.
fn all_call(guests: &mut [Running], ids: Range<usize>) {
    thread::scope(|scope| {
        for (number, guest) in guests.iter_mut().enumerate() {
            let words = move |id| format!("call {id} of guest {number}");
            let starts = ids.clone().step_by(IN_FLIGHT);
            scope.spawn(move || {
                for ids in starts.map(|start| start..start + IN_FLIGHT) {
                    let calls = ids.clone().map(|id| call(id, "echo", json!({ "text": words(id) })));
                    guest.write(calls.collect::<String>());
                    for id in ids {
                        let response = guest.receive();
                        assert_eq!((&response["id"], result_text(&response)), (&json!(id), &*words(id)));
                    }
                }
            });
        }
    });
}

#[test]
#[ignore = "a soak"]
fn a_share_out_of_descriptors_says_so_and_keeps_its_guests() {
    over_each_transport(|transport| {
        let home = Home::new();
        let share = Share::start(limited_share(&home, "-n 64", &["--transport", transport], &[]));
        share.process.wait_for_stderr("ulimit -n");
        let mut guests = Vec::new();
        let refusal = loop {
            let mut guest = home.join(&share, &[]);
            let response = guest.call("pid", json!({}));
            if response.get("error").is_some() {
                break response;
            }
            guests.push(guest);
        };
        assert!(error_text(&refusal).contains("Too many open files"), "{refusal}");
        for mut guest in guests {
            assert_eq!(guest.text("echo", json!({ "text": "kept" })), "kept");
            guest.finish();
        }
        assert_eq!(home.join(&share, &[]).text("echo", json!({ "text": "in" })), "in");
    });
}

#[test]
#[ignore = "a soak"]
fn guests_that_come_and_go_leave_nothing_behind() {
    const THREADS: usize = 4;
    over_each_transport(|transport| {
        let home = Home::new();
        let share = home.share(&["--transport", transport, "--quiet", "--resume-window", "1s"]);
        let (host, at_rest) = (share.process.id(), Usage::at_rest(&home, &share));
        let visits = size(60, 2000);
        thread::scope(|scope| {
            for _ in 0..THREADS {
                let (home, arguments) = (&home, share.join_arguments());
                scope.spawn(move || {
                    (0..visits / THREADS).for_each(|n| visit(home.start(&arguments), n, transport))
                });
            }
        });
        println!("{transport}: {at_rest:?} before {visits} visits, {:?} after", at_rest.is_regained_by(host));
    });
}

fn visit(mut guest: Running, number: usize, transport: &str) {
    let server = guest.text("pid", json!({}));
    match number % 5 {
        0 => {
            let call = guest.begin_call("hang", json!({}));
            guest.request("ping", json!({}));
            guest.signal(Signal::TERM);
            assert!(error_text(&guest.response(call)).contains("Not answered"));
            assert!(guest.wait().status.success());
        }
        // Only over TCP. Over QUIC the host notices a killed guest after a long timeout, which `faults` tests.
        1 if transport == "tcp" => return drop(guest),
        _ => assert!(guest.finish().status.success()),
    }
    wait_until_gone(&server);
}

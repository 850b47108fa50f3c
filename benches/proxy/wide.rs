//! Many workloads through many features, each at its usual size and at ten times that.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::time::{Duration, Instant};
use std::{fs, io, thread};

use crate::client::{self, Client, SMALL};
use crate::path::Bench;

type Workload = fn(&mut Client, usize) -> usize;

const WORKLOADS: [(&str, Workload); 9] = [
    ("1,000 small calls", |client, scale| (0..1000 * scale).map(|_| client.call("small", SMALL)).sum()),
    ("10,000 calls, 64 in flight", |client, scale| client.pipeline(10_000 * scale, 64)),
    ("A list of 1,000 tools", |client, scale| client.request("tools/list", &times(scale))),
    ("A 1 MB request", |client, scale| client.call("small", &client::large_arguments(scale))),
    ("1 MB of code", |client, scale| client.call("code", &times(scale))),
    ("1 MB, non-ASCII", |client, scale| client.call("unicode", &times(scale))),
    ("1 MB, a secret on each line", |client, scale| client.call("secrets", &times(scale))),
    ("A 1 MB table of people", |client, scale| client.call("people", &times(scale))),
    (WRITING_BACK, |client, scale| client.write_back("config", &times(scale))),
];
/// A share refuses this one unless it restores.
const WRITING_BACK: &str = "A 100 kB config, read and written back";

fn times(scale: usize) -> String {
    format!(r#"{{"times":{scale}}}"#)
}

pub fn run(bench: &Bench) {
    let quic = |name: &str, flags: &[&str]| bench.share(&format!("quic, {name}"), "quic", flags);
    let paths = [
        bench.ssh(&[]),
        bench.share("quic", "quic", &[]),
        bench.share("tcp", "tcp", &[]),
        quic("100 argument rules", &["--policy", &argument_rules(bench, 100)]),
        quic(
            "read-only, pins, rate",
            &["--read-only", "--pin", &bench.file("pins.json"), "--rate", "1000000/s"],
        ),
        quic("full record and wirelog", &["--audit", "full", "--record", &bench.file("wirelog")]),
        quic("field redaction", &["--redact-field", "dob,phone"]),
        quic("restoring", &["--restore-in", "small"]),
        quic("OTLP", &["--otlp", &collector()]),
        bench.console(),
        bench.relayed(),
        bench.wrap("wrap", &[]),
        bench.http("full"),
    ];
    println!("Time in ms. In brackets: how much longer a job ten times as large takes.\n");
    println!(
        "| Path | {} |\n|---|{}",
        WORKLOADS.map(|(name, _)| name).join(" | "),
        "--:|".repeat(WORKLOADS.len())
    );
    for path in paths.into_iter().flatten() {
        let mut client = path.start();
        print!("| {} |", path.name);
        for (name, workload) in WORKLOADS {
            if name == WRITING_BACK && path.peer == Some("ssh") && !path.name.contains("restoring") {
                print!(" |");
                continue;
            }
            let [usual, tenfold] = [1, 10].map(|scale| sustained(|| workload(&mut client, scale)));
            print!(" {:.1} ({:.0}×) |", usual * 1e3, tenfold / usual);
        }
        println!();
        client.finish();
    }
}

/// The mean time of runs in a row, in seconds. One run alone could return while its record is still being written, so
/// the first stretch only fills the queues.
fn sustained(mut work: impl FnMut() -> usize) -> f64 {
    let mut stretch = |length| {
        let (began, mut runs) = (Instant::now(), 0);
        while began.elapsed() < length {
            work();
            runs += 1;
        }
        began.elapsed().as_secs_f64() / f64::from(runs)
    };
    stretch(Duration::from_millis(150));
    stretch(Duration::from_millis(400))
}

/// A policy file with rules that all apply to every small call.
fn argument_rules(bench: &Bench, count: usize) -> String {
    let conditions = ["under = '/srv/docs'", "matches = '/[a-z0-9/.-]+'"];
    let rule = |n: usize| format!("[[argument]]\ntool = 'small'\nname = 'path'\n{}\n", conditions[n % 2]);
    fs::write(bench.file("rules.toml"), (0..count).map(rule).collect::<String>()).unwrap();
    bench.file("rules.toml")
}

/// The URL of a collector that accepts all spans and keeps none.
fn collector() -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    thread::spawn(move || {
        for mut stream in listener.incoming().flatten().map(BufReader::new) {
            let head = stream.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty());
            let length = |line: String| line.to_lowercase().strip_prefix("content-length: ")?.parse().ok();
            let length = head.filter_map(length).last().unwrap_or(0);
            let _ = io::copy(&mut stream.by_ref().take(length), &mut io::sink());
            let _ = stream
                .get_mut()
                .write_all(b"HTTP/1.1 200 OK\r\nconnection: close\r\ncontent-length: 0\r\n\r\n");
        }
    });
    url
}

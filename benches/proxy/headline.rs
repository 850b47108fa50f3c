//! What a user waits for: a launch, a small call, a burst of calls and a large result.

use std::thread::sleep;
use std::time::Duration;

use crate::client::SMALL;
use crate::path::{Bench, Path};
use crate::{Options, footprint, median, quantile, timed};

/// The pause before each small call. No agent is quicker, and every process on the path has gone to sleep by then.
const PACE: Duration = Duration::from_millis(2);

struct Round {
    p50: f64,
    p99: f64,
    calls_per_second: f64,
    megabytes_per_second: f64,
    launch: f64,
    /// The most that the host and the client have had resident, in MB.
    peaks: [f64; 2],
}

type Column = (&'static str, fn(&Round) -> f64, usize);

/// Each figure's heading, its value and its number of decimals.
const COLUMNS: [Column; 5] = [
    ("Paced call, p50 µs", |round| round.p50 * 1e6, 0),
    ("p99 µs", |round| round.p99 * 1e6, 0),
    ("64 in flight, calls/s", |round| round.calls_per_second, 0),
    ("1 MB results, MB/s", |round| round.megabytes_per_second, 1),
    ("Launch, ms", |round| round.launch * 1e3, 1),
];

pub fn run(bench: &Bench) {
    let mut paths = vec![
        bench.ssh(&[]),
        bench.ssh(&["-C"]),
        bench.share("quic", "quic", &[]),
        bench.share("tcp", "tcp", &[]),
        bench.mcpmesh(),
        bench.bridges(),
    ];
    if bench.is_on_loopback() {
        paths.extend([bench.http("full"), bench.http("meta"), bench.socat(), bench.wrap("wrap", &[])]);
    }
    let paths: Vec<_> = paths.into_iter().flatten().collect();
    let rounds: Vec<Vec<_>> = (0..bench.options.rounds)
        .map(|_| paths.iter().map(|path| round(path, &bench.options)).collect())
        .collect();

    let headings = COLUMNS.map(|(heading, ..)| heading).join(" | ");
    println!("| Path | {headings} | Ratios to |\n|---|{}---|", "--:|".repeat(COLUMNS.len()));
    for (own, path) in paths.iter().enumerate() {
        let peer = paths.iter().position(|peer| Some(peer.name.as_str()) == path.peer);
        print!("| {} |", path.name);
        for (_, figure, decimals) in COLUMNS {
            print!(" {:.decimals$}", median(rounds.iter().map(|round| figure(&round[own]))));
            if let Some(peer) = peer {
                print!(
                    " ({:.2}×)",
                    median(rounds.iter().map(|round| figure(&round[own]) / figure(&round[peer])))
                );
            }
            print!(" |");
        }
        println!(" {} |", peer.map_or("", |peer| &paths[peer].name));
    }
    if bench.options.footprint {
        println!("\n| Path | Peak MB in those rounds: host | Client |\n|---|--:|--:|");
        for (own, path) in paths.iter().enumerate() {
            let [host, client] =
                [0, 1].map(|end| rounds.iter().map(|round| round[own].peaks[end]).fold(0.0, f64::max));
            println!("| {} | {host:.1} | {client:.1} |", path.name);
        }
        footprint::print(paths.iter().filter(|path| path.is_ours()));
    }
}

fn round(path: &Path, options: &Options) -> Round {
    let (mut client, launch) = timed(|| path.start());
    let mut paced = || {
        sleep(PACE);
        timed(|| client.call("small", SMALL)).1
    };
    let times: Vec<_> = (0..options.small).map(|_| paced()).collect();

    // The server reads its text on the first call.
    client.call(&options.result, &serde_json::json!({ "source": options.source }).to_string());
    let (bytes, large) =
        timed(|| (0..options.large).map(|_| client.call(&options.result, "{}")).sum::<usize>());
    let peaks = [path.host_id(), Some(client.id())]
        .map(|id| id.filter(|_| options.footprint).map_or(0.0, |id| footprint::megabytes(id, "VmHWM:")));

    let burst = options.burst.min(path.largest_burst);
    let (_, seconds) = timed(|| client.pipeline(burst, 64));
    client.finish();
    sleep(Duration::from_millis(150));
    Round {
        p50: median(times.iter().copied()),
        p99: quantile(times, 0.99),
        calls_per_second: burst as f64 / seconds,
        megabytes_per_second: bytes as f64 / large / 1e6,
        launch,
        peaks,
    }
}

//! Real `share` + `join` and `wrap` processes, timed beside OpenSSH, socat and the usual HTTP bridges in the same run.
//!
//! `cargo bench --bench proxy -- --help` lists the options. The paths take turns, round by round, so
//! that a noisy moment falls on all of them alike.

mod client;
mod paths;
mod server;

use std::time::{Duration, Instant};

use clap::Parser;

use self::client::Client;
use self::paths::{Bench, Path};

#[derive(Parser)]
struct Options {
    /// Rounds over all paths; each figure is the median round's
    #[arg(long, default_value_t = 7)]
    rounds: usize,
    /// Small calls in a round
    #[arg(long, default_value_t = 3000)]
    small: usize,
    /// 1 MB results in a round
    #[arg(long, default_value_t = 40)]
    large: usize,
    /// What the large results hold: source code, or random bytes in base64
    #[arg(long, default_value = "code", value_parser = ["code", "noise"])]
    result: String,
    /// Also time OpenSSH with -C
    #[arg(long)]
    ssh_compression: bool,
    /// Time other workloads and controls, each at its usual size and at ten times that
    #[arg(long)]
    wide: bool,
    /// Also measure memory and idle CPU, on Linux, which takes ten seconds for each path
    #[arg(long)]
    footprint: bool,
    /// Only the paths whose name holds this
    #[arg(long, default_value = "")]
    only: String,
    /// Run the host's side in this network namespace
    #[arg(long, requires = "address")]
    namespace: Option<String>,
    /// The host's address
    #[arg(long, default_value = "127.0.0.1")]
    address: String,
    /// Be the server
    #[arg(long, hide = true)]
    serve: bool,
    /// Passed by cargo
    #[arg(long, hide = true)]
    bench: bool,
}

fn main() {
    let options = Options::parse();
    if options.serve {
        return server::run();
    }
    let bench = Bench::new(&options);
    if options.wide { wide(&bench) } else { headline(&bench, &options) }
}

#[derive(Default)]
struct Figures {
    p50: Vec<f64>,
    p99: Vec<f64>,
    rate: Vec<f64>,
    /// The most that the host and the client have had resident, in MB.
    peaks: [f64; 2],
    launch: Vec<f64>,
}

fn headline(bench: &Bench, options: &Options) {
    let compressing = options.ssh_compression.then(|| bench.ssh(&["-C"])).flatten();
    let tunnels =
        [bench.ssh(&[]), compressing, bench.share("quic", "quic", &[]), bench.share("tcp", "tcp", &[])];
    let local =
        || [bench.socat(), bench.wrap("wrap", &[]), bench.bridges(), bench.http("full"), bench.http("meta")];
    let local = options.namespace.is_none().then(local).into_iter().flatten();
    let paths: Vec<_> = tunnels.into_iter().chain(local).flatten().collect();
    let mut figures: Vec<_> = paths.iter().map(|_| Figures::default()).collect();
    for _ in 0..options.rounds {
        for (path, figures) in paths.iter().zip(&mut figures) {
            let launched = Instant::now();
            let mut client = path.start();
            client.call("small", "{}");
            figures.launch.push(launched.elapsed().as_secs_f64() * 1e3);

            let mut times: Vec<_> =
                (0..options.small).map(|_| timed(|| client.call("small", client::SMALL)).1 * 1e6).collect();
            figures.p50.push(quantile(&mut times, 0.5));
            figures.p99.push(quantile(&mut times, 0.99));

            client.call(&options.result, "{}");
            let (bytes, seconds) =
                timed(|| (0..options.large).map(|_| client.call(&options.result, "{}")).sum::<usize>());
            figures.rate.push(bytes as f64 / seconds / 1e6);
            for (peak, id) in figures.peaks.iter_mut().zip([path.host_id(), Some(client.id())]) {
                *peak = peak
                    .max(id.filter(|_| options.footprint).map_or(0.0, |id| paths::megabytes(id, "VmHWM:")));
            }
            client.finish();
            std::thread::sleep(Duration::from_millis(150));
        }
    }

    println!("| Path | p50 µs | p99 µs | MB/s | Launch ms | Against | p50 | MB/s | Launch |");
    println!("|---|--:|--:|--:|--:|---|--:|--:|--:|");
    for (path, own) in paths.iter().zip(&figures) {
        let [p50, p99, rate, launch] =
            [&own.p50, &own.p99, &own.rate, &own.launch].map(|all| quantile(&mut all.clone(), 0.5));
        print!("| {} | {p50:.0} | {p99:.0} | {rate:.1} | {launch:.1} |", path.name);
        let Some(peer) = paths.iter().position(|peer| Some(peer.name.as_str()) == path.peer) else {
            println!(" | | | |");
            continue;
        };
        let ratio = |own: &[f64], peer: &[f64]| {
            quantile(&mut own.iter().zip(peer).map(|(own, peer)| own / peer).collect::<Vec<_>>(), 0.5)
        };
        let (name, peer) = (&paths[peer].name, &figures[peer]);
        let (p50, rate, launch) =
            (ratio(&own.p50, &peer.p50), ratio(&own.rate, &peer.rate), ratio(&own.launch, &peer.launch));
        println!(" {name} | {p50:.2}× | {rate:.2}× | {launch:.2}× |");
    }
    if options.footprint {
        println!("\n| Path | Peak MB in those rounds: host | Client |\n|---|--:|--:|");
        for (path, Figures { peaks: [host, client], .. }) in paths.iter().zip(&figures) {
            println!("| {} | {host:.1} | {client:.1} |", path.name);
        }
        println!(
            "\n| Path | Idle MB | Of that, its own | After 60 MB | Its own | Idle CPU |\n|---|--:|--:|--:|--:|--:|"
        );
        paths
            .iter()
            .filter(|path| path.peer.is_some())
            .for_each(|path| println!("| {} | {} |", path.name, footprint(path)));
    }
}

/// Resident memory of the host and the guest, idle and after a huge result, and their idle CPU.
fn footprint(path: &Path) -> String {
    const IDLE: Duration = Duration::from_secs(5);
    let mut client = path.start();
    client.call("small", "{}");
    let processes: Vec<_> = path.host_id().into_iter().chain([client.id()]).collect();
    let each = |figure: &dyn Fn(u32) -> f64| processes.iter().map(|&id| figure(id)).collect::<Vec<_>>();
    let shown = |figures: Vec<f64>, digits: usize| {
        figures.iter().map(|figure| format!("{figure:.digits$}")).collect::<Vec<_>>().join(" / ")
    };
    std::thread::sleep(Duration::from_secs(1));
    let before = each(&paths::cpu_seconds);
    std::thread::sleep(IDLE);
    let busy = each(&paths::cpu_seconds)
        .iter()
        .zip(before)
        .map(|(now, before)| 100.0 * (now - before) / IDLE.as_secs_f64())
        .collect();
    // The rest of what is resident is pages of the binary and its libraries, which all processes share.
    let memory =
        || ["VmRSS:", "RssAnon:"].map(|field| shown(each(&|id| paths::megabytes(id, field)), 1)).join(" | ");
    let idle = memory();
    client.call("code", r#"{"times":60}"#);
    std::thread::sleep(Duration::from_secs(4));
    format!("{idle} | {} | {}%", memory(), shown(busy, 2))
}

type Workload = fn(&mut Client, usize) -> usize;

fn wide(bench: &Bench) {
    let workloads: [(&str, Workload); 7] = [
        ("1,000 small calls", |client, scale| {
            (0..1000 * scale).map(|_| client.call("small", client::SMALL)).sum()
        }),
        ("10,000 calls, 64 in flight", |client, scale| client.pipeline(10_000 * scale, 64)),
        ("a list of 1,000 tools", |client, scale| {
            client.request("tools/list", &format!(r#"{{"times":{scale}}}"#))
        }),
        ("a 1 MB request", |client, scale| client.call("small", &client::large_arguments(scale))),
        ("a 1 MB result: code", |client, scale| client.call("code", &format!(r#"{{"times":{scale}}}"#))),
        ("a 1 MB result: non-ASCII", |client, scale| {
            client.call("unicode", &format!(r#"{{"times":{scale}}}"#))
        }),
        ("a 1 MB result: a secret on each line", |client, scale| {
            client.call("secrets", &format!(r#"{{"times":{scale}}}"#))
        }),
    ];
    let rules = bench.argument_rules(100);
    let paths = [
        bench.ssh(&[]),
        bench.share("quic", "quic", &[]),
        bench.share("tcp", "tcp", &[]),
        bench.share("quic, 100 argument rules", "quic", &["--policy", &rules]),
        bench.share(
            "quic, read-only, pins, rate",
            "quic",
            &["--read-only", "--pin", &bench.file("pins.json"), "--rate", "1000000/s"],
        ),
        bench.share(
            "quic, full record and wirelog",
            "quic",
            &["--audit", "full", "--record", &bench.file("wirelog")],
        ),
        bench.console(),
        bench.relayed(),
        bench.wrap("wrap", &[]),
    ];
    println!("Milliseconds at the usual size, and in brackets how many times that at ten times the size.\n");
    println!(
        "| Path | {} |\n|---|{}",
        workloads.map(|(name, _)| name).join(" | "),
        "--:|".repeat(workloads.len())
    );
    for path in paths.into_iter().flatten() {
        let mut client = path.start();
        print!("| {} |", path.name);
        for (_, workload) in workloads {
            let mut median = |scale, runs| {
                quantile(
                    &mut (0..runs).map(|_| timed(|| workload(&mut client, scale)).1).collect::<Vec<_>>(),
                    0.5,
                )
            };
            let (usual, tenfold) = (median(1, 7), median(10, 3));
            print!(" {:.1} ({:.0}×) |", usual * 1e3, tenfold / usual);
        }
        println!();
        client.finish();
    }
}

fn timed<T>(work: impl FnOnce() -> T) -> (T, f64) {
    let start = Instant::now();
    (work(), start.elapsed().as_secs_f64())
}

fn quantile(figures: &mut [f64], rank: f64) -> f64 {
    figures.sort_by(f64::total_cmp);
    figures[(figures.len() as f64 * rank) as usize]
}

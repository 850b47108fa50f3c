//! Real mcpwire processes, timed beside OpenSSH, socat and other MCP tunnels in the same run.
//!
//! `cargo bench --bench proxy -- --help` lists the options. The paths take turns, round by round, so
//! that a noisy moment falls on all of them alike.

mod client;
mod footprint;
mod headline;
mod lasting;
mod path;
mod peers;
mod routes;
mod server;
mod wide;

use std::time::Instant;

use clap::Parser;

use self::path::Bench;

#[derive(Parser)]
struct Options {
    /// Rounds over all paths; each figure is the median round's
    #[arg(long, default_value_t = 7)]
    rounds: usize,
    /// Small calls in a round, 2 ms apart
    #[arg(long, default_value_t = 200)]
    small: usize,
    /// Small calls in a round, with 64 in flight
    #[arg(long, default_value_t = 20_000)]
    burst: usize,
    /// 1 MB results in a round
    #[arg(long, default_value_t = 40)]
    large: usize,
    /// What the large results hold: source code, or random bytes in base64
    #[arg(long, default_value = "code", value_parser = ["code", "noise"])]
    result: String,
    /// The folder to take that source code from, in place of this project's `src`, `engine/src` and `transports/src`
    #[arg(long, default_value = "")]
    source: String,
    /// Time other workloads and features, each at its usual size and at ten times that
    #[arg(long)]
    wide: bool,
    /// Time the commands of a lasting share, at two sizes
    #[arg(long)]
    lasting: bool,
    /// Also measure memory and idle CPU, on Linux, which takes ten seconds for each path
    #[arg(long)]
    footprint: bool,
    /// Only the paths whose name holds one of these, or is one that ends in `$`
    #[arg(long, value_delimiter = ',', default_value = "")]
    only: Vec<String>,
    /// Run the host's side in this network namespace, while the benchmark itself runs in one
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
    let bench = Bench::new(options);
    match &bench.options {
        Options { wide: true, .. } => wide::run(&bench),
        Options { lasting: true, .. } => lasting::run(&bench),
        _ => headline::run(&bench),
    }
}

/// How many seconds `work` takes.
fn timed<T>(work: impl FnOnce() -> T) -> (T, f64) {
    let start = Instant::now();
    (work(), start.elapsed().as_secs_f64())
}

fn quantile(figures: impl IntoIterator<Item = f64>, rank: f64) -> f64 {
    let mut figures = Vec::from_iter(figures);
    figures.sort_by(f64::total_cmp);
    figures[(figures.len() as f64 * rank) as usize]
}

fn median(figures: impl IntoIterator<Item = f64>) -> f64 {
    quantile(figures, 0.5)
}

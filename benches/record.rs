//! The record at a million events: writing them through a real `wrap`, then each way to read them.

use std::io::{self, BufRead, BufReader, BufWriter, Read, Write};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, fs, thread};

const SESSIONS: usize = 10;
const CALLS: usize = 50_000;
/// Calls in flight at once.
const WINDOW: usize = 250;
const ROUNDS: usize = 3;

fn main() -> io::Result<()> {
    if env::args().any(|argument| argument == "--serve") {
        return serve();
    }
    let folder = tempfile::tempdir()?;
    let database = folder.path().join("audit.db");
    let began = Instant::now();
    (0..SESSIONS).try_for_each(|_| record(&database))?;
    let (events, took) = (2 * SESSIONS * CALLS, began.elapsed().as_secs_f64());
    let megabytes = fs::metadata(&database)?.len() / 1_000_000;
    println!(
        "recorded {events} events in {took:.1} s ({:.0} a second), in {megabytes} MB\n",
        events as f64 / took
    );

    println!(
        "{:<36}{:>14}{:>12}{:>12}{:>10}",
        "best of 3", "first byte ms", "total ms", "output MB", "peak MB"
    );
    for command in [
        "sessions",
        "replay",
        "search nowhere-to-be-found",
        "search ОТЧЁТ-31337",
        "search --errors",
        "export --all --format jsonl",
        "export --all --format csv",
        "view --output -",
    ] {
        let rounds = (0..ROUNDS).map(|_| run(&database, command)).collect::<io::Result<Vec<_>>>()?;
        report(command, &rounds);
    }
    report("prune --older-than 0s", &[run(&database, "prune --older-than 0s")?]);
    Ok(())
}

/// Answers each call with about 200 bytes: a tenth in Cyrillic, and one in a thousand an error.
fn serve() -> io::Result<()> {
    let mut output = BufWriter::new(io::stdout().lock());
    for (id, line) in io::stdin().lock().lines().enumerate() {
        line?;
        let title = if id % 10 == 7 { "Квартальный отчёт" } else { "Quarterly report" };
        let text = format!(
            r"# {title}-{id}\nRevenue rose in every region but one.\nSee the appendix for the figures.\n"
        );
        let result =
            format!(r#"{{"content":[{{"type":"text","text":"{text}"}}],"isError":{}}}"#, id % 1000 == 0);
        writeln!(output, r#"{{"jsonrpc":"2.0","id":{id},"result":{result}}}"#)?;
        if (id + 1) % WINDOW == 0 {
            output.flush()?;
        }
    }
    output.flush()
}

fn mcpwire(database: &Path) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_mcpwire"));
    command.env("MCPWIRE_DB", database).env_remove("MCP_WRAPPER_LOG_PATH").stdout(Stdio::piped());
    command
}

fn record(database: &Path) -> io::Result<()> {
    let mut command = mcpwire(database);
    command.args(["wrap", "--quiet", "--"]).arg(env::current_exe()?).arg("--serve");
    let mut child = command.stdin(Stdio::piped()).spawn()?;
    let mut input = BufWriter::new(child.stdin.take().expect("it is piped"));
    let mut replies = BufReader::new(child.stdout.take().expect("it is piped")).lines();
    for id in 0..CALLS {
        let params =
            format!(r#"{{"name":"read_file","arguments":{{"path":"/srv/reports/2026/quarter-{id}.md"}}}}"#);
        writeln!(input, r#"{{"jsonrpc":"2.0","id":{id},"method":"tools/call","params":{params}}}"#)?;
        if (id + 1) % WINDOW == 0 {
            input.flush()?;
            assert_eq!(replies.by_ref().take(WINDOW).map_while(Result::ok).count(), WINDOW);
        }
    }
    drop(input);
    assert!(child.wait()?.success());
    Ok(())
}

struct Round {
    first_byte: Duration,
    total: Duration,
    bytes: u64,
    peak_kilobytes: Option<u64>,
}

fn run(database: &Path, command: &str) -> io::Result<Round> {
    let began = Instant::now();
    let mut child = mcpwire(database).args(command.split(' ')).stderr(Stdio::null()).spawn()?;
    let mut output = child.stdout.take().expect("it is piped");
    let pid = child.id();
    let watcher = thread::spawn(move || {
        std::iter::from_fn(|| peak_memory(pid).inspect(|_| thread::sleep(Duration::from_millis(2)))).last()
    });
    let first = output.read(&mut [0])? as u64;
    let first_byte = began.elapsed();
    let bytes = first + io::copy(&mut BufReader::with_capacity(1 << 16, output), &mut io::sink())?;
    assert!(child.wait()?.success(), "{command} failed");
    Ok(Round { first_byte, total: began.elapsed(), bytes, peak_kilobytes: watcher.join().unwrap_or(None) })
}

/// Known on Linux, for as long as the process lives.
fn peak_memory(pid: u32) -> Option<u64> {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    status.split_once("VmHWM:")?.1.split_whitespace().next()?.parse().ok()
}

fn report(command: &str, rounds: &[Round]) {
    let best =
        |time: fn(&Round) -> Duration| rounds.iter().map(time).min().unwrap_or_default().as_secs_f64() * 1e3;
    let peak = rounds.iter().filter_map(|round| round.peak_kilobytes).max();
    let peak = peak.map_or("?".into(), |kilobytes| format!("{:.1}", kilobytes as f64 / 1e3));
    let (first_byte, total) = (best(|round| round.first_byte), best(|round| round.total));
    println!("{command:<36}{first_byte:>14.1}{total:>12.1}{:>12.1}{peak:>10}", rounds[0].bytes as f64 / 1e6);
}

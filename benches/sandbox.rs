//! What the sandbox adds to a server's start and to each call.
//!
//! The server is this program, answering at once. Anthropic's `srt` is timed too if it is on `PATH`.

use std::io::{self, BufRead, BufReader, Write};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, iter};

const MCPWIRE: &str = env!("CARGO_BIN_EXE_mcpwire");
const ROUNDS: usize = 30;
const CALLS: usize = 500;

/// A name, and the words that go before the server's command.
type Contender = (&'static str, Vec<String>);

fn main() {
    if env::args().any(|argument| argument == "--serve") {
        return serve();
    }
    let home = tempfile::tempdir().unwrap();
    let contenders = contenders();
    // Taking turns spreads the machine's moods evenly.
    let rounds: Vec<Vec<_>> =
        iter::repeat_with(|| contenders.iter().map(|(_, words)| time(words, home.path())).collect())
            .take(ROUNDS)
            .collect();

    println!("{:<28}{:>24}{:>24}", "", "first reply, ms", "each call, µs");
    println!("{:<28}{:>12}{:>12}{:>12}{:>12}", "", "best", "median", "best", "median");
    for (index, (name, _)) in contenders.iter().enumerate() {
        let (starts, calls): (Vec<_>, Vec<_>) = rounds.iter().map(|round| round[index]).unzip();
        let [best_start, start] = best_and_median(starts).map(|time| time.as_secs_f64() * 1e3);
        let [best_call, call] = best_and_median(calls).map(|time| time.as_secs_f64() * 1e6);
        println!("{name:<28}{best_start:>12.1}{start:>12.1}{best_call:>12.1}{call:>12.1}");
    }
}

fn contenders() -> Vec<Contender> {
    let wrap = |before: &[&str], flags: &[&str]| {
        let words = [before, &[MCPWIRE, "wrap", "--audit", "off"], flags, &["--"]].concat();
        words.into_iter().map(String::from).collect()
    };
    let mut contenders = vec![
        ("no sandbox", wrap(&[], &[])),
        ("--sandbox", wrap(&[], &["--sandbox"])),
        ("--net example.com", wrap(&[], &["--net", "example.com"])),
    ];
    if cfg!(target_os = "linux") {
        contenders.push(("--sandbox, with no bwrap", wrap(&["env", "PATH=/nowhere"], &["--sandbox"])));
    }
    match which::which("srt") {
        Ok(_) => contenders.push(("srt", vec!["srt".into()])),
        Err(_) => println!("srt is left out: it is not on PATH"),
    }
    contenders
}

/// The time from launch to the first reply, and the median of the round trips after it.
fn time(words: &[String], home: &std::path::Path) -> (Duration, Duration) {
    let mut command = Command::new(&words[0]);
    command
        .args(&words[1..])
        .arg(env::current_exe().unwrap())
        .arg("--serve")
        .env("HOME", home)
        .current_dir(home);
    let launched = Instant::now();
    let mut child =
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let (mut input, output) = (child.stdin.take().unwrap(), child.stdout.take().unwrap());
    let mut replies = BufReader::new(output).lines();
    let mut call = |id: usize| {
        let request = format!("{{\"jsonrpc\":\"2.0\",\"id\":{id},\"method\":\"ping\"}}\n");
        let sent = Instant::now();
        input.write_all(request.as_bytes()).ok()?;
        replies.next()?.ok().filter(|reply| reply.contains("\"result\"")).map(|_| sent.elapsed())
    };
    let start = call(0).map(|_| launched.elapsed());
    let calls: Option<Vec<_>> = (1..=CALLS).map(call).collect();
    drop(input);
    let complaints = child.wait_with_output().unwrap().stderr;
    let (start, calls) =
        start.zip(calls).unwrap_or_else(|| panic!("{words:?}: {}", String::from_utf8_lossy(&complaints)));
    (start, best_and_median(calls)[1])
}

fn best_and_median(mut times: Vec<Duration>) -> [Duration; 2] {
    times.sort();
    [times[0], times[times.len() / 2]]
}

fn serve() {
    for request in io::stdin().lines().map_while(Result::ok) {
        println!("{}", request.replace("\"method\":\"ping\"", "\"result\":{}"));
    }
}

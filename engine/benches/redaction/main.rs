//! Redaction throughput on one core: validating, scanning and splicing, with every rule on.
//!
//! Beside it runs the plain way to do a part of the job: one `regex-automata` search for the table's
//! shapes, with no validation, context rules or splicing. Each figure is the best of many rounds.
//! An argument selects the inputs whose names hold it. `--search` instead spends a minute looking for slower ones.

#![expect(clippy::disallowed_methods, reason = "a benchmark reads the clock")]

mod inputs;
mod search;

use std::hint::black_box;
use std::time::{Duration, Instant};

use mcpwire_engine::redact::testing::Format;
use mcpwire_engine::redact::{Redactor, Rules};
use mcpwire_engine::wire::json::{Dialect, Document};
use regex_automata::meta::Regex;

fn main() {
    let wanted = std::env::args().skip(1).find(|argument| !argument.starts_with("--")).unwrap_or_default();
    let is_wanted = |(name, _): &inputs::Input| name.contains(&wanted);
    let started = Instant::now();
    let mut redactor = Redactor::new(&Rules::default()).expect("the default rules are valid");
    println!("start-up: {:.0?}", started.elapsed());

    let shapes: Vec<String> = Format::all().flat_map(Format::shapes).map(|shape| shape.regex()).collect();
    let started = Instant::now();
    let roomy = Regex::config().hybrid_cache_capacity(64 << 20);
    let baseline = Regex::builder().configure(roomy).build_many(&shapes).expect("the shapes are valid");
    println!("start-up of the baseline: {:.0?}", started.elapsed());

    let parse = |line: &[u8]| drop(black_box(Document::parse(line, Dialect::Lenient)));
    let mut redact = |line: &[u8]| {
        let message = Document::parse(line, Dialect::Lenient).expect("the inputs are JSON");
        black_box(redactor.redact_message(&message, "tools/call"));
    };
    if std::env::args().any(|argument| argument == "--search") {
        println!("\nthe slowest pieces found, in MB/s. If the time is linear, the size makes no difference.");
        println!("{:>8}{:>8}", "16 KiB", "256 KiB");
        for piece in search::slow_pieces(Duration::from_secs(60), &mut redact).iter().take(12) {
            let [small, large] =
                [16 << 10, 256 << 10].map(|size| rate(&[inputs::repeated(piece, size)], &mut redact));
            println!("{small:>8.0}{large:>8.0}  {piece:?}");
        }
        return;
    }
    let small = vec![inputs::small(); 1000];
    println!("a clean message of {} bytes: {:?}", small[0].len(), best_time(&small, &mut redact) / 1000);

    println!("\n{:20}{:>10}{:>18}{:>10}", "MB/s", "redaction", "validation alone", "baseline");
    for (name, lines) in inputs::ordinary().into_iter().filter(is_wanted) {
        let search = |line: &[u8]| _ = black_box(baseline.find_iter(line).count());
        let rates = (rate(&lines, &mut redact), rate(&lines, parse), rate(&lines, search));
        println!("{name:20}{:>10.0}{:>18.0}{:>10.0}", rates.0, rates.1, rates.2);
    }

    let mut hostile: Vec<_> = inputs::hostile()
        .into_iter()
        .filter(is_wanted)
        .map(|(name, lines)| (rate(&lines, &mut redact), name))
        .collect();
    hostile.sort_by(|a, b| a.0.total_cmp(&b.0));
    println!("\nthe slowest of {} hostile inputs, each one piece repeated:", hostile.len());
    for (rate, name) in hostile.iter().take(12) {
        println!("{name:32}{rate:>8.0}");
    }
}

fn rate(lines: &[Vec<u8>], work: impl FnMut(&[u8])) -> f64 {
    lines.iter().map(Vec::len).sum::<usize>() as f64 / 1e6 / best_time(lines, work).as_secs_f64()
}

fn best_time(lines: &[Vec<u8>], mut work: impl FnMut(&[u8])) -> Duration {
    let mut best = vec![Duration::MAX; lines.len()];
    let (began, mut rounds) = (Instant::now(), 0);
    while rounds < 3 || began.elapsed() < Duration::from_millis(250) {
        for (line, best) in lines.iter().zip(&mut best) {
            let started = Instant::now();
            work(line);
            *best = started.elapsed().min(*best);
        }
        rounds += 1;
    }
    best.iter().sum()
}

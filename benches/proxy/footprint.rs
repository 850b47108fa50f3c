//! Memory and idle CPU, from Linux's `/proc`.

use std::fs;
use std::time::Duration;

use crate::path::Path;

pub fn print<'a>(paths: impl Iterator<Item = &'a Path>) {
    println!(
        "\n| Path | Idle MB | Of that, its own | After 60 MB | Its own | Idle CPU |\n|---|--:|--:|--:|--:|--:|"
    );
    paths.for_each(|path| println!("| {} | {} |", path.name, footprint(path)));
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
    let before = each(&cpu_seconds);
    std::thread::sleep(IDLE);
    let busy = each(&cpu_seconds)
        .iter()
        .zip(before)
        .map(|(now, before)| 100.0 * (now - before) / IDLE.as_secs_f64())
        .collect();
    // The rest of what is resident is pages of the binary and its libraries, which all processes share.
    let memory =
        || ["VmRSS:", "RssAnon:"].map(|field| shown(each(&|id| megabytes(id, field)), 1)).join(" | ");
    let idle = memory();
    client.call("code", r#"{"times":60}"#);
    std::thread::sleep(Duration::from_secs(4));
    format!("{idle} | {} | {}%", memory(), shown(busy, 2))
}

pub fn megabytes(process: u32, field: &str) -> f64 {
    let status = fs::read_to_string(format!("/proc/{process}/status")).unwrap();
    let kibibytes = status
        .lines()
        .find_map(|line| line.strip_prefix(field)?.split_whitespace().next()?.parse::<f64>().ok());
    kibibytes.unwrap() * 1024.0 / 1e6
}

/// The time that the threads now alive have run.
fn cpu_seconds(process: u32) -> f64 {
    let nanoseconds = |thread: fs::DirEntry| {
        fs::read_to_string(thread.path().join("schedstat")).ok()?.split(' ').next()?.parse::<f64>().ok()
    };
    fs::read_dir(format!("/proc/{process}/task")).unwrap().flatten().filter_map(nanoseconds).sum::<f64>()
        / 1e9
}

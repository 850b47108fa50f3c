//! Nothing is lost without a word: floods, a record that cannot be written, a full disk, and a file that is taken away.

#![cfg(unix)]

mod support;

use std::fs;
use std::io::Read;
use std::process::{Command, Stdio};

use rusqlite::{Connection, OpenFlags};
use rustix::process::Signal;
use serde_json::json;
use support::{Home, Running, eventually, mock_server};

fn count_in(home: &Home, file: &str, query: &str) -> Option<i64> {
    let database = Connection::open_with_flags(home.path(file), OpenFlags::SQLITE_OPEN_READ_WRITE).ok()?;
    database.query_row(query, [], |row| row.get(0)).ok()
}

fn count(home: &Home, query: &str) -> Option<i64> {
    count_in(home, "audit.db", query)
}

#[track_caller]
fn wait_for_count(home: &Home, query: &str, wanted: i64) {
    eventually(query, || count(home, query).filter(|&found| found == wanted));
}

fn size(home: &Home, file: &str) -> u64 {
    fs::metadata(home.path(file)).map_or(0, |file| file.len())
}

/// Records a session of this many results of 900 kB.
fn record_large(home: &Home, flags: &[&str], calls: usize) -> support::Finished {
    let mut client = home.wrap(&[&["--quiet"], flags].concat());
    (0..calls).for_each(|_| drop(client.text("big", json!({ "bytes": 900_000 }))));
    client.finish()
}

#[test]
fn a_guest_that_floods_is_rationed_counted_and_disconnected() {
    let home = Home::new();
    let share = home.share(&["--quiet", "--deny", "write_file"]);
    let mut guest = home.join(&share, &["--quiet"]);
    let content = "x".repeat(100_000);
    let is_denied =
        |_: &i32| guest.refusal("write_file", json!({ "content": content })).contains("not allowed");
    let denied = (0..1000).take_while(is_denied).count() as i64;
    assert!((100..200).contains(&denied), "{denied}");
    home.join(&share, &[]).text("echo", json!({ "text": "still recorded" }));
    share.process.signal(Signal::TERM);
    share.process.wait();

    assert!(size(&home, "audit.db") < 6 << 20);
    assert_eq!(count(&home, "SELECT blocked FROM sessions"), Some(denied));
    assert!(home.run(&["replay"]).stdout.contains("kept flooding"));
    let found = home.run(&["search", "still recorded"]);
    assert!(found.stdout.contains("echo") && found.stderr.contains("only counted"), "{}", found.stderr);
}

#[test]
fn a_share_refuses_calls_while_it_cannot_record_and_loses_none_that_ran() {
    let home = Home::new();
    let share = home.share(&["--quiet"]);
    let mut guest = home.join(&share, &["--quiet"]);
    guest.text("pid", json!({}));
    wait_for_count(&home, "SELECT count(*) FROM events WHERE tool_name = 'pid'", 2);
    let other = Connection::open(home.path("audit.db")).unwrap();
    other.execute_batch("BEGIN IMMEDIATE").unwrap();
    let (padding, mut ran) = (json!({ "padding": "x".repeat(500_000) }), 1);
    let refusal = loop {
        let response = guest.call("pid", padding.clone());
        if response.get("error").is_some() {
            break response;
        }
        ran += 1;
        assert!(ran < 200, "no call was refused");
    };
    assert!(support::error_text(&refusal).contains("cannot record"));
    share.process.wait_for_stderr("Calls are refused");
    other.execute_batch("ROLLBACK").unwrap();
    eventually("calls to be taken again", || guest.call("echo", json!({})).get("result").map(drop));
    wait_for_count(
        &home,
        "SELECT count(*) FROM events WHERE tool_name = 'pid' AND verdict = 'forwarded'",
        2 * ran,
    );
}

#[test]
fn every_outage_is_reported() {
    let home = Home::new();
    let mut client = home.wrap(&["--quiet"]);
    client.text("pid", json!({}));
    for outage in 1..=2 {
        wait_for_count(&home, "SELECT count(*) FROM events", 2 * outage);
        let other = Connection::open(home.path("audit.db")).unwrap();
        other.execute_batch("BEGIN IMMEDIATE").unwrap();
        client.text("pid", json!({}));
        eventually("a warning", || {
            (client.stderr().matches("locked").count() == outage as usize).then_some(())
        });
    }
}

#[test]
fn a_database_that_is_taken_from_two_wraps_and_a_follower_goes_on_in_a_new_file() {
    type Take = fn(&Home);
    fn empty(home: &Home, file: &str) {
        fs::File::options().write(true).truncate(true).open(home.path(file)).ok();
    }
    let ways: [(&str, Take); 4] = [
        ("moved", |home| fs::rename(home.path("audit.db"), home.path("old.db")).unwrap()),
        ("deleted", |home| fs::remove_file(home.path("audit.db")).unwrap()),
        ("emptied", |home| empty(home, "audit.db")),
        ("all emptied", |home| {
            ["audit.db", "audit.db-wal", "audit.db-shm"].iter().for_each(|file| empty(home, file))
        }),
    ];
    for (way, take) in ways {
        let home = Home::new();
        let mut follower = home.start(&["replay", "--follow", "--json"]);
        follower.wait_for_stderr("following");
        let mut clients = [home.wrap(&["--quiet"]), home.wrap(&["--quiet"])];
        let call = |clients: &mut [Running], text| {
            clients.iter_mut().for_each(|client| drop(client.text("echo", json!({ "text": text }))))
        };
        call(&mut clients, "before");
        (0..4).for_each(|_| drop(follower.wait_for(|event| event["tool_name"] == "echo")));
        // The follower is kept out of the way of a truncation, which no reader in the middle of a read survives.
        follower.signal(Signal::STOP);
        take(&home);
        call(&mut clients, "after");
        follower.signal(Signal::CONT);
        for client in clients {
            let finished = client.finish();
            assert!(
                finished.status.success() && finished.stderr.contains("new file"),
                "{way}: {} {}",
                finished.status,
                finished.stderr
            );
        }
        assert_eq!(
            count(&home, "SELECT count(*) FROM events WHERE payload LIKE '%after%'"),
            Some(4),
            "{way}"
        );
        assert_eq!(count(&home, "SELECT count(*) FROM entries WHERE kind = 'gap'"), Some(2), "{way}");
        (0..4).for_each(|_| drop(follower.wait_for(|event| event["tool_name"] == "echo")));
        if way == "moved" {
            assert_eq!(count_in(&home, "old.db", "SELECT count(*) FROM events"), Some(4));
        }
    }
}

#[test]
fn a_paused_pager_does_not_hold_the_log_open() {
    let home = Home::new();
    record_large(&home, &[], 3);
    let mut pager = home.command(&["export", "--all"]).stdout(Stdio::piped()).spawn().unwrap();
    pager.stdout.as_mut().unwrap().read_exact(&mut [0; 10]).unwrap();
    record_large(&home, &[], 2);
    assert_eq!(count(&home, "PRAGMA wal_checkpoint(TRUNCATE)"), Some(0), "a reader is in the way");
    assert_eq!(size(&home, "audit.db-wal"), 0);
    assert!(pager.wait_with_output().unwrap().stdout.ends_with(b"]\n"));
}

#[test]
fn a_wirelog_pipe_that_nobody_reads_or_opens_delays_neither_a_time_limit_nor_a_signal() {
    for (is_opened, signal) in [(true, None), (true, Some(Signal::TERM)), (false, Some(Signal::INT))] {
        let home = Home::new();
        assert!(Command::new("mkfifo").arg(home.path("pipe")).status().unwrap().success());
        let _unread =
            is_opened.then(|| fs::File::options().read(true).write(true).open(home.path("pipe")).unwrap());
        let limit: &[&str] = if signal.is_none() { &["--max-calls", "500"] } else { &["--ttl", "1h"] };
        let share = home.share(&[&["--quiet", "--record", "pipe"], limit].concat());
        let mut guest = home.join(&share, &[]);
        let ids: Vec<_> =
            (0..500).map(|_| guest.begin_call("echo", json!({ "text": "x".repeat(300) }))).collect();
        ids.into_iter().for_each(|id| drop(guest.response(id)));
        signal.into_iter().for_each(|signal| share.process.signal(signal));
        assert!(share.process.wait().stderr.contains("nothing is reading it"));
        assert_eq!(count(&home, "SELECT calls FROM sessions"), Some(500));
    }
}

#[test]
fn keep_deletes_old_sessions_at_the_start_and_old_events_as_it_runs() {
    let home = Home::new();
    record_large(&home, &[], 1);
    let aged = "UPDATE sessions SET started_at = 1, last_at = 2; UPDATE entries SET at = 1";
    Connection::open(home.path("audit.db")).unwrap().execute_batch(aged).unwrap();
    let mut client = home.wrap(&["--keep", "1s"]);
    client.text("echo", json!({ "text": "soon old" }));
    wait_for_count(&home, "SELECT count(*) FROM sessions WHERE calls = 1 AND pruned_before > started_at", 1);
    wait_for_count(&home, "SELECT count(*) FROM events", 0);
    assert_eq!(count(&home, "SELECT count(*) FROM sessions"), Some(1));
    assert!(home.run(&["search", "soon old"]).stderr.contains("were pruned"));
    for command in [&["wrap", "--keep", "6m", "--", "x"][..], &["prune", "--older-than", "6m"]] {
        assert!(home.run(command).stderr.contains("minutes or months"));
    }
}

#[test]
fn a_dead_session_whose_pid_is_used_again_is_not_running() {
    let home = Home::new();
    record_large(&home, &[], 1);
    let other = home.wrap(&["--audit", "off"]);
    let reused = format!("UPDATE sessions SET ending = NULL, pid = {}", other.id());
    Connection::open(home.path("audit.db")).unwrap().execute_batch(&reused).unwrap();
    assert!(home.run(&["sessions"]).stdout.contains("killed"));
}

/// A small disk of its own, at `disk/` in `home`.
struct Disk(String);

impl Disk {
    fn mount(home: &Home) -> Self {
        fs::create_dir(home.path("disk")).unwrap();
        let disk = Self(home.path("disk"));
        disk.run_mount(&["-t", "tmpfs", "-o", "size=40m", "tmpfs"]);
        disk
    }

    fn run_mount(&self, arguments: &[&str]) {
        assert!(Command::new("mount").args(arguments).arg(&self.0).status().unwrap().success());
    }

    /// Fills all but this many bytes of it.
    fn leave(&self, free: u64) {
        let disk = rustix::fs::statvfs(&self.0).unwrap();
        fs::write(format!("{}/filler", self.0), vec![1; (disk.f_bavail * disk.f_frsize - free) as usize])
            .unwrap();
    }
}

impl Drop for Disk {
    fn drop(&mut self) {
        let _ = Command::new("umount").arg(&self.0).status();
    }
}

const ON_DISK: [&str; 2] = ["--db", "disk/audit.db"];

#[test]
#[ignore = "needs a mount namespace"]
fn prune_frees_space_on_a_disk_with_little_room_or_none() {
    for free in [8 << 20, 300 << 10, 40 << 10, 0] {
        let home = Home::new();
        let disk = Disk::mount(&home);
        record_large(&home, &ON_DISK, 12);
        let cutoff = jiff::Timestamp::now().to_string();
        // What stays lies behind what goes, so it has to be moved.
        record_large(&home, &ON_DISK, 12);
        disk.leave(free);
        let finished = home.run(&[&["prune", "--older-than", &cutoff], &ON_DISK[..]].concat());
        assert!(finished.status.success(), "with {free} bytes: {}", finished.stderr);
        assert!(size(&home, "disk/audit.db") < 12_000_000);
        let whole = "SELECT count(*) FROM events, pragma_integrity_check WHERE integrity_check = 'ok'";
        assert_eq!(count_in(&home, "disk/audit.db", whole), Some(24));
    }
}

#[test]
#[ignore = "needs a mount namespace"]
fn a_record_that_has_filled_its_disk_can_be_pruned_and_goes_on() {
    let home = Home::new();
    let _disk = Disk::mount(&home);
    let mut client = home.start(&["wrap", "--quiet", "--db", "disk/audit.db", "--", &mock_server()]);
    (0..50).for_each(|_| drop(client.text("big", json!({ "bytes": 900_000 }))));
    client.wait_for_stderr("the disk is full");
    let finished = home.run(&[&["prune", "--older-than", "0s"], &ON_DISK[..]].concat());
    assert!(finished.stdout.contains("of 1 running session"), "{}", finished.stderr);
    client.text("echo", json!({}));
    client.finish();
    assert_eq!(
        count_in(&home, "disk/audit.db", "SELECT count(*) FROM events WHERE tool_name = 'echo'"),
        Some(2)
    );
}

#[test]
#[ignore = "needs a mount namespace"]
fn a_record_on_a_read_only_disk_is_read_with_or_without_its_log() {
    let home = Home::new();
    let disk = Disk::mount(&home);
    record_large(&home, &ON_DISK, 1);
    record_large(&home, &[], 1);
    // A connection that stays open keeps the second session in the log.
    let other = Connection::open(home.path("audit.db")).unwrap();
    other.execute_batch("SELECT 1 FROM sessions").unwrap();
    record_large(&home, &[], 1);
    for suffix in ["", "-wal"] {
        let (from, to) =
            (home.path(&format!("audit.db{suffix}")), home.path(&format!("disk/copy #1.db{suffix}")));
        fs::copy(from, to).unwrap();
    }
    disk.run_mount(&["-o", "remount,ro,bind"]);
    for (file, results) in [("disk/audit.db", 1), ("disk/copy #1.db", 2)] {
        let found = home.run(&["search", "lorem", "--db", file]);
        assert_eq!(found.stdout.matches("◀──").count(), results, "{file}: {}", found.stderr);
    }
}

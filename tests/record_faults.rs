//! The record under strain: many writers, signals, and a database or a stderr that does not work.

#![cfg(unix)]

mod support;

use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;
use std::{fs, thread};

use rusqlite::{Connection, OpenFlags};
use rustix::process::Signal;
use serde_json::json;
use support::{Home, MCPWIRE, Running, eventually, mock_server};

const WARNING: &str = "cannot write the record";

fn count(home: &Home, query: &str) -> Option<i64> {
    let database =
        Connection::open_with_flags(home.path("audit.db"), OpenFlags::SQLITE_OPEN_READ_WRITE).ok()?;
    database.query_row(query, [], |row| row.get(0)).ok()
}

fn wait_for_events(home: &Home, wanted: i64) {
    eventually("events to be stored", || {
        count(home, "SELECT count(*) FROM events").filter(|&found| found == wanted)
    });
}

fn call_many(client: &mut Running, calls: usize, bytes: usize) {
    for _ in 0..calls {
        assert_eq!(client.text("big", json!({ "bytes": bytes })).len(), bytes);
    }
}

#[test]
fn twenty_wrappers_on_a_new_database_lose_no_row() {
    let home = Home::new();
    thread::scope(|scope| {
        for _ in 0..20 {
            scope.spawn(|| {
                let mut client = home.wrap(&["--quiet"]);
                call_many(&mut client, 50, 100);
                assert_eq!(client.finish().stderr, "");
            });
        }
    });
    assert_eq!(count(&home, "SELECT count(*) FROM events"), Some(20 * 100));
    assert_eq!(count(&home, "SELECT count(*) FROM sessions WHERE ending = 'eof' AND calls = 50"), Some(20));
}

#[test]
fn a_connection_faster_than_the_writer_loses_no_row() {
    let home = Home::new();
    let mut client = home.wrap(&["--quiet"]);
    let ids: Vec<_> = (0..60).map(|_| client.begin_call("big", json!({ "bytes": 500_000 }))).collect();
    ids.iter().for_each(|_| drop(client.receive_line()));
    assert_eq!(client.finish().stderr, "");
    assert_eq!(count(&home, "SELECT count(*) FROM events WHERE octet_length(payload) > 500000"), Some(60));
}

#[test]
fn a_signal_flushes_everything() {
    for (signal, ending) in [(Signal::TERM, "sigterm"), (Signal::INT, "sigint")] {
        let home = Home::new();
        let mut client = home.wrap(&[]);
        call_many(&mut client, 20, 10);
        client.signal(signal);
        client.wait();
        assert_eq!(count(&home, "SELECT count(*) FROM events"), Some(40));
        assert_eq!(
            count(&home, &format!("SELECT count(*) FROM sessions WHERE ending = '{ending}'")),
            Some(1)
        );
    }
}

#[test]
fn rows_are_committed_as_they_come_and_outlast_a_kill() {
    let home = Home::new();
    let mut client = home.wrap(&[]);
    call_many(&mut client, 20, 10);
    wait_for_events(&home, 40);
    assert!(home.run(&["sessions"]).stdout.contains("running"));
    client.signal(Signal::KILL);
    client.wait();
    assert_eq!(
        count(&home, "SELECT count(*) FROM events, pragma_integrity_check WHERE integrity_check = 'ok'"),
        Some(40)
    );
    assert!(home.run(&["sessions"]).stdout.contains("killed"));
}

#[test]
fn a_locked_database_is_reported_once_and_the_gap_is_recorded() {
    let home = Home::new();
    let mut client = home.wrap(&["--quiet"]);
    call_many(&mut client, 1, 10);
    wait_for_events(&home, 2);
    let other = Connection::open(home.path("audit.db")).unwrap();
    other.execute_batch("BEGIN IMMEDIATE").unwrap();
    call_many(&mut client, 80, 500_000);
    client.wait_for_stderr("locked");
    other.execute_batch("ROLLBACK").unwrap();
    let gap = eventually("the gap", || count(&home, "SELECT sum(size) FROM entries WHERE kind = 'gap'"));
    call_many(&mut client, 1, 10);

    assert_eq!(client.finish().stderr.matches(WARNING).count(), 1);
    assert_eq!(count(&home, "SELECT count(*) FROM events"), Some(2 * 82 - gap));
    assert_eq!(count(&home, "SELECT lost FROM sessions"), Some(gap));
    assert!(home.run(&["replay"]).stdout.contains(&format!("{gap} events were lost")));
}

#[test]
fn a_database_that_is_deleted_is_made_again() {
    let home = Home::new();
    let mut client = home.wrap(&[]);
    call_many(&mut client, 1, 10);
    wait_for_events(&home, 2);
    fs::remove_file(home.path("audit.db")).unwrap();
    for companion in ["audit.db-wal", "audit.db-shm"] {
        // They are gone already if the writer has had a rest.
        let _ = fs::remove_file(home.path(companion));
    }
    call_many(&mut client, 2, 10);
    client.finish();
    assert_eq!(count(&home, "SELECT count(*) FROM events"), Some(4));
}

#[test]
fn a_short_lock_loses_nothing() {
    let home = Home::new();
    home.wrap(&[]).finish();
    let other = Connection::open(home.path("audit.db")).unwrap();
    other.execute_batch("BEGIN IMMEDIATE").unwrap();
    let mut client = home.wrap(&[]);
    call_many(&mut client, 10, 10);
    client.wait_for_stderr("◀──");
    other.execute_batch("ROLLBACK").unwrap();
    client.finish();
    assert_eq!(count(&home, "SELECT count(*) FROM events"), Some(20));
}

#[test]
fn a_signal_is_obeyed_while_the_database_is_locked() {
    let home = Home::new();
    home.wrap(&[]).finish();
    let other = Connection::open(home.path("audit.db")).unwrap();
    other.execute_batch("BEGIN IMMEDIATE").unwrap();
    let mut client = home.wrap(&["--quiet"]);
    call_many(&mut client, 3, 10);
    client.signal(Signal::TERM);
    assert_eq!(client.wait().stderr.matches(WARNING).count(), 1);
}

#[test]
fn a_disk_that_takes_no_more_does_not_break_the_connection() {
    let home = Home::new();
    // A limit on the size of files makes writes fail as a full disk does, and needs no root.
    let mut command = home.program("sh");
    command.args([
        "-c",
        r#"trap '' XFSZ; ulimit -f 1000; exec "$0" wrap --quiet "$1""#,
        MCPWIRE,
        &mock_server(),
    ]);
    let mut client = Running::start(command);
    call_many(&mut client, 40, 500_000);
    let finished = client.finish();
    assert!(finished.status.success());
    assert_eq!(finished.stderr.matches(WARNING).count(), 1, "{}", finished.stderr);
    assert!(home.run(&["sessions"]).status.success());
}

#[test]
fn a_file_that_is_not_ours_to_write_is_left_untouched() {
    type Spoil = fn(&Home);
    let cases: [(&str, Spoil); 3] = [
        ("damaged", |home| drop(home.write("audit.db", "my notes\n".repeat(500)))),
        ("other program", |home| {
            Connection::open(home.path("audit.db"))
                .unwrap()
                .execute_batch("CREATE TABLE events (x)")
                .unwrap();
        }),
        ("newer mcpwire", |home| {
            home.wrap(&[]).finish();
            Connection::open(home.path("audit.db")).unwrap().pragma_update(None, "user_version", 2).unwrap();
        }),
    ];
    for (cause, spoil) in cases {
        let home = Home::new();
        spoil(&home);
        let before = fs::read(home.path("audit.db")).unwrap();
        let mut client = home.wrap(&["--quiet"]);
        call_many(&mut client, 3, 10);
        let finished = client.finish();
        assert!(finished.status.success());
        assert!(
            finished.stderr.contains(cause) && finished.stderr.lines().count() == 1,
            "{}",
            finished.stderr
        );
        for command in [&["sessions"][..], &["prune", "--older-than", "0s"]] {
            let finished = home.run(command);
            assert!(
                finished.status.code() == Some(1) && finished.stderr.contains(cause),
                "{}",
                finished.stderr
            );
        }
        assert!(fs::read(home.path("audit.db")).unwrap() == before, "{cause}");
    }
}

#[test]
fn a_stderr_that_is_closed_or_never_read_stalls_nothing() {
    for is_closed in [false, true] {
        let home = Home::new();
        let mut command = home.command(&["wrap", "--verbose", &mock_server()]);
        let mut child =
            command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let _unread = child.stderr.take().filter(|_| !is_closed);
        let mut replies = BufReader::new(child.stdout.take().unwrap()).lines();
        for id in 0..100 {
            let params = json!({ "name": "big", "arguments": { "bytes": 100_000 } });
            let call = json!({ "jsonrpc": "2.0", "id": id, "method": "tools/call", "params": params });
            writeln!(child.stdin.as_mut().unwrap(), "{call}").unwrap();
            assert!(replies.next().unwrap().unwrap().len() > 100_000);
        }
        assert!(child.wait().unwrap().success());
        assert_eq!(count(&home, "SELECT count(*) FROM events"), Some(200));
    }
}

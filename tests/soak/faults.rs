//! Each process in turn is killed, or frozen and thawed, with a call in flight.

use std::time::Duration;
use std::{fs, thread};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use crate::gauge::{Usage, children};
use crate::support::{Home, MCPWIRE, Running, Share, error_text, wait_until_gone};
use crate::{over_each_transport, result_text, size};

/// Long enough for a guest with a call in flight to give up its connection.
const A_WHILE: Duration = Duration::from_secs(4);
const SHORT_WINDOW: [&str; 2] = ["--resume-window", "2s"];

/// A client, its `join`, a share and its server, which has a child of its own.
struct Scene {
    /// The client is two copies of `cat`, which hold the pipes of `join`.
    guest: Running,
    client: Vec<u32>,
    join: u32,
    share: Share,
    at_rest: Usage,
    server: u32,
    grandchild: u32,
    home: Home,
}

impl Scene {
    fn new(flags: &[&str]) -> Self {
        let home = Home::new();
        let share = home.share(flags);
        let at_rest = Usage::at_rest(&home, &share);
        let mut arguments = share.join_arguments();
        if let Some(direct) = arguments.iter().position(|word| *word == "--peer-address")
            && flags.contains(&"--relay")
        {
            arguments.drain(direct..direct + 2);
        }
        let mut command = home.program("sh");
        command.args(["-c", r#"cat | "$@" | cat"#, "sh", MCPWIRE]).args(arguments);
        let mut guest = Running::start(command);
        guest.initialize(json!({}));
        let [server, grandchild] = ["pid", "spawn"].map(|tool| guest.text(tool, json!({})).parse().unwrap());
        let is_cat = |pid: &u32| fs::read_to_string(format!("/proc/{pid}/comm")).unwrap() == "cat\n";
        let (client, join): (Vec<_>, Vec<_>) = children(guest.id()).into_iter().partition(is_cat);
        assert_eq!((client.len(), join.len()), (2, 1));
        Self { guest, client, join: join[0], share, at_rest, server, grandchild, home }
    }

    /// Starts a call that the server has and never answers.
    fn hang(&mut self) -> u64 {
        let call = self.guest.begin_call("hang", json!({}));
        self.guest.request("ping", json!({}));
        call
    }

    /// One call is at the server when `fault` strikes, and another is made during it. Each must run once.
    fn rides_out<T>(&mut self, fault: impl FnOnce() -> T, mend: impl FnOnce(T)) {
        let runs =
            |home: &Home| [r#""sleep""#, r#""big""#].map(|tool| home.server_log().matches(tool).count());
        let before = runs(&self.home);
        let early = self.guest.begin_call("sleep", json!({ "ms": 1000 }));
        self.guest.request("ping", json!({}));
        let fault = fault();
        let late = self.guest.begin_call("big", json!({ "bytes": 1_000_000 }));
        thread::sleep(A_WHILE);
        mend(fault);
        assert_eq!(result_text(&self.guest.response(early)), "slept");
        assert_eq!(result_text(&self.guest.response(late)).len(), 1_000_000);
        assert_eq!(self.guest.text("pid", json!({})), self.server.to_string());
        assert_eq!(runs(&self.home), before.map(|count| count + 1));
    }

    #[track_caller]
    fn fails(&mut self, call: u64, cause: &str) {
        let response = self.guest.response(call);
        assert!(error_text(&response).contains(cause), "{response}");
    }

    fn server_ends(&self) {
        [self.server, self.grandchild].iter().for_each(|pid| wait_until_gone(&pid.to_string()));
    }

    fn starts_afresh(&mut self) {
        self.server_ends();
        // A call that is made sooner can cross the host's close on the wire, and then rightly fails.
        self.guest.wait_for_stderr("Started a fresh session");
        assert_ne!(self.guest.text("pid", json!({})), self.server.to_string());
        assert_eq!(self.home.server_log().matches(r#""hang""#).count(), 1);
    }

    /// The client leaves. It must have had no answer twice, and nothing of its session may remain.
    fn end(mut self) {
        self.guest.close_input();
        wait_until_gone(&self.join.to_string());
        self.server_ends();
        let mut unread = std::mem::take(&mut self.guest.others);
        unread.extend(self.guest.wait().stdout.lines().map(|line| line.parse::<Value>().unwrap()));
        assert!(unread.iter().all(|message| message.get("id").is_none()), "{unread:?}");
        if crate::support::is_running(&self.share.process.id().to_string()) {
            self.at_rest.is_regained_by(self.share.process.id());
        }
    }
}

fn signal(pids: &[u32], signal: Signal) {
    for &pid in pids {
        // One that was frozen may have been ended meanwhile.
        let sent = kill_process(Pid::from_raw(pid as i32).unwrap(), signal);
        assert!(sent.is_ok() || signal == Signal::CONT);
    }
}

/// Processes that thaw when this is dropped, even if the test fails.
struct Frozen(Vec<u32>);

fn freeze(pids: &[u32]) -> Frozen {
    signal(pids, Signal::STOP);
    Frozen(pids.into())
}

impl Drop for Frozen {
    fn drop(&mut self) {
        signal(&self.0, Signal::CONT);
    }
}

fn node(home: &Home, address: &str) -> (Running, String) {
    let mut node = home.start(&["node", "--relay", "--listen", address]);
    let address = String::from_utf8(node.receive_line()).unwrap().trim().to_owned();
    (node, address)
}

#[test]
#[ignore = "a soak"]
fn a_freeze_of_client_join_share_or_server_loses_nothing() {
    over_each_transport(|transport| {
        let mut scene = Scene::new(&["--transport", transport]);
        for pids in
            [scene.client.clone(), vec![scene.join], vec![scene.share.process.id()], vec![scene.server]]
        {
            scene.rides_out(|| freeze(&pids), drop);
        }
        scene.end();
    });
}

#[test]
#[ignore = "a soak"]
fn a_share_frozen_past_the_window_fails_the_call_and_is_found_again() {
    over_each_transport(|transport| {
        let mut scene = Scene::new(&[["--transport", transport], SHORT_WINDOW].concat());
        let call = scene.hang();
        let frozen = freeze(&[scene.share.process.id()]);
        scene.fails(call, "link was lost");
        drop(frozen);
        scene.starts_afresh();
        scene.end();
    });
}

#[test]
#[ignore = "a soak"]
fn a_join_frozen_past_the_window_loses_its_server_and_gets_another() {
    over_each_transport(|transport| {
        let mut scene = Scene::new(&[["--transport", transport], SHORT_WINDOW].concat());
        let call = scene.hang();
        let frozen = freeze(&[scene.join]);
        scene.server_ends();
        drop(frozen);
        scene.fails(call, "may have run");
        scene.starts_afresh();
        scene.end();
    });
}

#[test]
#[ignore = "a soak"]
fn a_killed_client_takes_its_join_and_even_a_frozen_server_with_it() {
    over_each_transport(|transport| {
        let mut scene = Scene::new(&["--transport", transport]);
        scene.hang();
        let _frozen = freeze(&[scene.server]);
        signal(&scene.client, Signal::KILL);
        scene.end();
    });
}

#[test]
#[ignore = "a soak"]
fn a_killed_join_leaves_no_server() {
    over_each_transport(|transport| {
        let mut scene = Scene::new(&[["--transport", transport], SHORT_WINDOW].concat());
        scene.hang();
        signal(&[scene.join], Signal::KILL);
        scene.end();
    });
}

#[test]
#[ignore = "a soak"]
fn a_killed_share_fails_the_call_and_leaves_no_process() {
    over_each_transport(|transport| {
        let mut scene = Scene::new(&[["--transport", transport], SHORT_WINDOW].concat());
        let (call, family) = (scene.hang(), children(scene.share.process.id()));
        scene.share.process.signal(Signal::KILL);
        scene.fails(call, "link was lost");
        family.iter().for_each(|pid| wait_until_gone(&pid.to_string()));
        scene.end();
    });
}

#[test]
#[ignore = "a soak"]
fn a_killed_server_fails_the_call_and_is_replaced() {
    over_each_transport(|transport| {
        let mut scene = Scene::new(&["--transport", transport]);
        let call = scene.hang();
        signal(&[scene.server], Signal::KILL);
        scene.fails(call, "SIGKILL");
        scene.starts_afresh();
        scene.end();
    });
}

#[test]
#[ignore = "a soak"]
fn a_join_whose_input_has_ended_exits_when_its_host_is_lost() {
    let home = Home::new();
    let share = home.share(&SHORT_WINDOW);
    let mut guest = home.join(&share, &[]);
    guest.begin_call("hang", json!({}));
    guest.request("ping", json!({}));
    share.process.signal(Signal::KILL);
    assert!(guest.finish().stdout.contains("Not answered"));
}

#[test]
#[ignore = "a soak"]
fn a_relay_that_freezes_or_restarts_loses_nothing() {
    let home = Home::new();
    let (mut relay, address) = node(&home, "127.0.0.1:0");
    let mut scene = Scene::new(&["--transport", "tcp", "--relay", &address]);
    scene.guest.wait_for_stderr("relay");
    let pid = relay.id();
    scene.rides_out(|| freeze(&[pid]), drop);
    scene.rides_out(|| signal(&[pid], Signal::KILL), |()| relay = node(&home, &address).0);
    scene.end();
}

#[test]
#[ignore = "a soak"]
fn a_relay_that_stays_dead_fails_the_call() {
    let home = Home::new();
    let (relay, address) = node(&home, "127.0.0.1:0");
    let mut scene = Scene::new(&[&["--transport", "tcp", "--relay", &address][..], &SHORT_WINDOW].concat());
    let call = scene.hang();
    relay.signal(Signal::KILL);
    scene.fails(call, "link was lost");
    scene.end();
}

#[test]
#[ignore = "a soak"]
fn a_dht_node_that_freezes_or_dies_troubles_only_new_guests() {
    let home = Home::new();
    let (dht, address) = home.node();
    let mut scene = Scene::new(&["--bootstrap", &address]);
    let ticket = scene.share.ticket().to_owned();
    let newcomer = || home.start(&["join", &ticket, "--bootstrap", &address]);
    let thawed = |(frozen, mut guest): (Frozen, Running)| {
        drop(frozen);
        assert_eq!(guest.text("echo", json!({ "text": "found" })), "found");
        guest.finish();
    };
    scene.rides_out(|| (freeze(&[dht.id()]), newcomer()), thawed);
    scene.rides_out(|| dht.signal(Signal::KILL), drop);
    // Only in the full form, since a failed dial takes 30 s.
    if size(false, true) {
        let refusal = newcomer().refusal("echo", json!({}));
        assert!(refusal.contains("DHT"), "{refusal}");
    }
    scene.end();
}

//! The commands of a lasting share, with 2 servers and 20 invitations, and with ten times as many of both.

use std::fs;

use crate::client::{Client, SMALL};
use crate::path::{Bench, Path, command, first_line, output_of};
use crate::peers::free_port;
use crate::routes::join_arguments;
use crate::{median, timed};

const STEPS: [&str; 7] = [
    "invite",
    "start serve",
    "guests",
    "join",
    "1,000 calls",
    "a saved change, until guests hear",
    "revoke, until the guest is told",
];

pub fn run(bench: &Bench) {
    let [small, large] = [1, 10].map(|scale| measure(bench, scale));
    println!("| Step | 2 servers, 20 invitations, ms | 20 servers, 200 invitations, ms |\n|---|--:|--:|");
    for ((step, small), large) in STEPS.into_iter().zip(small).zip(large) {
        println!("| {step} | {:.1} | {:.1} |", small * 1e3, large * 1e3);
    }
}

fn measure(bench: &Bench, scale: usize) -> [f64; STEPS.len()] {
    let file = bench.file(&format!("share{scale}.toml"));
    let port = free_port();
    let save = |denied: usize| {
        let server = |n| format!("[server.s{n}]\ncommand = [{:?}, '--serve']\n", bench.server);
        let servers: String = (0..2 * scale).map(server).collect();
        let top = format!(
            "name = 'bench{scale}'\nbind = '127.0.0.1'\nport = {port}\nbootstrap = 'none'\ndeny = 'tool_{denied}'\n"
        );
        fs::write(&file, top + &servers).unwrap();
    };
    let host = |command: &str, words: &[&str]| bench.at_home("host", &[&[command, &file], words].concat());
    save(100);
    let invite = |n| timed(|| output_of(&host("invite", &[&format!("guest{n}"), "--json"])));
    let invited: Vec<_> = (0..20 * scale).map(invite).collect();
    let (serve, start) = timed(|| {
        let mut serve = bench.start_on_host(&host("serve", &["--json"]));
        first_line(&mut serve);
        serve
    });
    let _serve = Path::new("serve", None, Vec::new(), vec![serve]);
    let listing = median((0..5).map(|_| timed(|| output_of(&host("guests", &[]))).1));

    let join = |(printed, _): &(String, _)| {
        timed(|| Client::start(command(&bench.at_home("guest", &join_arguments(printed)))))
    };
    let (mut clients, joins): (Vec<_>, Vec<_>) = invited.iter().take(5).map(join).unzip();
    let calls =
        median((0..5).map(|_| timed(|| (0..1000).map(|_| clients[0].call("small", SMALL)).sum::<usize>()).1));
    let reload = |n: usize| {
        timed(|| {
            save(101 + n);
            clients[0].wait_for("tools/list_changed");
        })
    };
    let reloads = median((0..5).map(reload).map(|((), seconds)| seconds));
    let revoke = |(n, mut client): (usize, Client)| {
        let ((), seconds) = timed(|| {
            output_of(&host("revoke", &[&format!("guest{n}")]));
            client.ping_until_refused();
        });
        client.finish();
        seconds
    };
    let revocations = median(clients.into_iter().enumerate().map(revoke));
    let last_invitations = median(invited.iter().rev().take(5).map(|(_, seconds)| *seconds));
    [last_invitations, start, listing, median(joins), calls, reloads, revocations]
}

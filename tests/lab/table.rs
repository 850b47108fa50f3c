//! Every pair of NATs. These print the tables of `docs/how-it-works/measurements.md`, and assert only on what connects.

use std::thread;
use std::time::Duration;

use crate::lab::{Lab, relay};
use crate::network::{Nat, Side};
use crate::staying::survive;

const NATS: [Nat; 6] = [Nat::None, Nat::Open, Nat::Drop, Nat::Double, Nat::Random, Nat::NoUdp];
const RUNS: usize = 5;

fn needs_relay(host: Nat, guest: Nat) -> bool {
    host == Nat::NoUdp || guest == Nat::NoUdp || (host, guest) == (Nat::Random, Nat::Random)
}

fn print_table(title: &str, cell: impl Fn(Nat, Nat) -> String + Sync) {
    let row = |cells: Vec<String>| format!("| {} |\n", cells.join(" | "));
    let mut table = row([vec!["host \\ guest".into()], NATS.map(|nat| format!("{nat:?}")).into()].concat());
    table += &row(vec!["---".into(); NATS.len() + 1]);
    for host in NATS {
        let cell = &cell;
        let cells = thread::scope(|scope| {
            let start = |guest| {
                thread::Builder::new()
                    .name(format!("{host:?}/{guest:?}"))
                    .spawn_scoped(scope, move || cell(host, guest))
            };
            NATS.map(start).map(|running| running.unwrap().join().unwrap())
        });
        table += &row([vec![format!("{host:?}")], cells.into()].concat());
    }
    println!("\n{title}\n\n{table}");
}

/// The median time to a first answer, each from a new share, with the paths taken.
fn connect(lab: &Lab, flags: &[&str]) -> String {
    let mut runs: Vec<_> = (0..RUNS)
        .map(|_| {
            let share = lab.share(flags);
            // Anywhere between two of the host's polls.
            thread::sleep(Duration::from_millis(fastrand::u64(..1000)));
            let guest = lab.join(&share, flags).unwrap();
            (guest.took, guest.path())
        })
        .collect();
    runs.sort();
    let (median, path) = runs[RUNS / 2];
    format!("{:.2} s {path}", median.as_secs_f32())
}

#[test]
#[ignore = "needs root, iproute2 and nftables, and takes minutes"]
fn full_without_a_relay_all_pairs_connect_but_two_random_nats_and_no_udp() {
    print_table("Launch to first answer, without a relay", |host, guest| {
        let lab = Lab::new(host, guest);
        if !needs_relay(host, guest) {
            return connect(&lab, &[]);
        }
        let error = lab.join(&lab.share(&[]), &[]).err().expect("a path where there is none");
        let cause = match (host, guest) {
            (_, Nat::NoUdp) => "no DHT node answered",
            (Nat::NoUdp, _) => "no record",
            _ => "both NATs pick random ports",
        };
        assert!(error.contains(cause), "{error}");
        "no".into()
    });
}

#[test]
#[ignore = "needs root, iproute2 and nftables, and takes minutes"]
fn full_with_a_relay_all_pairs_connect() {
    print_table("Launch to first answer, with a relay", |host, guest| {
        connect(&Lab::new(host, guest), &["--relay", &relay()])
    });
}

#[test]
#[ignore = "needs root, iproute2 and nftables, and takes minutes"]
fn full_every_pair_recovers_from_a_new_address() {
    print_table(
        "A new address for the guest / the host, to the answer of the call in flight",
        |host, guest| {
            let (lab, flags) = (Lab::new(host, guest), ["--relay", &relay()]);
            let flags = if needs_relay(host, guest) { &flags[..] } else { &[] };
            let share = lab.share(flags);
            let mut guest = lab.join(&share, flags).unwrap();
            let times = [Side::Guest, Side::Host]
                .map(|side| survive(&lab, &mut guest, || lab.network.renumber(side)));
            format!("{:.1} / {:.1} s", times[0].as_secs_f32(), times[1].as_secs_f32())
        },
    );
}

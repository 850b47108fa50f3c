//! Which knocks a host answers. Anyone who sees the door's hash can knock, so the answers are rationed.

use std::collections::{HashSet, VecDeque};
use std::net::{Ipv4Addr, SocketAddrV4};
use std::time::{Duration, Instant};

use super::{FIRST_REAL_PORT, Nat};
use crate::ip::{is_private, is_remote};

const PERIOD: Duration = Duration::from_secs(60);
/// Answers in a period: in all, and to one address.
const ANSWERS: (usize, usize) = (60, 12);
/// Of those, the ones that take hundreds of probes.
const COSTLY_ANSWERS: (usize, usize) = (6, 3);

/// What to send to a guest that knocked.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Answer {
    /// A few probes to the port that it named.
    Probe,
    /// Those, and many openings in our NAT for it to search for.
    Open,
    /// A search for one of its openings.
    Search,
}

#[derive(Debug, Default)]
pub(crate) struct PunchRequests {
    /// On the public DHT a private address can only be meant to aim us at our own network.
    public_dht: bool,
    /// Knocks linger in the DHT. These were answered at the current door, and at the one before.
    answered: [HashSet<SocketAddrV4>; 2],
    recent: VecDeque<(Instant, Ipv4Addr, Answer)>,
}

impl PunchRequests {
    pub fn new(public_dht: bool) -> Self {
        Self { public_dht, ..Self::default() }
    }

    /// Decides on a knock. While `busy` with one costly answer, another waits for a later poll.
    pub fn handle(&mut self, knock: SocketAddrV4, nat: Nat, busy: bool, now: Instant) -> Option<Answer> {
        let ip = *knock.ip();
        let plausible = is_remote(ip.into()) && !(self.public_dht && is_private(ip));
        if !plausible || self.answered.iter().any(|answered| answered.contains(&knock)) {
            return None;
        }
        let answer = match (knock.port() < FIRST_REAL_PORT, nat) {
            (true, Nat::Random) => return None,
            (true, _) => Answer::Search,
            (false, Nat::Stable) => Answer::Probe,
            (false, _) => Answer::Open,
        };
        while self.recent.pop_front_if(|(at, ..)| *at + PERIOD <= now).is_some() {}
        let within = |(all, each), counts: fn(Answer) -> bool| {
            let spent = self.recent.iter().filter(|(.., answer)| counts(*answer));
            spent.clone().count() < all && spent.filter(|(_, to, _)| *to == ip).count() < each
        };
        let affordable =
            answer == Answer::Probe || (!busy && within(COSTLY_ANSWERS, |spent| spent != Answer::Probe));
        (affordable && within(ANSWERS, |_| true)).then(|| {
            self.answered[0].insert(knock);
            self.recent.push_back((now, ip, answer));
            answer
        })
    }

    /// Knocks answered at the current door.
    pub fn crowd(&self) -> usize {
        self.answered[0].len()
    }

    pub fn handle_new_door(&mut self) {
        self.answered[1] = std::mem::take(&mut self.answered[0]);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn from(machine: u8, port: u16) -> SocketAddrV4 {
        SocketAddrV4::new([203, 0, 113, machine].into(), port)
    }

    #[test]
    fn a_knock_is_answered_once_in_the_way_that_the_two_nats_need() {
        let (mut knocks, now) = (PunchRequests::new(true), Instant::now());
        assert_eq!(knocks.handle(from(1, 4000), Nat::Stable, false, now), Some(Answer::Probe));
        knocks.handle_new_door();
        assert_eq!(knocks.handle(from(1, 4000), Nat::Stable, false, now + PERIOD), None);
        assert_eq!(knocks.handle(from(1, 4001), Nat::Random, false, now), Some(Answer::Open));
        assert_eq!(knocks.handle(from(1, 7), Nat::Random, false, now), None);
        assert_eq!(knocks.handle(from(1, 7), Nat::Stable, true, now), None);
        assert_eq!(knocks.handle(from(1, 7), Nat::Stable, false, now), Some(Answer::Search));
    }

    #[test]
    fn a_flood_of_knocks_buys_only_a_ration_of_answers() {
        let answered = |machines: u8, ports: std::ops::Range<u16>| {
            let (mut knocks, now) = (PunchRequests::new(true), Instant::now());
            let flood = ports.flat_map(|port| (0..machines).map(move |machine| from(machine, port)));
            let count = flood.filter_map(|knock| knocks.handle(knock, Nat::Stable, false, now)).count();
            assert!(knocks.handle(from(0, 999), Nat::Stable, false, now + PERIOD).is_some());
            count
        };
        assert_eq!((answered(200, 2000..2100), answered(1, 2000..2100)), ANSWERS);
        assert_eq!((answered(200, 1..100), answered(1, 1..100)), COSTLY_ANSWERS);
    }

    #[test]
    fn the_public_dht_cannot_aim_probes_at_our_own_network() {
        let answers = |public, ip: &str| {
            let knock = SocketAddrV4::new(ip.parse().unwrap(), 4000);
            PunchRequests::new(public).handle(knock, Nat::Stable, false, Instant::now()).is_some()
        };
        for ip in ["10.0.0.1", "192.168.1.1", "100.64.0.1"] {
            assert!(!answers(true, ip) && answers(false, ip), "{ip}");
        }
        for ip in ["127.0.0.1", "169.254.0.1", "0.0.0.0", "224.0.0.1", "255.255.255.255"] {
            assert!(!answers(true, ip) && !answers(false, ip), "{ip}");
        }
    }
}

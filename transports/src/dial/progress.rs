//! How far dialling got, in words that say what to try next.

use std::collections::BTreeSet;
use std::fmt;
use std::net::{Ipv4Addr, SocketAddr};

use super::route::{Failure, Route};
use crate::CloseReason;
use crate::discovery::record::{Record, Refusal};
use crate::link::VERSION;

/// What was learned while failing to reach a host.
#[derive(Debug, Clone, Default)]
pub struct Progress {
    pub(crate) lookup: Lookup,
    pub(crate) punch: Punch,
    /// What the record says against trying.
    pub(super) obstacle: Option<CloseReason>,
    pub(super) dialled: BTreeSet<SocketAddr>,
    /// Something answered at these, without the ticket's key.
    pub(super) wrong_hosts: BTreeSet<SocketAddr>,
    pub(super) relay_failure: Option<String>,
    /// The host proved itself.
    pub(super) reached: bool,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Lookup {
    #[default]
    Unused,
    NoAnswer,
    NoRecord,
    Found,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Punch {
    #[default]
    Unused,
    NotStored,
    Requested,
    TwoRandomNats,
}

impl Progress {
    pub(super) fn new(has_dht: bool) -> Self {
        Self { lookup: if has_dht { Lookup::NoAnswer } else { Lookup::Unused }, ..Self::default() }
    }

    pub(super) fn handle_record(&mut self, record: &Record) {
        self.lookup = Lookup::Found;
        let host = record.link_version.unwrap_or(1);
        self.obstacle = match record.ended {
            _ if record.refusal.is_some() => record.refusal.map(Refusal::reason),
            Some(ended) => Some(CloseReason::Stopped { may_return: ended.may_return }),
            None => (host != VERSION).then_some(CloseReason::Version { host, guest: VERSION }),
        };
    }

    pub(super) fn handle_attempt(&mut self, route: &Route) {
        self.dialled.extend(address_of(route));
    }

    pub(super) fn handle_failure(&mut self, route: &Route, failure: Failure) {
        match (route, failure) {
            (_, Failure::NoWelcome) => self.reached = true,
            (Route::Relay(name, _), failure) => {
                let cause =
                    if let Failure::Other(cause) = &failure { cause } else { "another host answered" };
                self.relay_failure = Some(format!("the relay {name} did not help: {cause}"));
            }
            (_, Failure::WrongHost) => self.wrong_hosts.extend(address_of(route)),
            (_, Failure::Other(_)) => {}
        }
    }

    pub(super) fn only_wrong_hosts(&self) -> bool {
        !self.dialled.is_empty() && self.dialled == self.wrong_hosts
    }
}

fn address_of(route: &Route) -> Option<SocketAddr> {
    match route {
        Route::Direct(address) => Some(*address),
        Route::Memory => Some((Ipv4Addr::UNSPECIFIED, 0).into()),
        Route::Punched(..) | Route::Relay(..) => None,
    }
}

impl fmt::Display for Progress {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.reached {
            return out
                .write_str("the host was reached but did not answer: it may be overloaded, so try again");
        }
        if let Some(obstacle) = &self.obstacle {
            return obstacle.fmt(out);
        }
        let list = |addresses: &BTreeSet<SocketAddr>| {
            Vec::from_iter(addresses.iter().map(SocketAddr::to_string)).join(", ")
        };
        let silent = &self.dialled - &self.wrong_hosts;
        let findings = [
            match self.lookup {
                Lookup::Unused => None,
                Lookup::NoAnswer => Some("no DHT node answered".into()),
                Lookup::NoRecord => Some("the DHT has no record for this ticket".into()),
                Lookup::Found => Some("its record was found".into()),
            },
            (!silent.is_empty()).then(|| format!("nothing answered at {}", list(&silent))),
            (!self.wrong_hosts.is_empty())
                .then(|| format!("the share at {} has another ticket", list(&self.wrong_hosts))),
            match self.punch {
                Punch::Unused => None,
                Punch::NotStored => Some("no DHT node took our punch request".into()),
                Punch::Requested => Some("a punch request brought no connection".into()),
                Punch::TwoRandomNats => {
                    Some("both NATs pick random ports, which defeats hole punching".into())
                }
            },
            self.relay_failure.clone(),
        ];
        let findings: Vec<String> = findings.into_iter().flatten().collect();
        let advice = match self.lookup {
            _ if self.only_wrong_hosts() => {
                "A share gets a new ticket each time it starts: ask for the current one"
            }
            Lookup::Unused => {
                "Check that the share is running, and that the address and --transport are as it printed them"
            }
            Lookup::NoAnswer => {
                "Check the network and --bootstrap; where UDP is blocked, pass the host's --relay"
            }
            Lookup::NoRecord => {
                "Check that the share is still running, and that both ends use the same --bootstrap"
            }
            Lookup::Found if self.punch == Punch::TwoRandomNats => "Ask the host to share with a --relay",
            Lookup::Found => {
                "The share may have ended; if not, ask the host to run `mcpwire doctor` or to use a --relay"
            }
        };
        match findings.is_empty() {
            true => write!(out, "cannot reach the host. {advice}"),
            false => write!(out, "cannot reach the host: {}. {advice}", findings.join("; ")),
        }
    }
}

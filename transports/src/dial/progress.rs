//! How far dialling got, in words that say what to try next.

use std::collections::BTreeSet;
use std::fmt;
use std::net::SocketAddr;

use crate::DialConfig;

/// What was learned while failing to reach a host.
#[derive(Debug, Clone, Default)]
pub struct Progress {
    pub(super) lookup: Lookup,
    has_relay: bool,
    pub(super) dialled: BTreeSet<SocketAddr>,
    /// Something answered at these, without the ticket's key.
    pub(super) wrong_hosts: BTreeSet<SocketAddr>,
    pub(super) two_random_nats: bool,
    pub(super) relay_failure: Option<String>,
    /// The host proved itself.
    pub(super) reached: bool,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Lookup {
    Unused,
    #[default]
    NoAnswer,
    NoRecord,
    Found,
}

impl Progress {
    pub(super) fn new(config: &DialConfig) -> Self {
        let lookup =
            if config.bootstrap.serves(&config.transport) { Lookup::NoAnswer } else { Lookup::Unused };
        Self { lookup, has_relay: config.relay.is_some(), ..Self::default() }
    }

    /// Whether every path that there will ever be leads to somebody else.
    pub(super) fn is_hopeless(&self) -> bool {
        self.lookup == Lookup::Unused && !self.has_relay && self.only_wrong_hosts()
    }

    fn only_wrong_hosts(&self) -> bool {
        !self.dialled.is_empty() && self.dialled == self.wrong_hosts
    }
}

impl fmt::Display for Progress {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.reached {
            return out
                .write_str("the host was reached but did not answer: it may be overloaded, so try again");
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
            self.two_random_nats.then(|| "both NATs pick random ports, which defeats hole punching".into()),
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
            Lookup::Found if self.two_random_nats => "Ask the host to share with a --relay",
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

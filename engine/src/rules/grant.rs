//! Who may connect, to which servers, and for how long.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Rate, Rules};

/// Whoever a connection acts for. Its connections share one quota, their tasks and "always allow".
///
/// The default stands for the local user, or for everyone who holds an open ticket.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Principal(pub Arc<str>);

/// What one principal may do.
#[derive(Clone, Debug, Default)]
pub struct Grant {
    /// What the record calls it, such as the name on an invitation. It holds for connections made from now on.
    pub name: Option<Arc<str>>,
    /// The servers that it may reach, by name, each with its rules.
    pub servers: BTreeMap<Arc<str>, Arc<Rules>>,
    /// Its limits, over all of its connections.
    pub quota: Quota,
    /// What it used in earlier runs. When set, the engine has each further call [saved](crate::Save::Usage) before it
    /// is forwarded. It is read only from a principal's first grant.
    pub usage: Option<Usage>,
    /// The devices that it may come from.
    pub devices: Devices,
}

impl Grant {
    /// One server under `rules`, with no limits.
    pub fn new(server: &str, rules: Rules) -> Self {
        Self { servers: [(server.into(), rules.into())].into(), ..Self::default() }
    }
}

/// The public key that a client has proved to hold.
pub type Device = [u8; 32];

/// The devices that may act for one principal. The default admits any, and a client that names none.
#[derive(Clone, Debug, Default)]
pub struct Devices {
    /// How many may be bound. Each that is admitted is bound, until there are this many.
    pub most: Option<usize>,
    /// Those that were bound in earlier runs.
    pub bound: BTreeSet<Device>,
}

impl Devices {
    pub(crate) fn admits(&self, device: Option<&Device>) -> bool {
        let has_place = |most, device| self.bound.contains(device) || self.bound.len() < most;
        self.most.is_none_or(|most| device.is_some_and(|device| has_place(most, device)))
    }

    /// Binds a device that was admitted, and gives it back if that is news.
    pub(crate) fn bind(&mut self, device: Option<Device>) -> Option<Device> {
        device.filter(|&device| self.most.is_some() && self.bound.insert(device))
    }
}

/// Limits on one principal.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Quota {
    /// How long it has, from when the grant is made.
    pub ttl: Option<Duration>,
    /// How many tool calls it may make, those in its [`Usage`] included.
    pub max_calls: Option<u64>,
    /// How fast it may call tools.
    pub rate: Option<Rate>,
}

/// What a principal has used of its [`Quota`]. It stays small whatever the rate.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
pub struct Usage {
    /// Tool calls forwarded.
    pub calls: u64,
    /// The calls that still count against the rate, in a few groups, oldest first: when the last of a group was made,
    /// in milliseconds since the Unix epoch, and how many it has.
    pub recent: Vec<(u64, u32)>,
}

//! Making and ending invitations, for the commands and the console alike.

use std::time::Duration;

use anyhow::{anyhow, bail};
use jiff::Timestamp;

use super::{Guest, Invitation, Registry, Standing};
use crate::UsageError;
use crate::config::ShareFile;
use crate::text::visible;
use crate::values::{near, nearest};

/// How many invitations can be valid at once. A relay keeps this many slots for one host.
pub const MAX_INVITATIONS: usize = 256;
const DEFAULT_PERIOD: Duration = Duration::from_secs(30 * 86_400);
const MAX_NAME: usize = 64;
const NOT_APPLIED: &str =
    "the change is stored, but the running `mcpwire serve` has not applied it; restart that";

/// What an invitation allows.
pub struct Terms {
    pub role: Option<String>,
    /// `None` for ever.
    pub expires: Option<Timestamp>,
    /// `None` for any number.
    pub max_devices: Option<usize>,
}

impl Default for Terms {
    fn default() -> Self {
        Self { role: None, expires: Some(Timestamp::now() + DEFAULT_PERIOD), max_devices: Some(1) }
    }
}

/// Stores an invitation, and gives what to send to its guest.
pub fn invite(share: &ShareFile, name: &str, terms: Terms) -> anyhow::Result<(Guest, Invitation)> {
    let name = name.trim();
    if name.is_empty() || name.chars().count() > MAX_NAME || visible(name) != name {
        bail!(UsageError(format!("a guest's name has 1 to {MAX_NAME} visible characters, as in ann")));
    }
    let role = terms.role.map(|role| role.trim().to_ascii_lowercase());
    if let Some(role) = role.as_deref().filter(|role| share.offer.role(role).is_none()) {
        let cure = nearest(role, share.offer.roles.keys().map(String::as_str))
            .map_or(format!("add a [role.{role}] table"), |meant| format!("did you mean `{meant}`?"));
        bail!(UsageError(format!("{} has no role `{role}`; {cure}", share.path.display())));
    }
    let servers = share.offer.servers_of(role.as_deref());
    if servers.is_empty() {
        bail!(UsageError("that role has no servers; name some in its `servers`".into()));
    }
    let (mut id, now) = ([0; 16], Timestamp::now());
    getrandom::fill(&mut id).map_err(|error| anyhow!("cannot generate an invitation's id: {error}"))?;
    let guest = Guest {
        name: name.into(),
        id: hex::encode(id),
        role,
        invited: Some(now),
        expires: terms.expires,
        has_expired: false,
        revoked: None,
        max_devices: terms.max_devices,
        devices: Vec::new(),
    };

    if let Some(mistake) = Registry::of_file(&share.path, Ok(share.name.clone()))?.mistake_in(&share.path)? {
        bail!(UsageError(format!("the share runs under its old rules, so nobody was invited: {mistake}")));
    }
    let registry = Registry::open(share)?;
    let ticket = guest.identity(&registry.identity()?).ticket();
    let generation = registry.change(|roster| {
        // Storing a new guest's visits beside damaged ones would change a file that must be left as it is.
        registry.visits(roster)?;
        let valid = || roster.guests.iter().filter(|other| other.standing(now) == Standing::Valid);
        if valid().any(|other| other.is_named(name)) {
            bail!(UsageError(format!(
                "{name} has a valid invitation; revoke it first, or choose another name"
            )));
        }
        if valid().count() >= MAX_INVITATIONS {
            bail!(UsageError(format!(
                "a share has at most {MAX_INVITATIONS} valid invitations; revoke some"
            )));
        }
        roster.guests.push(guest.clone());
        Ok(roster.generation)
    })?;
    // The guest may dial at once. If `serve` is slow, the ticket is still the only copy, and must be shown.
    registry.wait_until_applied(generation);
    let host = &share.offer.common.host;
    let settings = match registry.status() {
        Some(status) if registry.is_served() => status.guest_arguments,
        status => host.guest_arguments_ahead(status.map(|status| status.guest_arguments))?,
    };
    Ok((guest, Invitation::for_guest(&share.name, ticket, servers, settings)))
}

/// Ends every valid invitation of this name, and gives the name as it was invited.
pub fn revoke(registry: &Registry, name: &str) -> anyhow::Result<String> {
    let roster = registry.read()?;
    let Some(guest) = roster.guests.iter().rfind(|guest| guest.is_named(name)) else {
        let cure = near(name, roster.guests.iter().map(|guest| guest.name.as_str()))
            .map_or("`mcpwire guests FILE` lists them".into(), |meant| format!("did you mean {meant}?"));
        bail!(UsageError(format!("there is no guest {name}; {cure}")));
    };
    let generation = registry.change(|roster| {
        for guest in roster.guests.iter_mut().filter(|guest| guest.is_named(name)) {
            guest.revoked.get_or_insert_with(Timestamp::now);
        }
        anyhow::Ok(roster.generation)
    })?;
    if !registry.wait_until_applied(generation) {
        bail!(NOT_APPLIED);
    }
    Ok(guest.name.clone())
}

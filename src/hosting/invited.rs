//! The admission of `serve`: those in the registry, each under a role and a quota of their own.

use std::collections::BTreeMap;
use std::fs;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use jiff::Timestamp;
use mcpwire_engine::record::Severity;
use mcpwire_engine::rules::{Grant, Principal, Quota};
use mcpwire_engine::{Arrival, Event, Save};
use mcpwire_runtime_smol::endpoints::{Guests, ListenerEvent};
use mcpwire_transports::{CloseReason, Host, Identity, Invitation};

use super::{Admission, RuleTable};
use crate::audit::Secrets;
use crate::config::Offer;
use crate::config::network::HostFlags;
use crate::config::sector_file::SectorFile;
use crate::invitations::{Guest, MAX_INVITATIONS, Registry, RegistryError, Roster, Standing, Status, Visits};

/// For this long after an invitation has ended, its holder is told why. After that the ticket is a stranger's.
const EXPLAINED_FOR: Duration = Duration::from_secs(30 * 86_400);

pub struct Invited<'a> {
    host: &'a Host,
    /// The network settings that the host was started with.
    network: HostFlags,
    registry: Registry,
    identity: Identity,
    roster: Roster,
    /// The roster's time and length when it was last read, and when that was.
    read: Option<((SystemTime, u64), SystemTime)>,
    /// In the roster's order.
    accounts: Vec<Account>,
    indexes: BTreeMap<Principal, usize>,
    visits_file: SectorFile,
    news: Vec<String>,
    /// As last written to the status.
    mistake: Option<String>,
}

struct Account {
    identity: Identity,
    principal: Principal,
    standing: Standing,
    visits: Visits,
    /// Whether the host has been told that its role is not in the file.
    is_role_missed: bool,
}

impl<'a> Invited<'a> {
    pub fn new(host: &'a Host, network: HostFlags, registry: Registry) -> Result<Self, RegistryError> {
        // Opening the file of visits would make a missing one, which must be found out first.
        registry.visits(&registry.read()?)?;
        let (identity, visits_file) = (registry.identity()?, registry.open_visits()?);
        let (roster, read, accounts, indexes, news, mistake) = Default::default();
        Ok(Self {
            host,
            network,
            registry,
            identity,
            roster,
            read,
            accounts,
            indexes,
            visits_file,
            news,
            mistake,
        })
    }

    /// The roster, if it may have changed. A long one is not read five times a second.
    fn read_if_changed(&mut self) -> Result<Option<Roster>, RegistryError> {
        let (path, now) = (self.registry.roster_path(), SystemTime::now());
        let stamp = fs::metadata(&path).and_then(|file| Ok((file.modified()?, file.len())));
        let stamp = stamp.map_err(|_| RegistryError::Damaged(path.clone()))?;
        // Some file systems keep times to two seconds, so a read soon after a change can miss the next one.
        let is_certain = |at: SystemTime| at > stamp.0 + Duration::from_secs(3);
        if self.read.is_some_and(|(known, at)| known == stamp && is_certain(at)) {
            return Ok(None);
        }
        let is_first = self.read.replace((stamp, now)).is_none();
        let roster =
            self.registry.parse(&fs::read(&path).map_err(|error| RegistryError::Io(path, error))?)?;
        Ok((is_first || roster != self.roster).then_some(roster))
    }

    fn adopt(&mut self, roster: Roster, secrets: &Secrets) -> Result<(), RegistryError> {
        // Invitations are only ever added, so any other list is not this share's.
        let ids = |roster: &Roster| roster.guests.iter().map(|guest| guest.id.clone()).collect::<Vec<_>>();
        if !ids(&roster).starts_with(&ids(&self.roster)) {
            return Err(RegistryError::Damaged(self.registry.roster_path()));
        }
        let is_running = self.roster.generation > 0;
        let added = roster.guests.iter().zip(self.registry.visits(&roster)?).skip(self.accounts.len());
        for (guest, visits) in added {
            let (identity, index) = (guest.identity(&self.identity), self.accounts.len());
            let (principal, standing) =
                (Guests::principal(&identity.ticket()), guest.standing(Timestamp::now()));
            secrets.conceal(&principal.0);
            self.news.extend(is_running.then(|| format!("{} was invited.", guest.name)));
            self.indexes.insert(principal.clone(), index);
            let is_left_over = visits.connections > 0;
            self.accounts.push(Account { identity, principal, standing, visits, is_role_missed: false });
            // A run that was killed leaves its guests counted as connected.
            if is_left_over {
                self.update(index, |visits| visits.connections = 0)?;
            }
        }
        self.roster = roster;
        Ok(())
    }

    /// The valid invitations, and as many of the lately ended ones as there is room for.
    fn invitations(&self) -> Vec<Invitation> {
        let since = Timestamp::now() - EXPLAINED_FOR;
        let is_recent =
            |guest: &Guest| guest.revoked.into_iter().chain(guest.expires).min().is_none_or(|at| at > since);
        let known = self.roster.guests.iter().zip(&self.accounts).rev().filter(|(guest, _)| is_recent(guest));
        let mut invitations: Vec<_> = known
            .map(|(_, account)| Invitation {
                identity: account.identity.clone(),
                ended: match account.standing {
                    Standing::Valid => None,
                    Standing::Expired => Some(CloseReason::InvitationExpired),
                    Standing::Revoked => Some(CloseReason::Revoked),
                },
            })
            .collect();
        invitations.sort_by_key(|invitation| invitation.ended.is_some());
        invitations.truncate(MAX_INVITATIONS);
        invitations
    }

    fn store_expiries(&self) {
        let is_unstored =
            |guest: &Guest| !guest.has_expired && guest.standing(Timestamp::now()) == Standing::Expired;
        if self.roster.guests.iter().any(is_unstored) {
            // The expiry holds without this while the clock is right, so a full disk need not end the share.
            let _ = self.registry.change(|_| Ok::<_, RegistryError>(()));
        }
    }

    fn update(&mut self, index: usize, change: impl FnOnce(&mut Visits)) -> Result<(), RegistryError> {
        let visits = &mut self.accounts[index].visits;
        change(visits);
        let written = self.visits_file.write(index, visits);
        written
            .map_err(|error| RegistryError::Io(self.registry.roster_path().with_file_name("visits"), error))
    }
}

impl Admission for Invited<'_> {
    fn can_change(&self) -> bool {
        true
    }

    fn refresh(&mut self, secrets: &Secrets, mistake: Option<&str>) -> anyhow::Result<bool> {
        let roster = self.read_if_changed()?;
        let mut has_changed = roster.is_some();
        roster.map(|roster| self.adopt(roster, secrets)).transpose()?;
        let now = Timestamp::now();
        for (guest, account) in self.roster.guests.iter().zip(&mut self.accounts) {
            // Setting the clock back revives nothing.
            if account.standing == Standing::Valid && guest.standing(now) != Standing::Valid {
                (account.standing, has_changed) = (guest.standing(now), true);
                let how = if account.standing == Standing::Revoked { "was revoked" } else { "has expired" };
                self.news.push(format!("The invitation of {} {how}.", guest.name));
            }
        }
        if has_changed {
            self.host.set_invitations(self.invitations());
            self.store_expiries();
        }
        if has_changed || self.mistake.as_deref() != mistake {
            self.mistake = mistake.map(Into::into);
            // No rule depends on it, and a command that waits for it says so itself.
            let _ = self.registry.set_status(&Status {
                generation: self.roster.generation,
                port: self.host.port(),
                mistake: self.mistake.clone(),
                guest_arguments: self.network.guest_arguments(self.host),
            });
        }
        Ok(has_changed)
    }

    fn grants(&mut self, offer: &Offer, rules: &RuleTable) -> anyhow::Result<Vec<ListenerEvent>> {
        let mut events: Vec<_> =
            self.news.drain(..).map(|text| ListenerEvent::Notice(Severity::Info, text)).collect();
        let now = Timestamp::now();
        for (guest, account) in self.roster.guests.iter().zip(&mut self.accounts) {
            let (principal, role) = (account.principal.clone(), guest.role.as_deref());
            let missing =
                role.filter(|role| account.standing == Standing::Valid && offer.role(role).is_none());
            if let (false, Some(role)) =
                (std::mem::replace(&mut account.is_role_missed, missing.is_some()), missing)
            {
                let text =
                    format!("{} cannot use any server, since the file has no role `{role}`.", guest.name);
                events.push(ListenerEvent::Notice(Severity::Warning, text));
            }
            let servers = offer
                .servers_of(role)
                .into_iter()
                .map(|name| (name.clone(), rules[&name][&guest.role].clone()));
            let ttl = match account.standing {
                Standing::Expired => Some(Duration::ZERO),
                _ => guest.expires.map(|at| at.duration_since(now).try_into().unwrap_or_default()),
            };
            let grant = Grant {
                name: Some(guest.name.as_str().into()),
                servers: servers.collect(),
                quota: Quota { ttl, ..offer.quota_of(role) },
                usage: Some(account.visits.usage.clone()),
                devices: guest.bindings().ok_or(RegistryError::Damaged(self.registry.roster_path()))?,
            };
            events.push(ListenerEvent::Changed(match account.standing {
                Standing::Revoked => Event::Revoke(principal),
                _ => Event::Grant(principal, grant),
            }));
        }
        Ok(events)
    }

    fn server_for(&self, arrival: &Arrival, offer: &Offer) -> Option<Arc<str>> {
        let mut servers =
            offer.servers_of(self.roster.guests[*self.indexes.get(&arrival.principal)?].role.as_deref());
        servers.retain(|name| arrival.server.as_ref().is_none_or(|wanted| wanted == name));
        servers.pop().filter(|_| servers.is_empty())
    }

    fn is_locked(&self) -> bool {
        self.registry.read().map_or(true, |roster| roster.locked)
    }

    fn save(&mut self, save: Save) -> anyhow::Result<()> {
        let index = |principal| self.indexes[principal];
        match save {
            Save::Usage(ref principal, usage) => {
                self.update(index(principal), |visits| visits.usage = usage)?
            }
            Save::Presence(ref principal, connections) => self.update(index(principal), |visits| {
                (visits.connections, visits.last_visit) = (connections, Some(Timestamp::now()));
            })?,
            Save::Device(ref principal, device) => {
                let id = &self.roster.guests[index(principal)].id;
                self.registry.change(|roster| {
                    let guest = roster.guests.iter_mut().find(|guest| guest.id == *id);
                    let guest = guest.ok_or(RegistryError::Damaged(self.registry.roster_path()))?;
                    guest.devices.push(hex::encode(device));
                    Ok::<_, RegistryError>(())
                })?;
            }
            Save::Lock(locked) => self.registry.change(|roster| {
                roster.locked = locked;
                Ok::<_, RegistryError>(())
            })?,
            Save::Pins { .. } | Save::PinClient { .. } => {}
        }
        Ok(())
    }
}

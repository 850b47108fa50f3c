//! All connections together: admission, principals, the memory budget and the end.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use crate::action::{Action, Label, Outgoing, Save};
use crate::connection::{Connection, Shared};
use crate::event::{Answer, Arrival, Event};
use crate::firewall::{Access, Context, Firewall, Operator, PinState, QuotaState};
use crate::memory::{Meter, Turns};
use crate::output::{Address, Outbox};
use crate::ration::Rations;
use crate::reason::{CloseReason, ExitReason};
use crate::record::{ConnectionId, Record, RecordKind, Severity};
use crate::refusal::Refusal;
use crate::rules::{Devices, Grant, Principal, Rules};
use crate::settings::{Lifetime, Settings};
use crate::time::Now;
use crate::wire::Side;
use crate::wire::message::compose;

/// The steady clock may stop while the machine sleeps, so a time limit is checked against the wall clock this often.
const EXPIRY_CHECK: Duration = Duration::from_secs(1);
/// A server outlives its client by seconds. This many may do so at once, or as many as there may be connections.
const MAX_DEPARTING: usize = 16;
const RESTARTED: &str = "the host restarted the server with new settings";

/// Decides what passes between MCP clients and their servers.
///
/// After each [`handle_event`](Self::handle_event) or [`admit`](Self::admit), call
/// [`poll_action`](Self::poll_action) until it gives `None`, and carry the actions out in order. Then wait for input,
/// or for [`poll_timeout`](Self::poll_timeout). The [crate guide](crate) has a whole example.
pub struct Engine {
    settings: Settings,
    outbox: Outbox,
    connections: BTreeMap<ConnectionId, Connection>,
    accounts: BTreeMap<Principal, Account>,
    /// One for each set of pins that some rules have.
    pins: Vec<PinState>,
    operator: Operator,
    meter: Meter,
    turns: Turns,
    started: Now,
    /// How many connections have been admitted.
    admitted: u64,
    /// When some principal's time may be up, or its wait for a paid call.
    quota_check: Option<Duration>,
    is_locked: bool,
    phase: Phase,
}

/// What is kept for one principal.
struct Account {
    name: Option<Arc<str>>,
    is_revoked: bool,
    /// Empty once it is revoked.
    servers: BTreeMap<Arc<str>, Arc<Rules>>,
    quota: QuotaState,
    devices: Devices,
    /// How many of its connections have a client.
    clients: usize,
    access: BTreeMap<Arc<str>, Access>,
}

enum Phase {
    Running,
    AwaitingServers(ExitReason),
    Exited(ExitReason),
}

impl Engine {
    /// An engine that admits nobody until it is given an [`Event::Grant`]. `seed` must be random: it names our own
    /// requests.
    pub fn new(settings: Settings, seed: u128, now: Now) -> Self {
        Self {
            outbox: Outbox::new(seed, now, Rations::new(&settings)),
            connections: BTreeMap::new(),
            accounts: BTreeMap::new(),
            pins: Vec::new(),
            operator: Operator::new(settings.approver),
            meter: Meter::default(),
            turns: Turns::default(),
            started: now,
            admitted: 0,
            quota_check: None,
            is_locked: false,
            phase: Phase::Running,
            settings,
        }
    }

    /// Decides about a new client. If it is admitted, an [`Action::Open`] for its server follows.
    pub fn admit(&mut self, now: Now, arrival: Arrival) -> Result<ConnectionId, CloseReason> {
        self.outbox.now = now;
        self.enforce_quotas();
        let admitted = self.find_server(&arrival).and_then(|found| self.make_room().map(|()| found));
        let Arrival { principal, device, server, fingerprint, path } = arrival;
        let is_answered =
            server.as_deref() == Some("") && matches!(admitted, Err(CloseReason::UnknownServer { .. }));
        let guest = self.accounts.get(&principal).and_then(|account| account.name.clone());
        let (server, rules) = match admitted {
            Ok(found) => found,
            Err(reason) => {
                if matches!(self.phase, Phase::Running) && !is_answered {
                    let kind = RecordKind::Refused { fingerprint, path, reason: reason.clone() };
                    self.outbox.record(None, Record { guest, ..Record::new(now.wall, kind) });
                }
                self.exit_if_done();
                return Err(reason);
            }
        };
        let bound = self.accounts.get_mut(&principal).and_then(|account| account.devices.bind(device));
        self.outbox.actions.extend(bound.map(|device| Action::Save(Save::Device(principal.clone(), device))));
        self.admitted += 1;
        let id = ConnectionId(self.admitted);
        self.outbox.actions.push_back(Action::Open { connection: id, server: server.clone() });
        let meter = self.settings.max_memory.map(|_| self.meter.split());
        let address = Address {
            connection: id,
            principal: principal.clone(),
            guest,
            server,
            is_client_open: true,
            meter,
        };
        self.count_client(&principal, 1);
        self.connections.insert(id, Connection::new(rules, address, &self.settings));
        self.with_connection(id, |connection, shared| {
            connection.record(shared, RecordKind::Opened { fingerprint, path })
        });
        self.enforce_quotas();
        Ok(id)
    }

    /// Takes one event. An event about a connection that is gone is ignored.
    pub fn handle_event(&mut self, now: Now, event: Event) {
        self.outbox.now = now;
        if let Event::Connection(id, event) = event {
            // This is the data path, so only the one principal's quota is looked at.
            let Some(principal) =
                self.connections.get(&id).map(|connection| connection.address.principal.clone())
            else {
                return;
            };
            self.enforce_quota(&principal);
            self.with_connection(id, |connection, shared| connection.handle_event(shared, event));
            self.enforce_quota(&principal);
        } else {
            self.enforce_quotas();
            self.handle_control(event);
            self.enforce_quotas();
        }
        self.exit_if_done();
    }

    /// The next thing to do.
    pub fn poll_action(&mut self) -> Option<Action> {
        self.outbox.actions.pop_front()
    }

    /// When, on the steady clock, to hand in [`Event::Timeout`]. It does no harm to do so early.
    pub fn poll_timeout(&self) -> Option<Duration> {
        let own = [
            self.quota_check,
            self.outbox.rations.poll_timeout(),
            self.turns.poll_timeout(self.outbox.now.steady),
        ];
        self.connections.values().map(Connection::poll_timeout).chain(own).flatten().min()
    }

    /// Whether this connection's client waits for an answer, so that silence on its link is urgent.
    pub fn is_waiting(&self, connection: ConnectionId) -> bool {
        self.connections.get(&connection).is_some_and(Connection::is_waiting)
    }

    /// Whether more may be read from either side of a connection, within [`Settings::max_memory`]. Ask before each
    /// read. After a no, ask again after the next [`Event::Timeout`].
    ///
    /// A message counts until the last clone of its bytes is dropped.
    pub fn may_read(&mut self, now: Now, id: ConnectionId) -> bool {
        let Some((shares, connection)) = self.settings.shares().zip(self.connections.get(&id)) else {
            return true;
        };
        self.outbox.now = now;
        let footprint = connection.footprint();
        let unfinished =
            || self.connections.values().map(|other| other.footprint().unfinished).sum::<usize>();
        let is_small = footprint.total() < shares.guaranteed;
        if is_small || self.meter.total() + unfinished() < shares.pool {
            // It keeps its place in the queue, since the pool may be full again at once.
            self.turns.release(id, is_small);
            return true;
        }
        self.turns.request(now.steady, id, footprint)
    }

    fn handle_control(&mut self, event: Event) {
        match event {
            Event::Connection(..) => {}
            Event::Grant(principal, grant) => self.grant(principal, grant),
            Event::Revoke(principal) => {
                if let Some(account) = self.accounts.get_mut(&principal) {
                    (account.is_revoked, account.servers) = (true, BTreeMap::new());
                }
                self.with_connections_of(Some(&principal), |connection, shared| {
                    connection.close(shared, CloseReason::Revoked)
                });
            }
            Event::Restart(server) => {
                self.with_connections_of(None, |connection, shared| {
                    if connection.address.server == server {
                        connection.close(shared, CloseReason::ServerEnded(RESTARTED.into()));
                    }
                });
                self.accounts.values_mut().for_each(|account| drop(account.access.remove(&server)));
            }
            Event::Answered(id, answer) => {
                self.with_firewalls(|firewall, cx| firewall.answer_prompt(cx, id, answer.clone()));
                if answer == Answer::Always {
                    self.with_firewalls(Firewall::reconsider_prompts);
                }
            }
            Event::OperatorLeft => {
                self.operator.is_present = false;
                self.with_firewalls(Firewall::reconsider_prompts);
            }
            Event::Lock(is_locked) => {
                if std::mem::replace(&mut self.is_locked, is_locked) != is_locked {
                    self.outbox.actions.push_back(Action::Save(Save::Lock(is_locked)));
                }
            }
            Event::SaveFailed(cause) => self.save_failed(cause),
            Event::Stop(reason) => self.stop(reason),
            Event::RecordFull(is_full) => self.outbox.is_record_full = is_full,
            Event::Report(kind) => self.record(kind),
            Event::Timeout => {
                self.outbox.record_summaries(None);
                self.with_firewalls(Firewall::handle_timeout);
                let footprint = |id| self.connections.get(&id).map(Connection::footprint).unwrap_or_default();
                if let Some(stalled) = self.turns.handle_timeout(self.outbox.now.steady, footprint) {
                    self.with_connection(stalled, |connection, shared| {
                        connection.close(shared, CloseReason::Stalled)
                    });
                }
            }
        }
    }

    fn grant(&mut self, principal: Principal, Grant { name, servers, quota, usage, devices }: Grant) {
        for pins in servers.values().filter_map(|rules| rules.pins.as_ref()) {
            if !self.pins.iter().any(|state| Arc::ptr_eq(&state.source, pins)) {
                self.pins.push(PinState::new(pins.clone()));
            }
        }
        let now = self.outbox.now;
        let account = self.accounts.entry(principal.clone()).or_insert_with(|| {
            let quota = QuotaState::new(principal.clone(), quota, usage, now);
            let (servers, devices, clients, access) = Default::default();
            Account { name: None, is_revoked: false, servers, quota, devices, clients, access }
        });
        // A binding that is on its way to the disk may be missing from the new grant.
        account.devices.bound.extend(devices.bound);
        account.devices.most = devices.most;
        account.quota.replace(quota, now);
        (account.name, account.is_revoked, account.servers) = (name, false, servers.clone());
        // A tighter quota must hold before any held call is let go.
        self.enforce_quota(&principal);
        for id in self.connections_of(Some(&principal)) {
            let Some(connection) = self.connections.get_mut(&id) else { continue };
            match servers.get(&connection.address.server) {
                Some(rules) if Arc::ptr_eq(rules, &connection.rules) => {}
                Some(rules) => {
                    connection.rules = rules.clone();
                    self.with_connection(id, |connection, shared| {
                        let (firewall, mut cx) = connection.firewall(shared);
                        firewall.rules_replaced(&mut cx);
                    });
                }
                None => self.with_connection(id, |connection, shared| {
                    connection.close(shared, unknown_server(&servers))
                }),
            }
        }
        self.pins.retain(|state| Arc::strong_count(&state.source) > 1);
    }

    fn find_server(&self, arrival: &Arrival) -> Result<(Arc<str>, Arc<Rules>), CloseReason> {
        if let Phase::AwaitingServers(reason) | Phase::Exited(reason) = &self.phase {
            return Err(CloseReason::Ended(reason.clone()));
        }
        let account = self.accounts.get(&arrival.principal).filter(|account| !account.is_revoked);
        let Account { servers, quota, devices, .. } = account.ok_or(CloseReason::Revoked)?;
        // This comes first, so that a leaked ticket tells nothing about the servers or the quota.
        if !devices.admits(arrival.device.as_ref()) {
            return Err(CloseReason::OtherDevice);
        }
        if let Some(reason) = quota.end(self.outbox.now) {
            return Err(CloseReason::Ended(reason));
        }
        let found = match &arrival.server {
            Some(name) => servers.get_key_value(name),
            None => servers.first_key_value().filter(|_| servers.len() == 1),
        };
        found.map(|(name, rules)| (name.clone(), rules.clone())).ok_or_else(|| unknown_server(servers))
    }

    fn count_client(&mut self, principal: &Principal, change: isize) {
        let Some(account) = self.accounts.get_mut(principal) else { return };
        account.clients = account.clients.saturating_add_signed(change);
        if account.quota.is_saved() {
            self.outbox.actions.push_back(Action::Save(Save::Presence(principal.clone(), account.clients)));
        }
    }

    fn make_room(&mut self) -> Result<(), CloseReason> {
        let most = self.settings.max_connections;
        if self.is_locked {
            return Err(CloseReason::Locked);
        }
        if self.connections.len() >= most.saturating_add(most.max(MAX_DEPARTING)) {
            return Err(CloseReason::Full);
        }
        if self.connections.values().filter(|connection| connection.is_open()).count() < most {
            return Ok(());
        }
        let silent =
            self.connections.iter().filter_map(|(&id, connection)| Some((connection.silent_since()?, id)));
        let (_, longest_silent) = silent.min().ok_or(CloseReason::Full)?;
        self.with_connection(longest_silent, |connection, shared| {
            connection.close(shared, CloseReason::Evicted)
        });
        Ok(())
    }

    fn enforce_quotas(&mut self) {
        self.quota_check = None;
        // Where a quota ends only its own connections, a principal that has none can wait until it comes.
        let principals: Vec<_> = match self.settings.lifetime {
            Lifetime::Unlimited => {
                self.connections.values().map(|connection| connection.address.principal.clone()).collect()
            }
            _ => self.accounts.keys().cloned().collect(),
        };
        principals.iter().for_each(|principal| self.enforce_quota(principal));
    }

    /// Ends a principal's access if its time is up, or if its calls are spent and all have had their results.
    fn enforce_quota(&mut self, principal: &Principal) {
        let now = self.outbox.now;
        let Some(account) = self.accounts.get(principal).filter(|_| matches!(self.phase, Phase::Running))
        else {
            return;
        };
        let mut check_at = account.quota.time_left(now).map(|left| now.steady + left.min(EXPIRY_CHECK));
        let mut end = account.quota.end(now);
        if end == Some(ExitReason::BudgetSpent) {
            let open = || {
                self.connections
                    .values()
                    .filter(|connection| connection.is_open() && connection.address.principal == *principal)
            };
            let tasks =
                |connection: &Connection| account.access.get(&connection.address.server)?.tasks.owed_until();
            let owed_until =
                open().filter_map(|connection| connection.paid_until().max(tasks(connection))).max();
            let owed_until = owed_until.filter(|&until| until > now.steady);
            check_at = check_at.into_iter().chain(owed_until).min();
            end.take_if(|_| owed_until.is_some() || open().any(Connection::has_paid_call));
        }
        match end {
            None => self.quota_check = self.quota_check.into_iter().chain(check_at).min(),
            Some(reason) if self.settings.lifetime == Lifetime::Unlimited => {
                self.with_connections_of(Some(principal), |connection, shared| {
                    connection.stop(shared, reason.clone())
                });
            }
            Some(reason) => self.stop(reason),
        }
    }

    /// Takes back the messages that would have gone out on the strength of what could not be stored, and stops.
    fn save_failed(&mut self, cause: String) {
        let reason = ExitReason::SaveFailed(cause.clone());
        let error = Refusal::closed(&CloseReason::Ended(reason.clone())).to_json();
        self.outbox.actions.retain_mut(|action| {
            let (Action::Forward(message) | Action::Redact(message)) = action else { return true };
            let (Side::Client, Label::Response(id, _)) = (message.to, &message.label) else {
                return message.to == Side::Client;
            };
            *action = Action::Block(Outgoing { bytes: compose::error(Some(id), &error), ..message.clone() });
            true
        });
        match self.phase {
            Phase::Running => self.stop(reason),
            _ => self.outbox.actions.push_front(Action::Record(Record::new(
                self.outbox.now.wall,
                RecordKind::Notice(Severity::Warning, cause),
            ))),
        }
    }

    fn stop(&mut self, reason: ExitReason) {
        if matches!(self.phase, Phase::Running) {
            (self.phase, self.quota_check) = (Phase::AwaitingServers(reason.clone()), None);
            self.with_connections_of(None, |connection, shared| connection.stop(shared, reason.clone()));
        }
    }

    fn exit_if_done(&mut self) {
        if let Phase::AwaitingServers(reason) = &self.phase
            && self.connections.is_empty()
        {
            let reason = reason.clone();
            self.record(RecordKind::Ended(reason.clone(), self.outbox.now.since(self.started)));
            self.outbox.actions.push_back(Action::Exit(reason.clone()));
            self.phase = Phase::Exited(reason);
        }
    }

    fn record(&mut self, kind: RecordKind) {
        self.outbox.record(None, Record::new(self.outbox.now.wall, kind));
    }

    /// Lends a connection what it shares with others, and forgets it if it has then ended.
    fn with_connection(&mut self, id: ConnectionId, change: impl FnOnce(&mut Connection, &mut Shared<'_>)) {
        let Some(connection) = self.connections.get_mut(&id) else { return };
        let account =
            self.accounts.get_mut(&connection.address.principal).expect("an account is never removed");
        let pins = connection.rules.pins.as_ref();
        let shared = &mut Shared {
            settings: &self.settings,
            outbox: &mut self.outbox,
            quota: &mut account.quota,
            access: account.access.entry(connection.address.server.clone()).or_default(),
            pins: pins.and_then(|pins| self.pins.iter_mut().find(|state| Arc::ptr_eq(&state.source, pins))),
            operator: &mut self.operator,
        };
        let had_client = connection.address.is_client_open;
        change(connection, shared);
        let ended = connection.settle(shared);
        if had_client && !connection.address.is_client_open {
            let principal = connection.address.principal.clone();
            self.count_client(&principal, -1);
        }
        let Some(reason) = ended else { return };
        self.connections.remove(&id);
        self.turns.release(id, true);
        if self.settings.lifetime == Lifetime::Connection {
            self.stop(reason);
        }
    }

    /// Those of one principal, or with `None` all.
    fn connections_of(&self, principal: Option<&Principal>) -> Vec<ConnectionId> {
        let is_its = |connection: &Connection| {
            principal.is_none_or(|principal| connection.address.principal == *principal)
        };
        self.connections.iter().filter(|(_, connection)| is_its(connection)).map(|(&id, _)| id).collect()
    }

    fn with_connections_of(
        &mut self,
        principal: Option<&Principal>,
        mut change: impl FnMut(&mut Connection, &mut Shared<'_>),
    ) {
        self.connections_of(principal).into_iter().for_each(|id| self.with_connection(id, &mut change));
    }

    fn with_firewalls(&mut self, mut change: impl FnMut(&mut Firewall, &mut Context<'_>)) {
        self.with_connections_of(None, |connection, shared| {
            let (firewall, mut cx) = connection.firewall(shared);
            change(firewall, &mut cx);
        });
    }
}

fn unknown_server(servers: &BTreeMap<Arc<str>, Arc<Rules>>) -> CloseReason {
    if servers.is_empty() {
        return CloseReason::NoServers;
    }
    CloseReason::UnknownServer { offered: servers.keys().map(ToString::to_string).collect() }
}

//! Keeps the engine's grants and the running servers in step with the saved file and the stored invitations.

use std::cell::RefCell;
use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use mcpwire_engine::record::{RecordKind, Severity};
use mcpwire_engine::{Arrival, Event, ExitReason, Save};
use mcpwire_runtime_smol::Store;
use mcpwire_runtime_smol::endpoints::{Endpoint, Guests, Incoming, Listener, ListenerEvent, Servers};
use mcpwire_transports::timer::Deadline;

use super::servers::{Report, ServerSet};
use super::waiting::Waiting;
use super::watch::{Change, WatchedFile};
use super::{Admission, Reader, RuleTable, describe, rule_table};
use crate::audit::Secrets;
use crate::config::sandbox::EnvFileContents;
use crate::config::{Config, Offer, Storage};
use crate::mcp_client::check::check_names;
use crate::{UsageError, console};

/// A saved file is seen twice before it applies, so this makes that less than half a second.
const CHECK_INTERVAL: Duration = Duration::from_millis(200);

pub(super) struct Supervisor<'a> {
    guests: Guests<'a>,
    offer: Offer,
    rules: RuleTable,
    servers: ServerSet,
    admission: Box<dyn Admission + 'a>,
    file: Option<(WatchedFile, Reader)>,
    /// Why the file as it is now is not in force.
    mistake: Option<String>,
    secrets: Secrets,
    pub show_servers: Box<dyn Fn(Vec<console::Server>)>,
    /// These are handed on before any guest, so that nobody is admitted under rules that were replaced.
    events: VecDeque<ListenerEvent>,
    waiting: Waiting<(Arrival, Box<dyn Incoming>)>,
    next_check: Deadline,
    /// Whether the last check left the invitations for the next one.
    is_refresh_overdue: bool,
    is_ending: bool,
}

impl<'a> Supervisor<'a> {
    pub fn new(
        guests: Guests<'a>,
        offer: Offer,
        rules: RuleTable,
        servers: ServerSet,
        mut admission: Box<dyn Admission + 'a>,
        file: Option<(WatchedFile, Reader)>,
        secrets: Secrets,
    ) -> anyhow::Result<Self> {
        admission.refresh(&secrets, None)?;
        let events = admission.grants(&offer, &rules)?.into();
        let mut next_check = Deadline::default();
        if file.is_some() || admission.can_change() {
            next_check.within(CHECK_INTERVAL);
        }
        let supervisor = Self {
            guests,
            offer,
            rules,
            servers,
            admission,
            file,
            secrets,
            mistake: None,
            show_servers: Box::new(drop),
            events,
            waiting: Waiting::new(),
            next_check,
            is_refresh_overdue: false,
            is_ending: false,
        };
        supervisor.learn_secrets();
        Ok(supervisor)
    }

    fn poll_event(&mut self, cx: &mut Context<'_>) -> Poll<ListenerEvent> {
        loop {
            if let Some(event) = self.events.pop_front() {
                return Poll::Ready(event);
            }
            if !self.is_ending && self.next_check.take_passed(cx) {
                self.next_check.within(CHECK_INTERVAL);
                self.check();
            } else if let Poll::Ready((name, report)) = self.servers.poll_started(cx) {
                self.started(name, report);
            } else if let Some((arrival, incoming)) = self.take_waiting() {
                return Poll::Ready(ListenerEvent::Incoming(arrival, incoming));
            } else {
                match std::task::ready!(self.guests.poll_event(cx)) {
                    ListenerEvent::Incoming(arrival, incoming) => self.arrive(arrival, incoming),
                    other => return Poll::Ready(other),
                }
            }
        }
    }

    fn arrive(&mut self, arrival: Arrival, incoming: Box<dyn Incoming>) {
        let server = self.admission.server_for(&arrival, &self.offer).filter(|_| !self.is_ending);
        if let Some(name) = server.filter(|name| self.servers.is_due_for_retry(name)) {
            self.servers.start(name.clone(), &self.offer.servers[&name]);
        }
        self.waiting.push(Instant::now(), (arrival, incoming));
    }

    /// The next guest whose server is not starting.
    fn take_waiting(&mut self) -> Option<(Arrival, Box<dyn Incoming>)> {
        // This runs at every turn of the driver, which should not read the clock for nothing.
        if self.waiting.is_empty() {
            return None;
        }
        self.waiting.take(Instant::now(), |(arrival, _)| {
            let server = self.admission.server_for(arrival, &self.offer);
            server.is_none_or(|name| !self.servers.is_starting(&name))
        })
    }

    fn check(&mut self) {
        let change = self.file.as_mut().map_or(Change::None, |(file, _)| file.check());
        // A role is often added just before its first guest, so the file gets one check's time to settle.
        self.is_refresh_overdue = matches!(change, Change::Unsettled) && !self.is_refresh_overdue;
        let mut has_changed = false;
        if let Change::Saved(text) = change {
            match text.map_err(|error| UsageError(error).into()).and_then(|text| self.reload(&text)) {
                Ok(()) => (has_changed, self.mistake) = (true, None),
                Err(error) => {
                    self.warn(format!("The old rules stay in force: {error:#}"));
                    self.mistake = Some(format!("{error:#}"));
                }
            }
        }
        match if self.is_refresh_overdue {
            Ok(false)
        } else {
            self.admission.refresh(&self.secrets, self.mistake.as_deref())
        } {
            Ok(is_new) if is_new || has_changed => self.grant(),
            Ok(_) => {}
            Err(error) => self.stop(&error),
        }
    }

    /// Puts the file's new text in force, or else changes nothing.
    fn reload(&mut self, text: &str) -> anyhow::Result<()> {
        let Some((file, read)) = &self.file else { return Ok(()) };
        let (mut offer, path) = (read(&self.offer, text)?, file.path.clone());
        let (mut restarted, mut warnings) = (Vec::new(), Vec::new());
        for (name, server) in &mut offer.servers {
            let earlier = self.offer.servers.get(name);
            let is_same = earlier.is_some_and(|earlier| server.continues(earlier));
            if !is_same && let Err(error) = server.config.server(&server.words) {
                // A server that cannot start under the old text either must not hold up the others' rules. Its
                // restart fails and gives the cause.
                match earlier.filter(|earlier| self.servers.has_failed(name) || !earlier.can_be_planned()) {
                    Some(earlier) => server.learn_from(&earlier.config),
                    None => return Err(error.context(format!("{}, server `{name}`", path.display()))),
                }
            }
            if !is_same || self.servers.has_failed(name) {
                restarted.push(name.clone());
            } else if let Some(fault) = EnvFileContents::read(&server.config.sandbox).fault() {
                warnings.push(format!("Server `{name}` keeps its old variables: {fault}"));
            }
        }
        let tools =
            |name: &str| self.servers.tools(name).filter(|_| !restarted.iter().any(|other| **other == *name));
        warnings.extend(name_warnings(&offer, tools));
        let rules = rule_table(&offer)?;

        let fixed = offer.needs_restart(&self.offer);
        let asks = offer.asks_for_approval() && !self.offer.asks_for_approval() && !console::can_ask();
        let earlier = std::mem::replace(&mut self.offer, offer);
        self.rules = rules;
        earlier
            .servers
            .keys()
            .filter(|name| !self.offer.servers.contains_key(*name))
            .for_each(|name| self.servers.remove(name));
        self.learn_secrets();
        self.notify(Severity::Info, format!("Reloaded {}.", path.display()));
        for name in restarted {
            self.servers.start(name.clone(), &self.offer.servers[&name]);
            self.events.push_back(ListenerEvent::Changed(Event::Restart(name)));
        }
        let fixed =
            (!fixed.is_empty()).then(|| format!("These apply only after a restart: {}.", fixed.join(", ")));
        let asks = asks.then(|| super::NOBODY_TO_ASK.to_owned());
        warnings.into_iter().chain(fixed).chain(asks).for_each(|warning| self.warn(warning));
        (self.show_servers)(describe(&self.offer));
        Ok(())
    }

    fn started(&mut self, name: Arc<str>, report: anyhow::Result<Report>) {
        // Trying the server may have filled its pin file, and only now may its variables be known.
        let ready = report.and_then(|Report { config, warnings }| {
            self.offer.servers.get_mut(&name).into_iter().for_each(|server| server.learn_from(&config));
            self.learn_secrets();
            Ok((self.offer.rules_of(&name)?, warnings))
        });
        match ready {
            Ok((rules, warnings)) => {
                self.rules.insert(name.clone(), rules);
                self.grant();
                let listed = self.servers.tools(&name).map(|tools| format!(", with {} tools", tools.len()));
                self.notify(
                    Severity::Info,
                    format!("Server `{name}` is ready{}.", listed.unwrap_or_default()),
                );
                warnings.into_iter().for_each(|warning| self.warn(format!("Server `{name}`: {warning}")));
            }
            Err(error) => {
                self.warn(format!("Server `{name}` is not served: {error:#}"));
                self.servers.fail(name);
            }
        }
        (self.show_servers)(describe(&self.offer));
        if !self.offer.servers.keys().any(|name| self.servers.is_starting(name)) {
            let warnings = name_warnings(&self.offer, |name| self.servers.tools(name));
            warnings.into_iter().for_each(|warning| self.warn(warning));
        }
    }

    fn grant(&mut self) {
        match self.admission.grants(&self.offer, &self.rules) {
            Ok(events) => self.events.extend(events),
            Err(error) => self.stop(&error),
        }
    }

    fn learn_secrets(&self) {
        let servers = self.offer.servers.values().map(|server| &server.config);
        for config in servers.chain(self.offer.roles.values().map(|role| &role.config)) {
            self.secrets.learn(&config.session(String::new()), &config.record);
        }
    }

    fn stop(&mut self, error: &anyhow::Error) {
        self.is_ending = true;
        self.events
            .push_back(ListenerEvent::Changed(Event::Stop(ExitReason::SaveFailed(format!("{error:#}")))));
    }

    fn warn(&mut self, text: String) {
        self.notify(Severity::Warning, text);
    }

    fn notify(&mut self, severity: Severity, text: String) {
        self.events.push_back(ListenerEvent::Notice(severity, text));
    }
}

/// Checks the tool names in each part of the file against all the servers that it covers, if those were listed.
fn name_warnings<'a>(
    offer: &Offer,
    tools: impl Fn(&str) -> Option<&'a [crate::mcp_client::Tool]>,
) -> Vec<String> {
    let mut parts: BTreeMap<String, (&Config, Vec<Arc<str>>)> = BTreeMap::new();
    parts.insert(String::new(), (&offer.common, offer.servers_of(None)));
    for (name, server) in &offer.servers {
        parts
            .extend(server.own.as_ref().map(|own| (format!("[server.{name}]: "), (own, vec![name.clone()]))));
    }
    for (name, role) in &offer.roles {
        parts.insert(format!("[role.{name}]: "), (&role.config, offer.servers_of(Some(name))));
    }
    let mut warnings = Vec::new();
    for (place, (config, servers)) in parts {
        let Some(listed) = servers.iter().map(|name| tools(name)).collect::<Option<Vec<_>>>() else {
            continue;
        };
        let mut listed = listed.concat();
        listed.sort_by(|a, b| a.name.cmp(&b.name));
        listed.dedup_by(|a, b| (&a.name, a.read_only) == (&b.name, b.read_only));
        let found = check_names(&config.rules_by_name(), &listed);
        // The engine applies a mistyped name to the tool that was meant, so it need not hold up the other rules.
        let found =
            found.unwrap_or_else(|typo| vec![format!("{typo} It is applied to that until you correct it.")]);
        warnings.extend(found.into_iter().map(|warning| format!("{place}{warning}")));
    }
    warnings
}

/// The driver borrows its listener, its servers and its store apart, and the supervisor is all three.
pub(super) struct Handle<'a, 'b>(pub &'a RefCell<Supervisor<'b>>);

impl Listener for Handle<'_, '_> {
    fn poll_event(&mut self, cx: &mut Context<'_>) -> Poll<ListenerEvent> {
        self.0.borrow_mut().poll_event(cx)
    }
}

impl Servers for Handle<'_, '_> {
    fn open(&mut self, server: &str) -> Box<dyn Endpoint> {
        self.0.borrow_mut().servers.open(server)
    }

    fn prepare(&mut self) {
        self.0.borrow_mut().servers.prepare();
    }

    fn close_prepared(&mut self) -> Option<Box<dyn Endpoint>> {
        let supervisor = &mut *self.0.borrow_mut();
        supervisor.is_ending = true;
        supervisor.servers.close_prepared()
    }

    fn poll_record(&mut self, cx: &mut Context<'_>) -> Poll<RecordKind> {
        self.0.borrow_mut().servers.poll_record(cx)
    }
}

impl Store for Handle<'_, '_> {
    fn save(&mut self, save: Save) -> Result<(), String> {
        let Supervisor { offer, admission, .. } = &mut *self.0.borrow_mut();
        match &save {
            Save::Pins { server, .. } | Save::PinClient { server, .. } => {
                Storage::for_pins(offer.servers.get(server).and_then(|server| server.config.pin_file()))
                    .save(save)
            }
            _ => admission.save(save).map_err(|error| format!("{error:#}")),
        }
    }
}

//! A share's servers by name. Each is fetched and tried beside the data path, so that a slow one holds up no other.

use std::collections::BTreeMap;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use mcpwire_engine::record::RecordKind;
use mcpwire_runtime_smol::Signals;
use mcpwire_runtime_smol::endpoints::{Absent, Endpoint, Servers};

use crate::config::server::Server;
use crate::config::{Config, OfferedServer};
use crate::mcp_client::{Tool, check};

/// A server that failed is tried again for a guest who asks for it, but no more often than this.
const RETRY_INTERVAL: Duration = Duration::from_secs(5);

#[derive(Default)]
pub struct ServerSet(BTreeMap<Arc<str>, State>);

enum State {
    Starting(Pin<Box<dyn Future<Output = anyhow::Result<Started>>>>),
    Ready { servers: Box<dyn Servers>, tools: Option<Vec<Tool>> },
    Failed(Instant),
}

struct Started {
    server: Server,
    tools: Option<Vec<Tool>>,
    report: Report,
}

/// What was found out about a server as it started.
pub(super) struct Report {
    /// Its settings, which now know its command and its variables.
    pub config: Config,
    pub warnings: Vec<String>,
}

impl ServerSet {
    /// One server that has been tried already.
    pub fn ready(name: &str, server: &Server, tools: Option<Vec<Tool>>) -> Self {
        Self([(name.into(), State::Ready { servers: server.servers(), tools })].into())
    }

    /// Starts this server, in place of any of its name.
    pub fn start(&mut self, name: Arc<str>, offered: &OfferedServer) {
        self.0.insert(name, State::Starting(Box::pin(start(offered.clone()))));
    }

    pub(super) fn remove(&mut self, name: &str) {
        self.0.remove(name);
    }

    pub(super) fn has_failed(&self, name: &str) -> bool {
        matches!(self.0.get(name), Some(State::Failed(_)))
    }

    pub(super) fn is_due_for_retry(&self, name: &str) -> bool {
        matches!(self.0.get(name), Some(State::Failed(at)) if at.elapsed() >= RETRY_INTERVAL)
    }

    pub(super) fn is_starting(&self, name: &str) -> bool {
        matches!(self.0.get(name), Some(State::Starting(_)))
    }

    /// What it listed when it was tried.
    pub(super) fn tools(&self, name: &str) -> Option<&[Tool]> {
        if let State::Ready { tools, .. } = self.0.get(name)? { tools.as_deref() } else { None }
    }

    /// Takes a server out of use that started, but whose rules cannot be put in force.
    pub(super) fn fail(&mut self, name: Arc<str>) {
        self.0.insert(name, State::Failed(Instant::now()));
    }

    /// The next server that has started, or has failed to.
    pub(super) fn poll_started(&mut self, cx: &mut Context<'_>) -> Poll<(Arc<str>, anyhow::Result<Report>)> {
        for (name, state) in &mut self.0 {
            let State::Starting(starting) = state else { continue };
            let Poll::Ready(started) = starting.as_mut().poll(cx) else { continue };
            *state = State::Failed(Instant::now());
            let report = started.map(|Started { server, tools, report }| {
                let mut servers = server.servers();
                servers.prepare();
                *state = State::Ready { servers, tools };
                report
            });
            return Poll::Ready((name.clone(), report));
        }
        Poll::Pending
    }

    fn each_ready(&mut self) -> impl Iterator<Item = &mut Box<dyn Servers>> {
        self.0
            .values_mut()
            .filter_map(|state| if let State::Ready { servers, .. } = state { Some(servers) } else { None })
    }
}

async fn start(OfferedServer { mut config, words, .. }: OfferedServer) -> anyhow::Result<Started> {
    let (mut config, mut warnings, server) = smol::unblock(move || {
        let plan = config.server(&words)?;
        let warnings = plan.notices();
        let server = plan.prepare().map_err(|error| check::explain(error, &config, &warnings))?;
        anyhow::Ok((config, warnings, server))
    })
    .await?;
    // The share itself hears the signals, and then drops this.
    let tools = check::try_server(&mut config, &server, &mut Signals::none()?, &mut warnings).await?;
    Ok(Started { server, tools, report: Report { config, warnings } })
}

impl Servers for ServerSet {
    fn open(&mut self, name: &str) -> Box<dyn Endpoint> {
        match self.0.get_mut(name) {
            Some(State::Ready { servers, .. }) => servers.open(name),
            // The cause may name the host's files.
            _ => {
                Absent(format!("the server `{name}` did not start; the host's log has the cause")).open(name)
            }
        }
    }

    fn prepare(&mut self) {
        self.each_ready().for_each(|servers| servers.prepare());
    }

    fn close_prepared(&mut self) -> Option<Box<dyn Endpoint>> {
        // The share is ending, so none of these may get as far as starting a process ahead.
        self.0.retain(|_, state| !matches!(state, State::Starting(_)));
        self.each_ready().find_map(|servers| servers.close_prepared())
    }

    fn poll_record(&mut self, cx: &mut Context<'_>) -> Poll<RecordKind> {
        self.each_ready().map(|servers| servers.poll_record(cx)).find(Poll::is_ready).unwrap_or(Poll::Pending)
    }
}

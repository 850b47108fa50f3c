//! Trying a server or a share with a small client of our own.
//!
//! The client is plugged into the same driver as any other, so a server that crashes, hangs on to its
//! pipes or prints noise is dealt with in the one place.

pub mod check;
mod client;
mod target;

use std::collections::VecDeque;
use std::task::{Context, Poll};

use anyhow::anyhow;
use mcpwire_engine::policy::Policy;
use mcpwire_engine::record::{Ending, Fact, Severity};
use mcpwire_engine::{Record, Role};
use mcpwire_runtime_smol::ends::{Servers, in_memory};
use mcpwire_runtime_smol::{Clients, Observer, PinStore, Signals, Wiring, drive};

pub use self::client::{Client, Era, Refused, Tool};
pub use self::target::Target;

const KEPT_LINES: usize = 30;

/// One conversation with one server.
pub struct Trial<'a> {
    pub role: Role,
    pub policy: Policy,
    pub pin_store: Option<PinStore>,
    pub servers: &'a mut dyn Servers,
    pub signals: &'a mut Signals,
    pub era: Era,
}

/// The user stopped us, which is no failure.
#[derive(Debug, thiserror::Error)]
#[error("stopped by a signal")]
pub struct Interrupted;

impl Trial<'_> {
    /// Runs `script`, and gives its result with the warnings that came up. An error ends with what the server printed.
    pub async fn run<T>(
        self,
        script: impl AsyncFnOnce(&mut Client) -> anyhow::Result<T>,
    ) -> anyhow::Result<(T, Vec<String>)> {
        let Self { role, policy, pin_store, servers, signals, era } = self;
        let (end, conversation) = in_memory();
        let mut transcript = Transcript::default();
        let (clients, observer) = (Clients::Local(end), &mut transcript);
        let wiring = Wiring {
            role,
            policy,
            clients,
            servers,
            observer,
            signals,
            operator: None,
            refusals: None,
            pin_store,
        };
        let talk = async { script(&mut Client::connect(conversation, era).await?).await };
        match smol::future::zip(talk, drive(wiring)).await {
            (Ok(outcome), _) => Ok((outcome, transcript.warnings)),
            (Err(_), Ending::Interrupted | Ending::Terminated) => Err(Interrupted.into()),
            (Err(_), Ending::ServerGone(cause)) => Err(anyhow!("{cause}{}", transcript.last_words())),
            (Err(error), _) if error.is::<client::Silence>() => {
                Err(anyhow!("{error}{}", transcript.last_words()))
            }
            (Err(error), _) => {
                transcript.warnings.iter().for_each(|warning| crate::say(warning));
                Err(error)
            }
        }
    }
}

#[derive(Default)]
struct Transcript {
    output: VecDeque<String>,
    warnings: Vec<String>,
}

impl Transcript {
    fn last_words(&self) -> String {
        let lines: String = self.output.iter().map(|line| format!("\n  {line}")).collect();
        if lines.is_empty() { lines } else { format!("\nIt printed:{lines}") }
    }
}

impl Observer for Transcript {
    fn record(&mut self, record: Record) {
        match record.fact {
            Fact::ServerOutput(_, line) => {
                self.output.push_back(String::from_utf8_lossy(&line).into_owned());
                self.output.drain(..self.output.len().saturating_sub(KEPT_LINES));
            }
            Fact::Notice(Severity::Warning, text) => self.warnings.push(text),
            _ => {}
        }
    }

    fn poll_room(&mut self, _cx: &mut Context<'_>) -> Poll<()> {
        Poll::Ready(())
    }
}

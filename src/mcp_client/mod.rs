//! Trying a server or a share with a small client of our own.
//!
//! The client is plugged into the same driver as any other, so a server that crashes, hangs on to its
//! pipes or prints noise is dealt with in the one place.

pub mod check;
mod client;
mod introduction;
mod pinning;
mod target;

use std::collections::VecDeque;
use std::sync::Arc;

use anyhow::anyhow;
use mcpwire_engine::record::{RecordKind, Severity};
use mcpwire_engine::rules::{Grant, Pins, Principal, Rules};
use mcpwire_engine::{Event, ExitReason, Record, Settings};
use mcpwire_runtime_smol::endpoints::{Servers, in_memory};
use mcpwire_runtime_smol::{RecordSink, Signals, Wiring, drive};

pub use self::client::{Client, Refused, Tool};
pub use self::introduction::{Era, Introduction};
pub use self::target::{CutShort, SeveralServers, Target};
use crate::config::Storage;
use crate::config::pin_file::PinFile;

const KEPT_LINES: usize = 30;

/// The way to one server, for one conversation after another.
pub struct Connector<'a> {
    pub settings: Settings,
    pub servers: &'a mut dyn Servers,
    pub signals: &'a mut Signals,
}

/// The user stopped us, which is no failure.
#[derive(Debug, thiserror::Error)]
#[error("stopped by a signal")]
pub struct Interrupted;

impl Connector<'_> {
    /// Runs `script`, and gives its result with the warnings that came up. An error ends with what the server printed.
    pub async fn run<T>(
        &mut self,
        introduction: &Introduction,
        pin_file: Option<&PinFile>,
        script: impl AsyncFnOnce(&mut Client) -> anyhow::Result<T>,
    ) -> anyhow::Result<(T, Vec<String>)> {
        self.run_under(introduction, pin_file.zip(pin_file.map(PinFile::load).transpose()?), script).await
    }

    async fn run_under<T>(
        &mut self,
        introduction: &Introduction,
        pins: Option<(&PinFile, Arc<Pins>)>,
        script: impl AsyncFnOnce(&mut Client) -> anyhow::Result<T>,
    ) -> anyhow::Result<(T, Vec<String>)> {
        let ((mut listener, conversation), (pin_file, pins)) = (in_memory(), pins.unzip());
        let mut transcript = Transcript::default();
        let wiring = Wiring {
            settings: self.settings.clone(),
            setup: vec![Event::Grant(
                Principal::default(),
                Grant::new("", Rules { pins, ..Rules::default() }),
            )],
            listener: &mut listener,
            servers: self.servers,
            sink: &mut transcript,
            store: &mut Storage::for_pins(pin_file.cloned()),
            signals: self.signals,
            operator: None,
        };
        let talk = async { script(&mut Client::connect(conversation, introduction).await?).await };
        match smol::future::zip(talk, drive(wiring)).await {
            (_, ExitReason::SaveFailed(cause)) => Err(anyhow!(cause)),
            (Ok(outcome), _) => Ok((outcome, transcript.warnings)),
            (Err(_), ExitReason::Interrupted | ExitReason::Terminated) => Err(Interrupted.into()),
            (Err(_), ExitReason::ServerGone(cause)) => Err(anyhow!("{cause}{}", transcript.last_output())),
            (Err(error), _) if error.is::<client::Silence>() => {
                Err(anyhow!("{error}{}", transcript.last_output()))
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
    fn last_output(&self) -> String {
        let lines: String = self.output.iter().map(|line| format!("\n  {line}")).collect();
        if lines.is_empty() { lines } else { format!("\nIt printed:{lines}") }
    }
}

impl RecordSink for Transcript {
    fn record(&mut self, record: Record) {
        match record.kind {
            RecordKind::ServerOutput(_, line) => {
                self.output.push_back(String::from_utf8_lossy(&line).into_owned());
                self.output.drain(..self.output.len().saturating_sub(KEPT_LINES));
            }
            RecordKind::Notice(Severity::Warning, text) => self.warnings.push(text),
            _ => {}
        }
    }
}

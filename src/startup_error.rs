//! Telling a client why `join` or `wrap` could not start. It would otherwise see only a closed pipe.

use std::io::{self, IsTerminal};
use std::process::ExitCode;

use mcpwire_engine::rules::{Grant, Principal, Rules};
use mcpwire_engine::{Event, Record, Settings};
use mcpwire_runtime_smol::endpoints::{Absent, stdio};
use mcpwire_runtime_smol::{RecordSink, Signals, Wiring, block_on, drive};

use crate::config::Storage;

/// Reports `error`, and answers the client's first requests with it.
pub fn answer(error: anyhow::Error) -> anyhow::Result<ExitCode> {
    let cause = format!("{error:#}");
    let status = crate::report(error);
    if !io::stdin().is_terminal() {
        block_on(drive(Wiring {
            settings: Settings::wrap(),
            setup: vec![Event::Grant(Principal::default(), Grant::new("", Rules::default()))],
            listener: &mut stdio()?,
            servers: &mut Absent(cause),
            sink: &mut Unrecorded,
            store: &mut Storage::default(),
            signals: &mut Signals::catch()?,
            operator: None,
        }));
    }
    Ok(status)
}

struct Unrecorded;

impl RecordSink for Unrecorded {
    fn record(&mut self, _record: Record) {}
}

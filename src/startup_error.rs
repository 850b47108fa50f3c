//! Telling a client why `join` or `wrap` could not start. It would otherwise see only a closed pipe.

use std::io::{self, IsTerminal};
use std::process::ExitCode;
use std::task::{Context, Poll};

use mcpwire_engine::policy::Policy;
use mcpwire_engine::{Record, Role};
use mcpwire_runtime_smol::ends::{Absent, stdio};
use mcpwire_runtime_smol::{Clients, Observer, Signals, Wiring, block_on, drive};

/// Reports `error`, and answers the client's first requests with it, as after a failed dial.
pub fn answer(error: anyhow::Error) -> anyhow::Result<ExitCode> {
    let cause = format!("{error:#}");
    let status = crate::report(error);
    if !io::stdin().is_terminal() {
        block_on(drive(Wiring {
            role: Role::Join,
            policy: Policy::default(),
            clients: Clients::Local(stdio()?),
            servers: &mut Absent::new(cause),
            observer: &mut Unrecorded,
            signals: &mut Signals::catch()?,
            operator: None,
            refusals: None,
            pin_store: None,
        }));
    }
    Ok(status)
}

struct Unrecorded;

impl Observer for Unrecorded {
    fn record(&mut self, _record: Record) {}

    fn poll_room(&mut self, _cx: &mut Context<'_>) -> Poll<()> {
        Poll::Ready(())
    }
}

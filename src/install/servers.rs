//! Which entries a ticket needs: one for each server that its host offers.

use std::time::Duration;

use anyhow::ensure;
use mcpwire_runtime_smol::block_on;
use mcpwire_transports::{CloseReason, DialError, Dialer};

use super::plain_name;
use crate::text::visible;

/// Enough for a first visit through two NATs. It is less than `join` allows, since the entry is written anyway.
const ASK_TIMEOUT: Duration = Duration::from_secs(10);

/// The names of the servers behind a ticket. There are none for an open share, or if the host is out of reach.
pub fn offered(dialer: &Dialer) -> anyhow::Result<Vec<String>> {
    let names = match block_on(dialer.servers(ASK_TIMEOUT)) {
        Ok(names) => names.unwrap_or_default(),
        // An entry for this ticket would never work on this machine.
        Err(
            error @ (DialError::NoDeviceKey(_)
            | DialError::Refused(
                CloseReason::Revoked | CloseReason::InvitationExpired | CloseReason::OtherDevice,
            )),
        ) => return Err(error.into()),
        Err(error) => {
            eprintln!(
                "The host could not be asked which servers it offers ({error}).\n\
                 The ticket gets one entry. If it offers several, uninstall that and try again, or name each with --server."
            );
            Vec::new()
        }
    };
    for name in &names {
        ensure!(
            *name == plain_name(name) && !name.starts_with('-'),
            "the host offers a server named '{}', which cannot be part of an entry's name: ask the host to rename it",
            visible(name)
        );
    }
    Ok(names)
}

/// Each entry's name, and the arguments that choose its server. A lone server is named too, so that its entry
/// still works when the host adds another.
pub fn entries(name: &str, servers: &[String]) -> Vec<(String, Vec<String>)> {
    let choose = |server: &String| vec!["--server".into(), server.clone()];
    match servers {
        [] => vec![(name.into(), Vec::new())],
        [only] => vec![(name.into(), choose(only))],
        several => several.iter().map(|server| (format!("{name}-{server}"), choose(server))).collect(),
    }
}

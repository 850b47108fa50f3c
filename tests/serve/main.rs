//! Lasting shares, as real processes: `serve`, `invite`, `guests` and `revoke`, with guests that `join`.

#![cfg(unix)]

mod file;
mod guests;
mod invitations;
mod lasting;
mod reloading;
mod state;
#[path = "../support/mod.rs"]
mod support;

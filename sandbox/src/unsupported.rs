//! Systems on which we have no sandbox.

use std::io;
use std::path::PathBuf;

use super::launch::Launch;
use super::plan::Plan;
use super::proxy::Gate;
use super::{Backend, SandboxError};

const REASON: &str = "mcpwire has one for Linux and macOS only; run it under WSL 2, or leave out the sandbox flags to run unconfined";

pub(super) fn choose_backend(_writable: &[PathBuf]) -> Result<Backend, SandboxError> {
    Err(SandboxError::NoBackend(REASON.into()))
}

pub(super) fn diagnose() -> Vec<(bool, String)> {
    vec![(false, format!("no sandbox: {REASON}"))]
}

pub(super) fn prepare(_plan: &Plan, _gate: Option<Gate>) -> io::Result<Launch> {
    Err(io::Error::new(io::ErrorKind::Unsupported, REASON))
}

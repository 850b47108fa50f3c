//! Systems on which we have no sandbox.

use std::io;
use std::path::PathBuf;

use crate::backend::Backend;
use crate::error::SandboxError;
use crate::plan::Plan;
use crate::process::Launch;
use crate::proxy::EgressPolicy;

const REASON: &str = "mcpwire has one for Linux and macOS only; run it under WSL 2, or leave out the sandbox flags to run unconfined";

pub fn choose_backend(_writable: &[PathBuf]) -> Result<Backend, SandboxError> {
    Err(SandboxError::NoBackend(REASON.into()))
}

/// Whether each of this system's back ends works, with the reason and the cure if it does not.
pub fn diagnose() -> Vec<(bool, String)> {
    vec![(false, format!("no sandbox: {REASON}"))]
}

pub fn prepare(_plan: &Plan, _gate: Option<EgressPolicy>) -> io::Result<Launch> {
    Err(io::Error::new(io::ErrorKind::Unsupported, REASON))
}

//! Where a command's result goes.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::Path;
use std::process::ExitCode;

use anyhow::{Context, anyhow, bail};

use crate::audit::database::location;
use crate::private;

pub type Output = BufWriter<Box<dyn Write>>;

const BUFFER: usize = 64 << 10;

/// Runs `write` on stdout.
pub fn to_stdout(write: impl FnOnce(&mut Output) -> anyhow::Result<()>) -> anyhow::Result<ExitCode> {
    through(Box::new(io::stdout().lock()), write).map(|()| ExitCode::SUCCESS)
}

/// Runs `write` on a private file, which must not be one of `records`.
pub fn to_file(
    path: &Path,
    records: &[&Path],
    write: impl FnOnce(&mut Output) -> anyhow::Result<()>,
) -> anyhow::Result<()> {
    let mut kept = records
        .iter()
        .flat_map(|record| record.canonicalize())
        .flat_map(|record| location::with_companions(&record));
    if path.canonicalize().is_ok_and(|target| kept.any(|file| file == target)) {
        bail!("{} is the record itself; give --output another file", path.display());
    }
    let closed = if path.is_file() { private::restrict(path) } else { Ok(()) };
    let file = closed
        .and_then(|()| private::open(path, File::options().write(true).truncate(true)))
        .map_err(|error| anyhow!("cannot create {}: {error}. Give --output another file.", path.display()))?;
    through(Box::new(file), write).with_context(|| format!("{} is incomplete", path.display()))
}

fn through(
    sink: Box<dyn Write>,
    write: impl FnOnce(&mut Output) -> anyhow::Result<()>,
) -> anyhow::Result<()> {
    let mut output = BufWriter::with_capacity(BUFFER, sink);
    write(&mut output)?;
    Ok(output.flush()?)
}

//! `mcpwire redact`.

use std::fs::File;
use std::io::{self, ErrorKind, IsTerminal, Read, Seek, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, bail};
use mcpwire_engine::redact::{Redactor, Rules, Stream, kinds};

use crate::values;
use crate::{UsageError, say};

const EXAMPLES: &str = "\
Examples:
  mcpwire redact server.log > shareable.log
  kubectl logs -f api | mcpwire redact --redact-skip email
  mcpwire redact --redact-field dob,phone users.csv
  mcpwire redact --list";

/// Replace the secrets that mcpwire recognises in a file or stdin
///
/// Writes the input to stdout with each secret that it recognises replaced by [REDACTED_BY_MCPWIRE], by the rules of
/// --redact-secrets, and then counts them by kind on stderr. Every other byte stays as it was.
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The file to read; stdin if absent or "-"
    #[arg(value_parser = values::path())]
    file: Option<PathBuf>,
    /// Kinds of secret not to redact, such as email,credit-card
    #[arg(long, value_name = "KINDS", value_delimiter = ',')]
    redact_skip: Vec<String>,
    /// Also replace the values of the JSON members and table columns with these names, as in dob,phone
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    redact_field: Vec<String>,
    /// Print the kinds of secret and exit
    #[arg(long, conflicts_with_all = ["file", "redact_skip", "redact_field"])]
    list: bool,
    /// Do not print the counts
    #[arg(short, long)]
    quiet: bool,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    if args.list {
        let mut lines: Vec<_> =
            kinds().map(|(name, description)| format!("{name:24}{description}")).collect();
        lines.sort();
        return crate::print(&lines.join("\n"));
    }
    let rules = Rules { skip: args.redact_skip, fields: args.redact_field, ..Rules::default() };
    let redactor = Redactor::new(&rules).map_err(|error| UsageError(error.to_string()))?;
    let (mut stream, mut stdout) = (Stream::new(redactor), io::stdout().lock());
    match args.file.filter(|path| path.as_os_str() != "-") {
        Some(path) => {
            let name = path.display().to_string();
            let mut file = File::open(&path).with_context(|| format!("cannot read {name}"))?;
            // A first reading learns the secrets, so that their copies on earlier lines go too.
            if file.metadata().is_ok_and(|metadata| metadata.is_file()) {
                feed(&mut file, &name, &mut stream, &mut io::sink())?;
                stream.rewind();
                file.rewind().with_context(|| format!("cannot read {name}"))?;
            }
            feed(file, &name, &mut stream, &mut stdout)?;
        }
        None => {
            if io::stdin().is_terminal() && !args.quiet {
                say("Reading from the terminal: paste the text, then press Ctrl+D.");
            }
            feed(io::stdin().lock(), "stdin", &mut stream, &mut stdout)?;
        }
    }
    let mut rest = Vec::new();
    let findings = stream.finish(&mut rest);
    write(&mut stdout, &mut rest)?;
    if !args.quiet && !findings.is_empty() {
        let counts: Vec<String> = findings.iter().map(|(kind, count)| format!("{count} {kind}")).collect();
        say(&format!("Redacted: {}", counts.join(", ")));
    }
    Ok(ExitCode::SUCCESS)
}

/// Pushes all of `input` through `stream`, and writes what comes out.
fn feed(
    mut input: impl Read,
    name: &str,
    stream: &mut Stream,
    writer: &mut impl Write,
) -> anyhow::Result<()> {
    let (mut chunk, mut output, mut opening) = (vec![0; 128 * 1024], Vec::new(), Vec::new());
    loop {
        let length = match input.read(&mut chunk) {
            Ok(0) => return Ok(()),
            Err(error) if error.kind() == ErrorKind::Interrupted => continue,
            other => other.with_context(|| format!("cannot read {name}"))?,
        };
        opening.extend(chunk[..length].iter().take(4 - opening.len()));
        // A marker in UTF-8 would spoil the file.
        if matches!(opening[..], [0xFF, 0xFE, _, 0] | [0xFE, 0xFF, 0, _]) {
            bail!("{name} is UTF-16; convert it first, as with `iconv -f UTF-16 -t UTF-8`");
        }
        stream.push(&chunk[..length], &mut output);
        write(writer, &mut output)?;
    }
}

fn write(writer: &mut impl Write, output: &mut Vec<u8>) -> anyhow::Result<()> {
    writer.write_all(output).and_then(|()| writer.flush()).context("cannot write to stdout")?;
    output.clear();
    Ok(())
}

//! Copying to the clipboard, by both OSC 52 and a system program, since a terminal does not say which will work.

use std::io::{self, Write};
use std::process::{Command, Stdio};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;

/// OSC 52 reaches the clipboard of the machine that the person sits at, even over SSH.
pub fn ask_terminal(text: &str) -> io::Result<()> {
    io::stderr().write_all(format!("\x1b]52;c;{}\x07", BASE64_STANDARD.encode(text)).as_bytes())
}

/// For terminals that ignore OSC 52: macOS's, GNOME's, and tmux by default. Returns text for the status line.
pub fn ask_system(what: &str, text: &str) -> String {
    let set = |name| std::env::var_os(name).is_some_and(|value| !value.is_empty());
    let local = !set("SSH_TTY");
    let programs: [(bool, &[&str]); 6] = [
        (local && cfg!(target_os = "macos"), &["pbcopy"]),
        (local && (cfg!(windows) || set("WSL_DISTRO_NAME")), &["clip.exe"]),
        (set("WAYLAND_DISPLAY"), &["wl-copy"]),
        (set("DISPLAY"), &["xclip", "-selection", "clipboard"]),
        (set("DISPLAY"), &["xsel", "--clipboard", "--input"]),
        (set("TMUX"), &["tmux", "load-buffer", "-w", "-"]),
    ];
    if programs.iter().any(|(fits, command)| *fits && feed(command, text).unwrap_or(false)) {
        format!("Copied the {what}")
    } else {
        format!("Sent the {what} to your terminal's clipboard")
    }
}

fn feed(command: &[&str], text: &str) -> io::Result<bool> {
    let mut child = Command::new(command[0])
        .args(&command[1..])
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn()?;
    let written = child.stdin.take().is_some_and(|mut stdin| stdin.write_all(text.as_bytes()).is_ok());
    Ok(child.wait()?.success() && written)
}

//! Taking over the terminal, and giving it back however we end.

use std::io::{self, BufWriter, IsTerminal, Stderr, Write};
use std::mem::ManuallyDrop;
use std::sync::Once;
use std::sync::atomic::{AtomicBool, Ordering};

use ratatui::backend::CrosstermBackend;
use ratatui::crossterm::event::{
    DisableBracketedPaste, EnableBracketedPaste, KeyCode, KeyEvent, KeyModifiers,
};
use ratatui::crossterm::terminal::{self, EnterAlternateScreen, LeaveAlternateScreen};
use ratatui::crossterm::{cursor, execute};
use ratatui::style::{Color, Style};
use ratatui::{Frame, Terminal};

static TAKEN: AtomicBool = AtomicBool::new(false);
/// Whether the window has a title of ours.
static TITLED: AtomicBool = AtomicBool::new(false);

/// Whether we run on a terminal that can hold the console.
pub fn available() -> bool {
    io::stdin().is_terminal()
        && io::stderr().is_terminal()
        && std::env::var_os("TERM").is_none_or(|term| term != "dumb")
        && platform::in_foreground(&io::stdin())
        && terminal::size().is_ok_and(|(columns, rows)| columns > 0 && rows > 0)
}

/// Raw mode turns Ctrl+C into a key.
pub fn is_interrupt(key: KeyEvent) -> bool {
    key.code == KeyCode::Char('c') && key.modifiers.contains(KeyModifiers::CONTROL)
}

/// The whole terminal, in raw mode. It is drawn on stderr, since stdout may carry `--json`.
pub struct Screen {
    // Its destructor reports to stderr, which panics once the terminal has hung up.
    terminal: ManuallyDrop<Terminal<CrosstermBackend<BufWriter<Stderr>>>>,
    colour: bool,
}

impl Screen {
    pub fn enter() -> io::Result<Self> {
        static HOOK: Once = Once::new();
        HOOK.call_once(|| {
            let report = std::panic::take_hook();
            std::panic::set_hook(Box::new(move |panic| {
                restore();
                report(panic);
            }));
        });
        let output = BufWriter::with_capacity(64 << 10, io::stderr());
        let screen = Self {
            terminal: ManuallyDrop::new(Terminal::new(CrosstermBackend::new(output))?),
            colour: std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty()),
        };
        terminal::enable_raw_mode()?;
        TAKEN.store(true, Ordering::SeqCst);
        execute!(io::stderr(), EnterAlternateScreen, terminal::Clear(terminal::ClearType::All))?;
        // Pasted text then arrives as one event, and not as keys that could answer a prompt.
        let _ = execute!(io::stderr(), EnableBracketedPaste);
        Ok(screen)
    }

    /// Renders a frame in memory, and only then writes what changed.
    pub fn draw(&mut self, render: impl FnOnce(&mut Frame<'_>)) -> io::Result<()> {
        if !TAKEN.load(Ordering::SeqCst) {
            return Err(io::Error::other("the terminal was given back"));
        }
        self.terminal.draw(|frame| {
            render(frame);
            if !self.colour {
                let area = frame.area();
                frame.buffer_mut().set_style(area, Style::new().fg(Color::Reset).bg(Color::Reset));
            }
        })?;
        Ok(())
    }

    /// Gives the window a title, which must hold no control character, or gives it back its own.
    pub fn set_title(&mut self, title: Option<&str>) -> io::Result<()> {
        let Some(title) = title else { return restore_title() };
        // This is xterm's stack of titles, which most terminals have.
        let push = if TITLED.swap(true, Ordering::SeqCst) { "" } else { "\x1b[22;2t" };
        io::stderr().write_all(format!("{push}\x1b]2;{title}\x07").as_bytes())
    }

    /// Makes the next frame a whole one, to wipe what another program wrote.
    pub fn invalidate(&mut self) -> io::Result<()> {
        let area = self.terminal.size()?.into();
        self.terminal.resize(area)
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        restore();
    }
}

fn restore_title() -> io::Result<()> {
    if TITLED.swap(false, Ordering::SeqCst) {
        // A terminal with no stack is left with an empty title, for which it shows its default.
        io::stderr().write_all(b"\x1b]2;\x07\x1b[23;2t")?;
    }
    Ok(())
}

fn restore() {
    let _ = restore_title();
    if TAKEN.swap(false, Ordering::SeqCst) {
        let _ = execute!(io::stderr(), DisableBracketedPaste);
        let _ = execute!(io::stderr(), LeaveAlternateScreen, cursor::Show);
        let _ = terminal::disable_raw_mode();
    }
}

#[cfg(unix)]
pub mod platform {
    use std::fs::File;
    use std::os::fd::AsFd;

    use rustix::termios::{QueueSelector, tcflush, tcgetpgrp};

    pub const KEYBOARD: &str = "/dev/tty";
    pub const DISPLAY: &str = "/dev/tty";

    /// A background job must not read its terminal: the system would suspend it, and so the share.
    pub fn in_foreground(terminal: &impl AsFd) -> bool {
        tcgetpgrp(terminal).is_ok_and(|group| group == rustix::process::getpgrp())
    }

    pub fn discard_typed_input(keyboard: &File) {
        let _ = tcflush(keyboard, QueueSelector::IFlush);
    }
}

#[cfg(windows)]
pub mod platform {
    use std::fs::File;
    use std::time::Duration;

    use ratatui::crossterm::event;

    pub const KEYBOARD: &str = "CONIN$";
    pub const DISPLAY: &str = "CONOUT$";

    pub fn in_foreground<T>(_terminal: &T) -> bool {
        true
    }

    pub fn discard_typed_input(_keyboard: &File) {
        while event::poll(Duration::ZERO).unwrap_or(false) && event::read().is_ok() {}
    }
}

//! Asking for approval without the console: one question at a time, on the controlling terminal.

use std::fmt::Write as _;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Write};
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread;
use std::time::Instant;

use mcpwire_engine::{Answer, Approval};
use mcpwire_runtime_smol::{Operator, Order, Question};

use super::attention::Bell;
use super::page::Page;
use super::prompts::{Prompts, SETTLE};
use super::terminal::platform;
use crate::audit::Spool;
use crate::service::UNATTENDED;
use crate::text::visible;

/// Asks each question on the terminal, from a thread of its own. With no terminal the operator is
/// dropped, which denies them all.
pub fn ask_plainly(operator: Operator, printer: Spool) {
    let Ok((keyboard, display)) = open_terminal() else { return };
    let (events, inbox) = mpsc::channel();
    let (forward, questions) = (events.clone(), operator.questions.clone());
    thread::spawn(move || {
        while let Ok(question) = questions.recv_blocking()
            && forward.send(Event::Question(question)).is_ok()
        {}
        let _ = forward.send(Event::Ended);
    });
    thread::spawn(move || {
        let (prompts, bell) = (Prompts::default(), Bell::default());
        let mut asker =
            Asker { operator, keyboard, display, prompts, bell, events, inbox, is_reading: false };
        let _ = asker.run(&printer);
        asker.operator.questions.close();
    });
}

/// Whether there is a terminal to ask on.
pub fn can_ask() -> bool {
    open_terminal().is_ok()
}

fn open_terminal() -> io::Result<(File, File)> {
    if std::env::var_os(UNATTENDED).is_some_and(|value| !value.is_empty()) {
        return Err(io::Error::other("nobody is watching the terminal"));
    }
    Ok((File::open(platform::KEYBOARD)?, File::options().write(true).open(platform::DISPLAY)?))
}

enum Event {
    Question(Question),
    /// A line and when it was entered. It is empty at the end of input.
    Line(Vec<u8>, Instant),
    Ended,
}

struct Asker {
    operator: Operator,
    keyboard: File,
    display: File,
    prompts: Prompts,
    bell: Bell,
    events: Sender<Event>,
    inbox: Receiver<Event>,
    /// The terminal is read only for an answer, so that a job in the background is not stopped.
    is_reading: bool,
}

impl Asker {
    fn run(&mut self, printer: &Spool) -> io::Result<()> {
        loop {
            let Some(approval) = self.prompts.first().cloned() else {
                match self.next_event() {
                    Event::Question(question) => drop(self.prompts.handle(question)),
                    Event::Line(..) => {}
                    Event::Ended => return Ok(()),
                }
                continue;
            };
            let id = approval.id;
            // The lines of other calls would push the question off the screen.
            let _hold = printer.hold();
            if let Some(answer) = self.ask(&approval)? {
                let _ = self.operator.orders.try_send(Order::Answer(id, answer));
            }
            self.prompts.handle(Question::Withdraw(id));
        }
    }

    /// `None` if the question was withdrawn.
    fn ask(&mut self, approval: &Approval) -> io::Result<Option<Answer>> {
        while let Ok(event) = self.inbox.try_recv() {
            self.is_reading &= !matches!(event, Event::Line(..));
            if self.withdraws(event) {
                return Ok(None);
            }
        }
        if !platform::in_foreground(&self.keyboard) {
            return Ok(Some(Answer::No));
        }
        let tool = visible(&approval.tool);
        self.display.write_all(described(approval).as_bytes())?;
        self.bell.ring(&mut self.display, Instant::now())?;
        thread::sleep(SETTLE);
        loop {
            platform::discard_typed_input(&self.keyboard);
            let asked = Instant::now();
            write!(self.display, "Allow {tool}? y = yes, n [REASON] = no, a = always, then Enter: ")?;
            let line = loop {
                self.read_line()?;
                match self.next_event() {
                    Event::Line(line, at) if at >= asked => break line,
                    event => {
                        if self.withdraws(event) {
                            writeln!(self.display, "\nThe call to {tool} no longer waits for an answer.")?;
                            return Ok(None);
                        }
                    }
                }
            };
            if let Some(answer) = answer_in(&String::from_utf8_lossy(&line)) {
                return Ok(Some(answer));
            }
        }
    }

    /// Takes in an event that is no answer, and says whether the first question is gone with it.
    fn withdraws(&mut self, event: Event) -> bool {
        match event {
            Event::Question(question) => self.prompts.handle(question).is_some(),
            Event::Line(..) => false,
            Event::Ended => {
                self.prompts = Prompts::default();
                let _ = self.events.send(Event::Ended);
                true
            }
        }
    }

    fn next_event(&mut self) -> Event {
        let event = self.inbox.recv().unwrap_or(Event::Ended);
        self.is_reading &= !matches!(event, Event::Line(..));
        event
    }

    fn read_line(&mut self) -> io::Result<()> {
        if !std::mem::replace(&mut self.is_reading, true) {
            let (keyboard, events) = (self.keyboard.try_clone()?, self.events.clone());
            thread::spawn(move || {
                let mut line = Vec::new();
                if BufReader::new(keyboard).read_until(b'\n', &mut line).is_err() {
                    line.clear();
                }
                events.send(Event::Line(line, Instant::now()))
            });
        }
        Ok(())
    }
}

/// What a typed line says, if anything. The end of input, which is an empty line, says no.
fn answer_in(line: &str) -> Option<Answer> {
    let (word, reason) = line.trim().split_once([' ', ',', ':']).unwrap_or((line.trim(), ""));
    match (word.to_ascii_lowercase().as_str(), reason.trim()) {
        ("y" | "yes", "") => Some(Answer::Yes),
        ("a" | "always", "") => Some(Answer::Always),
        ("n" | "no" | "\x1b", "") => Some(Answer::No),
        ("n" | "no", reason) => Some(Answer::NoBecause(reason.into())),
        _ => line.is_empty().then_some(Answer::No),
    }
}

/// Each row of the guest's text starts with a bar, so that none can be mistaken for a line of ours.
fn described(approval: &Approval) -> String {
    let columns = ratatui::crossterm::terminal::size().map_or(0, |(columns, _)| columns);
    let mut page = Page::new(if columns == 0 { 80 } else { columns }.saturating_sub(4));
    page.line(0, 0).exact(&approval.tool, Default::default());
    page.json(&approval.arguments);
    let mut text = match &approval.guest {
        Some(guest) => format!("\n{} asks to call, on {}:\n", visible(guest), visible(&approval.server)),
        None => format!("\nGuest {} asks to call:\n", approval.connection.0),
    };
    for row in &page.rows {
        let _ = writeln!(text, "  | {row}");
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_no_takes_a_reason() {
        for line in ["n Use Drafts\n", "No, Use Drafts\r\n", " n:  Use Drafts "] {
            assert_eq!(answer_in(line), Some(Answer::NoBecause("Use Drafts".into())));
        }
        for line in ["\n", "yes but not that file\n", "a moment\n", "not now\n"] {
            assert_eq!(answer_in(line), None, "{line}");
        }
        assert_eq!(answer_in(""), Some(Answer::No));
    }
}

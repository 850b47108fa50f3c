//! A recipe's page, which a test works through from top to bottom.
//!
//! The test says on which machine each command is typed. It cannot leave out a command, a file or a config: each
//! method takes the next part of the page, and `end` fails if one is left. A `text` block after a command is compared
//! with what the command printed.

use std::collections::VecDeque;
use std::fs;
use std::process::Command;

use serde_json::Value;

use crate::machine::Machine;
use crate::pages::{self, Part};
use crate::reader::assert_stays_on_loopback;
use crate::support::{Finished, Running, eventually};

const TICKET_LENGTH: usize = "wire://".len() + 64;

pub struct Recipe {
    parts: VecDeque<Part>,
    /// Text on the page, and what stands in its place here.
    stand_ins: Vec<(&'static str, String)>,
    /// The latest ticket that a command printed.
    ticket: String,
    bootstrap: String,
    _node: (Running, Machine),
}

impl Recipe {
    pub fn open(name: &str) -> Self {
        let page = fs::read_to_string(pages::root().join(format!("docs/guides/{name}.md"))).unwrap();
        let mut parts = VecDeque::from(pages::parts(&page));
        let is_installed =
            matches!(parts.pop_front(), Some(Part::Command(line)) if crate::is_run_elsewhere(&line));
        assert!(is_installed, "a recipe starts by installing mcpwire");
        let machine = Machine::new("none");
        let (node, bootstrap) = machine.home.node();
        Self { parts, stand_ins: Vec::new(), ticket: String::new(), bootstrap, _node: (node, machine) }
    }

    pub fn machine(&self) -> Machine {
        Machine::new(&self.bootstrap)
    }

    pub fn stand_in(&mut self, written: &'static str, real: &str) {
        self.stand_ins.push((written, real.into()));
    }

    /// The next command, which starts with `start` once any variables are set.
    #[track_caller]
    pub fn command(&mut self, machine: &Machine, start: &str) -> Command {
        let line = match self.parts.pop_front() {
            Some(Part::Command(line)) => self.fill_in(&line, machine).replace("TICKET", &self.ticket),
            other => panic!("expected `{start}`, but the page has {other:?}"),
        };
        println!("$ {line}");
        let words: Vec<_> =
            shlex::split(&line).unwrap().into_iter().skip_while(|word| word.contains('=')).collect();
        assert!(words.join(" ").starts_with(start), "expected `{start}`, but the page has `{line}`");
        if machine.entrance.is_empty() {
            assert_stays_on_loopback(&words);
        }
        machine.typed(&line)
    }

    #[track_caller]
    pub fn start(&mut self, machine: &Machine, start: &str) -> Running {
        Running::start(self.command(machine, start))
    }

    /// Runs the next command to its end, and gives all that it printed.
    #[track_caller]
    pub fn run(&mut self, machine: &Machine, start: &str) -> String {
        let running = self.start(machine, start);
        self.succeeded(machine, running.finish())
    }

    /// Checks the command that was started last, and gives all that it printed.
    #[track_caller]
    pub fn succeeded(&mut self, machine: &Machine, finished: Finished) -> String {
        let printed = finished.stdout + &finished.stderr;
        assert!(finished.status.success(), "{printed}");
        if matches!(self.parts.front(), Some(Part::Block { language, .. }) if language == "text") {
            for shown in self.block(machine, "text").lines() {
                assert!(
                    printed.lines().any(|line| resembles(shown, line)),
                    "no line like {shown:?} in:\n{printed}"
                );
            }
        }
        if let Some(ticket) = ticket_in(&printed) {
            self.ticket = ticket;
        }
        printed
    }

    /// Starts the next command, a `share`, and waits for its ticket.
    #[track_caller]
    pub fn share(&mut self, machine: &Machine) -> Running {
        let share = self.start(machine, "mcpwire share");
        share.wait_for_stderr("wire://");
        self.ticket = eventually("the whole ticket", || ticket_in(&share.stderr()));
        share
    }

    /// The next part, which is a block in this language.
    #[track_caller]
    pub fn block(&mut self, machine: &Machine, expected: &str) -> String {
        match self.parts.pop_front() {
            Some(Part::Block { language, text }) if language == expected => self.fill_in(&text, machine),
            other => panic!("expected a block of {expected}, but the page has {other:?}"),
        }
    }

    /// Saves the next block, which is in the language that `file` ends with.
    #[track_caller]
    pub fn save(&mut self, machine: &Machine, file: &str) {
        let text = self.block(machine, file.rsplit('.').next().unwrap());
        machine.home.write(file, text);
    }

    /// Checks that the next block shows this client config, less the flags that only this test's machines need.
    #[track_caller]
    pub fn shows(&mut self, machine: &Machine, config: &str) {
        let shown = self.block(machine, "json").replace("wire://TICKET", &self.ticket);
        let mut written = machine.config(config);
        for entry in written["mcpServers"].as_object_mut().unwrap().values_mut() {
            let arguments = entry["args"].as_array_mut().unwrap();
            let is_local = |pair: &[Value]| pair[0] == "--search-path" || pair[1] == *self.bootstrap;
            while let Some(at) = arguments.windows(2).position(is_local) {
                arguments.drain(at..at + 2);
            }
        }
        assert_eq!(written, serde_json::from_str::<Value>(&shown).unwrap());
    }

    /// Runs a command that is not on the page, to see what the page's commands did.
    pub fn try_out(&self, machine: &Machine, line: &str) -> Finished {
        Running::start(machine.typed(&line.replace("TICKET", &self.ticket))).finish()
    }

    pub fn end(self) {
        assert!(self.parts.is_empty(), "the test has not followed {:?}", self.parts);
    }

    fn fill_in(&self, text: &str, machine: &Machine) -> String {
        let text = text.replace("/.cargo/bin/", "/bin/").replace("/home/me/", &machine.home.path(""));
        self.stand_ins.iter().fold(text, |text, (written, real)| text.replace(written, real))
    }
}

fn ticket_in(text: &str) -> Option<String> {
    text[text.find("wire://")?..].get(..TICKET_LENGTH).map(String::from)
}

/// Whether a printed line is the one that a page shows. Spacing, times and ids may differ, and `…` stands for any text.
fn resembles(shown: &str, printed: &str) -> bool {
    let varies = |word: &str| {
        let is_time = word.starts_with(|c: char| c.is_ascii_digit()) && word.contains([':', '-', 's']);
        is_time || (word.len() == 12 && word.chars().all(|c| c.is_ascii_hexdigit()))
    };
    let steady = |line: &str| Vec::from_iter(line.split_whitespace().filter(|word| !varies(word))).join(" ");
    matches_with_gaps(&steady(shown), &steady(printed))
}

fn matches_with_gaps(pattern: &str, text: &str) -> bool {
    let Some((start, rest)) = pattern.split_once('…') else { return pattern == text };
    let Some(text) = text.strip_prefix(start) else { return false };
    (0..=text.len()).filter_map(|at| text.get(at..)).any(|tail| matches_with_gaps(rest, tail))
}

#[test]
fn a_shown_line_must_match_but_for_times_and_ids() {
    let shown = "bbd4202c8bc4  2027-01-02 1.1s  wrap  3  npx …";
    assert!(resembles(shown, "0123456789ab 2031-05-06 12ms wrap 3 npx -y server"));
    assert!(!resembles(shown, "0123456789ab 2031-05-06 12ms wrap 4 npx -y server"));
    assert!(!resembles("Revenue: 42", "Revenue: 421"));
}

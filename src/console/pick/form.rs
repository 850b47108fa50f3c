//! The answers so far, and the flags that they come to.

use ratatui::crossterm::event::{KeyCode, KeyEvent};

use super::Tool;
use super::grants::Grants;
use crate::console::field::Field;
use crate::console::page::{Scroll, moved};
use crate::install::wrap::flag as flag_words;
use crate::text::visible;

pub struct Form<'a> {
    /// Each tool, and whether it is ticked.
    pub tools: Vec<(&'a Tool, bool)>,
    pub questions: Vec<Question>,
    /// Whether the checklist is done, and the questions are shown.
    pub is_asking: bool,
    /// The row of the checklist, or the question.
    pub cursor: usize,
    pub scroll: Scroll,
    pub height: usize,
    /// Why the last key did nothing.
    pub complaint: Option<String>,
    /// The name of the share file to write, while it is being typed.
    pub file_name: Option<Field>,
    pub grants: Grants,
}

pub struct Question {
    pub label: &'static str,
    pub help: &'static str,
    pub choices: &'static [(&'static str, Flag)],
    pub chosen: usize,
}

/// What a choice adds to the command line.
pub enum Flag {
    None,
    Switch(&'static str),
    /// This flag, with the choice's own label as its value.
    Labelled(&'static str),
    /// `--confirm-tool`, for each ticked tool that is not read-only.
    ConfirmWrites,
    /// The sandbox, with the paths that the command names.
    Sandbox {
        may_write: bool,
    },
    /// `--net all`, if there is a sandbox.
    OpenNetwork,
}

pub enum Step {
    Stay,
    Cancel,
    Done,
    /// Write a share file of this name, and share nothing now.
    Save(String),
}

const TTL: Flag = Flag::Labelled("--ttl");
const CALLS: Flag = Flag::Labelled("--max-calls");
const GUESTS: Flag = Flag::Labelled("--max-guests");

const QUESTIONS: [Question; 7] = [
    Question {
        label: "Redact",
        help: "Credentials are keys, tokens and passwords. All adds card numbers and e-mail addresses.",
        choices: &[
            ("all", Flag::Switch("--redact-secrets")),
            ("credentials", Flag::None),
            ("nothing", Flag::Switch("--no-redact")),
        ],
        chosen: 0,
    },
    Question {
        label: "Ask me before",
        help: "A call waits until you allow it. A write is a call to any tool that is not marked read-only.",
        choices: &[
            ("writes", Flag::ConfirmWrites),
            ("every call", Flag::Switch("--confirm")),
            ("never", Flag::None),
        ],
        chosen: 0,
    },
    Question {
        label: "Time limit",
        help: "The share ends, and its ticket stops working, after this time.",
        choices: &[("10m", TTL), ("30m", TTL), ("1h", TTL), ("4h", TTL), ("24h", TTL), ("none", Flag::None)],
        chosen: 1,
    },
    Question {
        label: "Call limit",
        help: "The share ends after this many tool calls, counted over all guests.",
        choices: &[("1", CALLS), ("10", CALLS), ("100", CALLS), ("1000", CALLS), ("none", Flag::None)],
        chosen: 4,
    },
    Question {
        label: "Guests at once",
        help: "Each guest gets a server process of its own. Some clients connect twice as they start.",
        choices: &[("2", GUESTS), ("4", GUESTS), ("8", GUESTS), ("32", Flag::None)],
        chosen: 3,
    },
    Question {
        label: "Sandbox",
        help: "In a sandbox the server reaches none of your files but those that its command names, which are listed above.",
        choices: &[
            ("off", Flag::None),
            ("read-only", Flag::Sandbox { may_write: false }),
            ("read-write", Flag::Sandbox { may_write: true }),
        ],
        chosen: 0,
    },
    Question {
        label: "Sandbox network",
        help: "Whether a sandboxed server may use the network. To allow only some hosts, use --net HOSTS.",
        choices: &[("none", Flag::None), ("all", Flag::OpenNetwork)],
        chosen: 0,
    },
];

/// Whether `--allow` can name this tool and no other. It splits at commas, trims, and reads `*` as any text.
pub fn can_be_named(tool: &Tool) -> bool {
    let name = tool.name.as_str();
    !name.is_empty() && !name.contains([',', '*']) && name.trim() == name && visible(name) == name
}

impl<'a> Form<'a> {
    /// A question is left out if one of its flags is `settled`. `--sandbox` stands for both of the sandbox's questions.
    pub fn new(tools: &'a [Tool], settled: &[&str], grants: Grants) -> Self {
        let is_settled = |question: &Question| {
            question.choices.iter().any(|(_, flag)| match flag {
                Flag::Labelled(flag) | Flag::Switch(flag) => settled.contains(flag),
                Flag::Sandbox { .. } | Flag::OpenNetwork => settled.contains(&"--sandbox"),
                Flag::None | Flag::ConfirmWrites => false,
            })
        };
        Self {
            tools: tools.iter().map(|tool| (tool, tool.read_only && can_be_named(tool))).collect(),
            questions: QUESTIONS.into_iter().filter(|question| !is_settled(question)).collect(),
            is_asking: tools.is_empty(),
            cursor: 0,
            scroll: Scroll::default(),
            height: 0,
            complaint: None,
            file_name: None,
            grants,
        }
    }

    pub fn handle_key(&mut self, event: KeyEvent) -> Step {
        self.complaint = None;
        let key = event.code;
        if let Some(name) = &mut self.file_name {
            match key {
                KeyCode::Esc => self.file_name = None,
                KeyCode::Enter if !name.text().is_empty() => return Step::Save(name.text().into()),
                _ => name.handle_key(event),
            }
            return Step::Stay;
        }
        let rows = if self.is_asking { self.questions.len() } else { self.tools.len() };
        match key {
            KeyCode::Char('q') => return Step::Cancel,
            KeyCode::Esc if !self.is_asking || self.tools.is_empty() => return Step::Cancel,
            KeyCode::Enter | KeyCode::Char('s')
                if let Some(obstacle) =
                    self.grants.obstacle().filter(|_| self.is_asking && self.is_sandboxed()) =>
            {
                self.complaint = Some(format!("This server cannot run in the sandbox: {obstacle}."));
            }
            KeyCode::Char('s') if self.is_asking => self.file_name = Some(Field("share.toml".into())),
            KeyCode::Enter if self.is_asking => return Step::Done,
            KeyCode::Enter if self.ticked().next().is_none() => {
                self.complaint = Some("Tick at least one tool, with Space.".into());
            }
            KeyCode::Enter | KeyCode::Esc => (self.is_asking, self.cursor) = (!self.is_asking, 0),
            _ if let Some(row) = moved(self.cursor, key, self.height) => self.cursor = row.min(rows - 1),
            _ if self.is_asking => self.choose(key),
            _ => self.tick(key),
        }
        Step::Stay
    }

    fn tick(&mut self, key: KeyCode) {
        for (row, (tool, ticked)) in self.tools.iter_mut().enumerate() {
            let wanted = match key {
                KeyCode::Char(' ') if row == self.cursor => !*ticked,
                KeyCode::Char('a') => true,
                KeyCode::Char('n') => false,
                KeyCode::Char('r') => tool.read_only,
                _ => continue,
            };
            *ticked = wanted && can_be_named(tool);
            if wanted && !*ticked {
                self.complaint = Some(
                    "A tool marked [-] cannot be ticked, because --allow would read its name as a pattern."
                        .into(),
                );
            }
        }
    }

    fn choose(&mut self, key: KeyCode) {
        let question = &mut self.questions[self.cursor];
        let count = question.choices.len();
        question.chosen = match key {
            KeyCode::Left | KeyCode::Char('h') => question.chosen.saturating_sub(1),
            KeyCode::Right | KeyCode::Char('l') => (question.chosen + 1).min(count - 1),
            KeyCode::Char(' ') => (question.chosen + 1) % count,
            _ => question.chosen,
        };
    }

    pub fn ticked(&self) -> impl Iterator<Item = &Tool> {
        self.tools.iter().filter(|(_, ticked)| *ticked).map(|(tool, _)| *tool)
    }

    fn is_sandboxed(&self) -> bool {
        self.questions
            .iter()
            .any(|question| matches!(question.choices[question.chosen].1, Flag::Sandbox { .. }))
    }

    /// Tools are always named, so that one which the server adds later stays closed.
    pub fn flags(&self) -> Vec<String> {
        let mut flags = naming("--allow", self.ticked());
        for question in &self.questions {
            let mut writers = self.ticked().filter(|tool| !tool.read_only).peekable();
            match question.choices[question.chosen] {
                (_, Flag::Switch(flag)) => flags.push(flag.into()),
                (value, Flag::Labelled(flag)) => flags.extend([flag.into(), value.into()]),
                (_, Flag::ConfirmWrites) if writers.peek().is_some() => {
                    flags.extend(naming("--confirm-tool", writers));
                }
                (_, Flag::Sandbox { may_write }) => flags.extend(self.grants.flags(may_write)),
                (_, Flag::OpenNetwork) if self.is_sandboxed() => flags.extend(["--net".into(), "all".into()]),
                (_, Flag::ConfirmWrites | Flag::OpenNetwork | Flag::None) => {}
            }
        }
        flags
    }
}

fn naming<'a>(flag: &str, tools: impl Iterator<Item = &'a Tool>) -> Vec<String> {
    flag_words(flag, &tools.map(|tool| tool.name.as_str()).collect::<Vec<_>>().join(","))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn flags(tools: &[(&str, bool)], keys: &str) -> String {
        let tool =
            |&(name, read_only): &(&str, bool)| Tool { name: name.into(), read_only, ..Tool::default() };
        let tools: Vec<_> = tools.iter().map(tool).collect();
        let mut form = Form::new(&tools, &[], Grants::default());
        for key in keys.chars() {
            form.handle_key(if key == '\n' { KeyCode::Enter } else { KeyCode::Char(key) }.into());
        }
        form.flags().join(" ")
    }

    #[test]
    fn read_only_tools_start_ticked_and_a_ticked_writer_needs_approval() {
        let tools = [("read", true), ("write", false), ("list", true)];
        assert_eq!(flags(&tools, ""), "--allow read,list --redact-secrets --ttl 30m");
        assert_eq!(
            flags(&tools, "j "),
            "--allow read,write,list --redact-secrets --confirm-tool write --ttl 30m"
        );
        assert_eq!(
            flags(&tools, "n \nljljljhjh"),
            "--allow read --confirm --ttl 1h --max-calls 1000 --max-guests 8"
        );
    }

    #[test]
    fn redaction_is_turned_off_only_by_choosing_nothing() {
        assert_eq!(flags(&[("read", true)], "\nl"), "--allow read --ttl 30m");
        assert_eq!(flags(&[("read", true)], "\nll"), "--allow read --no-redact --ttl 30m");
        assert_eq!(
            Form::new(&[], &["--redact-secrets"], Grants::default()).flags(),
            ["--allow", "", "--ttl", "30m"]
        );
    }

    #[test]
    fn the_network_is_a_choice_only_inside_a_sandbox() {
        let last = |keys| flags(&[("read", true)], keys).split_once("30m").unwrap().1.to_owned();
        assert_eq!(last("\njjjjjjl"), "");
        assert_eq!(last("\njjjjjl"), " --sandbox");
        assert_eq!(last("\njjjjjljl"), " --sandbox --net all");
        assert_eq!(Form::new(&[], &["--sandbox"], Grants::default()).questions.len(), QUESTIONS.len() - 2);
    }

    #[test]
    fn a_limit_that_is_already_set_is_not_asked_for() {
        assert_eq!(
            Form::new(&[], &["--ttl"], Grants::default()).flags(),
            ["--allow", "", "--redact-secrets"]
        );
    }

    #[test]
    fn a_name_cannot_widen_the_list_or_pass_for_a_flag() {
        let tools = [("*", true), ("a,write", true), (" write", true), ("\x1b[2J", true), ("--audit", true)];
        for keys in ["", "a", "r", " j j j "] {
            assert_eq!(flags(&tools, keys), "--allow=--audit --redact-secrets --ttl 30m");
        }
    }
}

//! A role and rules drawn at random, with what they allow written a second time, apart from the engine.

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use mcpwire_engine::redact::{self, Redactor};
use mcpwire_engine::rules::{
    ArgumentRule, Condition, Glob, Pin, PinMode, Pins, Quota, Rules, Section, SharedRedactor,
};
use mcpwire_engine::{Lifetime, Settings};
use serde_json::{Value, json};

use super::script::{self, Choices};

static REDACTOR: LazyLock<SharedRedactor> =
    LazyLock::new(|| Redactor::new(&redact::Rules::default()).unwrap().into());

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// Two connections of one principal.
    Share,
    /// Two principals, each with a connection.
    Lasting,
    Wrap,
    Join,
}

impl Role {
    pub fn settings(self) -> Settings {
        let settings = match self {
            Self::Share => Settings::share(),
            Self::Lasting => Settings { lifetime: Lifetime::Unlimited, ..Settings::share() },
            Self::Wrap => Settings::wrap(),
            Self::Join => Settings::join(),
        };
        Settings { max_message: script::MAX_MESSAGE, ..settings }
    }

    pub fn has_guests(self) -> bool {
        matches!(self, Self::Share | Self::Lasting)
    }
}

/// An opening list, which is absent, empty, or has the usual entries.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Opening {
    Absent,
    Empty,
    Usual,
}

#[derive(Clone, Copy, Debug)]
pub struct Spec {
    pub tools: Opening,
    pub resources: Opening,
    pub prompts: Opening,
    /// How `denied`, `asks` and `checked` are spelled in their rules, if they have one.
    deny: Option<&'static str>,
    confirm: Option<&'static str>,
    check: Option<&'static str>,
    read_only: bool,
    pub pinned: bool,
    pub redacts: bool,
    /// Whether `open` and `asks` have their secrets put back.
    pub restores: bool,
}

impl Spec {
    pub fn draw(choices: &mut Choices<'_>) -> Self {
        use Opening::*;
        let mut opening =
            || choices.pick(&[Absent, Usual, Absent, Usual, Absent, Usual, Absent, Empty]).unwrap();
        let (tools, resources, prompts) = (opening(), opening(), opening());
        let mut spelling =
            |right, wrong| choices.pick(&[Some(right), None, Some(right), Some(wrong)]).unwrap();
        let (deny, confirm, check) =
            (spelling("denied", "deneid"), spelling("asks", "as-ks"), spelling("checked", "cheked"));
        let [read_only, pinned] = [4, 4].map(|odds| choices.below(odds) == 1);
        let (redacts, restores) =
            choices.pick(&[(false, false), (true, false), (false, false), (true, true)]).unwrap();
        Self { tools, resources, prompts, deny, confirm, check, read_only, pinned, redacts, restores }
    }

    pub fn rules(&self) -> Rules {
        let open = |opening, usual| match opening {
            Opening::Absent => None,
            Opening::Empty => Some(Vec::new()),
            Opening::Usual => Some(Glob::list(usual)),
        };
        let check =
            |tool| Arc::new(ArgumentRule::new(Glob::list(tool), "limit", vec![Condition::max(10.0)])) as _;
        Rules {
            allow: open(self.tools, "open,asks,denied,checked,writer,changed"),
            // With no rule at all, `wrap` judges nothing.
            deny: Glob::list(self.deny.unwrap_or("no_such_thing")),
            allow_resources: open(self.resources, "memo://open/*"),
            allow_prompts: open(self.prompts, "open,changed"),
            read_only: self.read_only,
            pins: self.pinned.then(pins),
            checks: self.check.into_iter().map(check).collect(),
            confirm: Glob::list(self.confirm.unwrap_or_default()),
            redactor: self.redacts.then(|| REDACTOR.clone()),
            restore_in: Glob::list(if self.restores { "open,asks" } else { "" }),
            are_names_checked: false,
        }
    }

    pub fn shows_tool(&self, name: &str) -> bool {
        let is_known = script::TOOLS.contains(&name);
        let is_listed = match self.tools {
            Opening::Absent => true,
            Opening::Empty => false,
            Opening::Usual => is_known && name != "unlisted",
        };
        let is_hidden = (self.deny.is_some() && script::fold(name) == "denied")
            || (self.read_only && (name == "writer" || !is_known))
            || (self.pinned && (name == "changed" || !is_known));
        is_listed && !is_hidden
    }

    pub fn allows_call(&self, name: &str, arguments: &Value) -> bool {
        let is_over = self.check.is_some()
            && script::fold(name) == "checked"
            && arguments["limit"].as_f64().is_none_or(|limit| limit > 10.0);
        self.shows_tool(name) && !is_over
    }

    pub fn asks_about(&self, name: &str) -> bool {
        self.confirm.is_some() && script::fold(name) == "asks"
    }

    pub fn shows_resource(&self, uri: &str) -> bool {
        match self.resources {
            Opening::Absent => self.tools == Opening::Absent,
            Opening::Empty => false,
            Opening::Usual => uri.starts_with("memo://open/") && !uri.contains("/../"),
        }
    }

    pub fn shows_prompt(&self, name: &str) -> bool {
        let is_listed = match self.prompts {
            Opening::Absent => self.tools == Opening::Absent,
            Opening::Empty => false,
            Opening::Usual => matches!(name, "open" | "changed"),
        };
        is_listed && !(self.pinned && name == "changed")
    }
}

/// Everything as the server shows it, but for `changed` and the instructions.
fn pins() -> Arc<Pins> {
    let pin = |definition| vec![Pin { revision: None, definition }];
    let section = |kind: &str, names: &[&str]| {
        let original =
            |name: &str| script::definition(if name == "changed" { "earlier" } else { kind }, name);
        names.iter().map(|&name| (name.to_owned(), pin(original(name)))).collect()
    };
    let accepted = [
        (Section::Tools, section("tool", &script::TOOLS)),
        (Section::Prompts, section("prompt", &script::PROMPTS)),
        (Section::Instructions, [("server".to_owned(), pin(json!("earlier")))].into()),
    ];
    Arc::new(Pins { accepted: accepted.into(), mode: PinMode::Frozen })
}

pub fn draw_quota(choices: &mut Choices<'_>) -> Quota {
    Quota {
        ttl: choices.pick(&[None, Some(Duration::from_secs(60))]).unwrap(),
        max_calls: choices.pick(&[None, Some(12), Some(3)]).unwrap(),
        rate: choices.pick(&["", "4/s", "5/m"]).unwrap().parse().ok(),
    }
}

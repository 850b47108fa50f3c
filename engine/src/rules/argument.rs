//! Rules about the value of one argument.

use regex_automata::meta::Regex;

use super::path::Resolved;
use super::{Call, Glob, Rule};
use crate::wire::json::{Kind, Value};
use crate::wire::message::folds_to;

/// Requires one argument of some tools to meet every one of its conditions.
#[derive(Debug)]
pub struct ArgumentRule {
    tools: Vec<Glob>,
    name: String,
    pointer: Vec<String>,
    conditions: Vec<Condition>,
}

/// Something that a value must be. A list meets it if it has items, and each does.
#[derive(Debug)]
pub struct Condition {
    test: Test,
    /// Completes "it must be".
    wanted: String,
}

#[derive(Debug)]
enum Test {
    Under(Resolved),
    NotUnder(Resolved),
    Matches(Regex),
    NotMatches(Regex),
    OneOf(Vec<serde_json::Value>),
    Max(f64),
}

/// Why a [`Condition`] cannot be built.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ConditionError {
    /// The folder is relative.
    #[error("'{0}' is not an absolute path; write it in full, as the server sees it")]
    Relative(String),
    /// The regular expression is not valid.
    #[error("the pattern is not a valid regular expression: {0}")]
    Pattern(String),
}

impl Condition {
    /// An absolute path in `folder`, compared by whole components once `..` is resolved. Symbolic
    /// links cannot be seen from here.
    pub fn under(folder: &str) -> Result<Self, ConditionError> {
        let resolved = Resolved::new(folder).ok_or_else(|| ConditionError::Relative(folder.to_owned()))?;
        Ok(Self { test: Test::Under(resolved), wanted: format!("an absolute path under {folder}") })
    }

    /// An absolute path that no server could take for one in `folder`, as far as its text can tell.
    pub fn not_under(folder: &str) -> Result<Self, ConditionError> {
        let resolved = Resolved::new(folder).ok_or_else(|| ConditionError::Relative(folder.to_owned()))?;
        Ok(Self { test: Test::NotUnder(resolved), wanted: format!("a plain absolute path outside {folder}") })
    }

    /// A string, all of which matches `pattern`.
    pub fn matches(pattern: &str) -> Result<Self, ConditionError> {
        Ok(Self {
            test: Test::Matches(compile(pattern, r"\A(?:", r")\z")?),
            wanted: format!("a string that matches {pattern}"),
        })
    }

    /// A string, no part of which matches `pattern` in any letter case. Where a rule forbids, the wider reading is
    /// the safe one.
    pub fn not_matches(pattern: &str) -> Result<Self, ConditionError> {
        let wanted = format!("a string in which nothing matches {pattern}");
        Ok(Self { test: Test::NotMatches(compile(pattern, "(?is:", ")")?), wanted })
    }

    /// One of `values`, type included.
    pub fn one_of(values: Vec<serde_json::Value>) -> Self {
        let wanted = format!("one of {}", serde_json::Value::from(values.clone()));
        Self { test: Test::OneOf(values), wanted }
    }

    /// A number no greater than `limit`.
    pub fn max(limit: f64) -> Self {
        Self { test: Test::Max(limit), wanted: format!("a number no greater than {limit}") }
    }

    fn accepts(&self, value: Value<'_>) -> bool {
        match &self.test {
            Test::Under(folder) => value.as_str().is_some_and(|path| folder.holds(&path)),
            Test::Matches(regex) => value.as_str().is_some_and(|text| regex.is_match(text.as_ref())),
            Test::NotUnder(folder) => value.as_str().is_some_and(|path| folder.excludes(&path)),
            Test::NotMatches(regex) => value.as_str().is_some_and(|text| !regex.is_match(text.as_ref())),
            Test::OneOf(values) => {
                serde_json::from_slice(value.raw()).is_ok_and(|value| values.contains(&value))
            }
            Test::Max(limit) => value.as_f64().is_some_and(|number| number <= *limit),
        }
    }
}

fn compile(pattern: &str, before: &str, after: &str) -> Result<Regex, ConditionError> {
    // Checked alone first, or `a)|(b` would break out of what is put around it.
    regex_automata::util::syntax::parse(pattern)
        .map_err(|error| ConditionError::Pattern(error.to_string()))?;
    Regex::new(&[before, pattern, after].concat()).map_err(|error| ConditionError::Pattern(error.to_string()))
}

impl ArgumentRule {
    /// `name` is an argument's name, or a JSON pointer into the arguments.
    pub fn new(tools: Vec<Glob>, name: &str, conditions: Vec<Condition>) -> Self {
        let pointer = match name.strip_prefix('/') {
            Some(steps) => steps.split('/').map(|step| step.replace("~1", "/").replace("~0", "~")).collect(),
            None => vec![name.to_owned()],
        };
        Self { tools, name: name.to_owned(), pointer, conditions }
    }
}

impl Rule for ArgumentRule {
    fn name(&self) -> &'static str {
        "argument"
    }

    fn tools(&self) -> &[Glob] {
        &self.tools
    }

    fn describe(&self) -> String {
        let tools: Vec<_> = self.tools.iter().map(Glob::to_string).collect();
        let wanted: Vec<_> = self.conditions.iter().map(|condition| condition.wanted.as_str()).collect();
        format!("{}: '{}' must be {}", tools.join(", "), self.name, wanted.join(" and "))
    }

    fn check(&self, call: &Call<'_>) -> Result<(), String> {
        if !call.is_to(&self.tools) {
            return Ok(());
        }
        let value = call
            .arguments
            .and_then(|all| self.pointer.iter().try_fold(all, |value, step| child(value, step)));
        let meets = |condition: &Condition| match value {
            // A server may take an empty list for a missing argument, and use its default.
            Some(list) if list.kind() == Kind::Array => {
                list.items().next().is_some() && list.items().all(|item| condition.accepts(item))
            }
            Some(value) => condition.accepts(value),
            None => false,
        };
        match self.conditions.iter().find(|condition| !meets(condition)) {
            None => Ok(()),
            Some(Condition { wanted, .. }) if value.is_some() => {
                Err(format!("'{}' must be {wanted}", self.name))
            }
            Some(Condition { wanted, .. }) => {
                Err(format!("'{}' must be given once, with exactly that spelling, as {wanted}", self.name))
            }
        }
    }
}

/// `None` also if a second key could be taken for this one.
fn child<'a>(parent: Value<'a>, step: &str) -> Option<Value<'a>> {
    if parent.kind() == Kind::Array {
        return parent.items().nth(step.parse().ok()?);
    }
    let mut alike =
        parent.members().filter(|member| member.key.as_str().is_some_and(|key| folds_to(&key, step)));
    let member = alike.next()?;
    (member.key.is(step) && alike.next().is_none()).then_some(member.value)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::wire::json::{Dialect, Document};

    fn accepts(condition: &Condition, text: &str) -> bool {
        let json = serde_json::Value::from(text).to_string();
        condition.accepts(Document::parse(json.as_bytes(), Dialect::Strict).unwrap().root())
    }

    #[test]
    fn not_under_refuses_every_spelling_of_the_folder() {
        let condition = Condition::not_under("/srv/caf\u{e9}/keys").unwrap();
        for outside in ["/srv/caf\u{e9}/keystone", "/srv/cafe/keys", "/srv/caf\u{e9}", "/srv/100%.txt"] {
            assert!(accepts(&condition, outside), "{outside}");
        }
        for inside in [
            "/srv/caf\u{e9}/keys",
            "//srv/CAF\u{c9}/Keys/a",
            "/srv/cafe\u{301}/keys ",
            "/srv/caf\u{e9}/x/../keys",
            "/srv/caf\u{e9}/./keys",
            "/srv/caf%C3%A9%2fkeys",
            "/srv/caf\u{e9}/%256beys",
            "/srv/caf\u{e9}\\keys",
            "/srv/caf\u{e9}/keys\0x",
            "keys/a",
            "~/keys",
        ] {
            assert!(!accepts(&condition, inside), "{inside:?}");
        }
        let windows = Condition::not_under(r"C:\Secret Keys").unwrap();
        assert!(accepts(&windows, r"C:\Public\a"));
        for inside in ["c:/secret keys./a", r"C:\SECRET~1", r"\\?\C:\Secret Keys", "/Secret Keys"] {
            assert!(!accepts(&windows, inside), "{inside}");
        }
    }

    #[test]
    fn not_matches_refuses_a_match_anywhere_and_in_any_case() {
        let condition = Condition::not_matches(r"drop.+table|\.env$").unwrap();
        assert!(accepts(&condition, "select 1") && accepts(&condition, "/a/.env.example"));
        assert!(!accepts(&condition, "select 1; DROP\nTABLE t") && !accepts(&condition, "/a/.ENV"));
        assert!(!condition.accepts(Document::parse(b"1", Dialect::Strict).unwrap().root()));
    }
}

//! One client's config, changed in memory and then written whole or not at all.

use std::fs::File;
use std::io::Write;
use std::path::PathBuf;

use anstyle::{AnsiColor, Style};
use anyhow::{Context, bail, ensure};
use mcpwire_sandbox::follow_links;
use serde_json::Value;

use super::entry::Entry;
use super::launch::{Relaunch, Role};
use super::receipts::{Receipt, Receipts, Splice};
use super::url::Remote;
use super::{Client, Target, file, json, toml};
use crate::text::visible;

const BOM: &str = "\u{feff}";

/// A language that configs are written in. `keys` lead from the top of the file to an entry, and
/// each change returns the new text.
pub trait Format {
    fn parse(&self, text: &str) -> anyhow::Result<Value>;
    fn set(&self, text: &str, keys: &[String], entry: &Value) -> anyhow::Result<String>;
    fn remove(&self, text: &str, keys: &[String]) -> anyhow::Result<String>;
    fn relaunch(&self, text: &str, change: &Relaunch) -> anyhow::Result<String>;
    /// Sets one member of an entry, or removes it. The last of `keys` names it.
    fn set_member(&self, text: &str, keys: &[String], value: Option<&Value>) -> anyhow::Result<String>;
}

pub struct ClientConfig {
    /// As the user knows it, which may be a link.
    pub path: PathBuf,
    client: Client,
    format: &'static dyn Format,
    /// What the file held, if there was one.
    original: Option<String>,
    /// What it is to hold, less any byte order mark.
    text: String,
    /// Whether we created the file and it is now empty, so that it should be deleted.
    is_spent: bool,
    receipts: Receipts,
    /// Keeps other runs from changing any config, or the receipts, between our read and our write.
    _lock: Option<File>,
}

impl ClientConfig {
    /// Reads it in order to change it. This waits for any other `install` or `uninstall` to finish.
    pub fn open(target: &Target) -> anyhow::Result<Self> {
        // Where no lock can be made, no receipt can be saved either, and `save` says so.
        let lock = (!target.dry_run).then(Receipts::lock).and_then(Result::ok);
        Ok(Self { _lock: lock, ..Self::read(target)? })
    }

    /// Reads it only to look at it.
    pub fn read(target: &Target) -> anyhow::Result<Self> {
        let (path, client) = (target.path()?, target.client);
        let original = file::read(&path)?;
        let text = original.as_deref().unwrap_or_default().trim_start_matches(BOM).to_owned();
        let format: &dyn Format = if client == Client::Codex { &toml::Toml } else { &json::Json };
        Ok(Self {
            path,
            client,
            format,
            original,
            text,
            is_spent: false,
            receipts: Receipts::load()?,
            _lock: None,
        })
    }

    pub fn entries(&self) -> anyhow::Result<Vec<Entry>> {
        let document = self.format.parse(&self.text).with_context(|| self.left_alone())?;
        let mut entries = Vec::new();
        for section in self.client.sections(&self.path) {
            let servers = section.iter().fold(&document, |value, key| &value[key]);
            entries.extend(servers.as_object().into_iter().flatten().map(|(name, value)| {
                let keys = section.iter().chain([name]).cloned().collect();
                Entry { name: name.clone(), keys, value: value.clone(), client: self.client }
            }));
        }
        Ok(entries)
    }

    /// The entry of this name that the client would use.
    pub fn entry(&self, name: &str) -> anyhow::Result<Entry> {
        let mut entries = self.entries()?;
        if let Some(found) = entries.iter().rposition(|entry| entry.name == name) {
            return Ok(entries.swap_remove(found));
        }
        let names: Vec<_> = entries.iter().map(|entry| visible(&entry.name)).collect();
        let known = match names.as_slice() {
            [] => "It has no servers; --project or --config picks another file".into(),
            _ => format!("Its servers are: {}", names.join(", ")),
        };
        bail!("{} has no server named '{}'. {known}", self.path.display(), visible(name))
    }

    /// Adds an entry that runs us with `arguments`. Returns whether that changed anything.
    pub fn add(&mut self, name: &str, arguments: &[String], force: bool) -> anyhow::Result<bool> {
        let value = self.client.entry(&super::own_path()?, arguments);
        let Some(old) = self.entries()?.into_iter().rfind(|entry| entry.name == name) else {
            let mut keys = self.client.sections(&self.path).swap_remove(0);
            keys.push(name.into());
            self.receipts.receipts.retain(|stale| stale.file != self.path || stale.keys != keys);
            let text = self.format.set(&self.text, &keys, &value);
            return self.change(text, keys, false, None).map(|()| true);
        };
        if ["command", "args"].iter().all(|key| old.value[key] == value[key]) {
            return Ok(false);
        }
        let path = self.path.display();
        ensure!(
            force,
            "{path} already has a server named '{name}'. Pick another --name, or replace it with --force"
        );
        let text = self.format.set(&self.text, &old.keys, &value);
        let added_it = |it: &Receipt| it.file == self.path && it.keys == old.keys && !it.wrapped;
        if old.role() == Role::Share && self.receipts.receipts.iter().any(added_it) {
            // This replaces a share that we added, whose receipt still records what was there before it.
            self.text = text.with_context(|| self.left_alone())?;
        } else {
            self.change(text, old.keys, false, Some(old.value))?;
        }
        Ok(true)
    }

    /// Puts an entry behind `wrap`, with these controls in place of any that it has.
    pub fn wrap(&mut self, entry: &Entry, controls: &[String]) -> anyhow::Result<()> {
        if entry.role() == Role::Wrapped {
            self.undo(entry)?;
            let bare = self.entries()?.into_iter().find(|found| found.keys == entry.keys);
            return self.wrap(&bare.context("the entry no longer exists")?, controls);
        }
        if let Some(Ok(remote)) = Remote::of(entry) {
            let text = self.rewritten(entry, &remote.wrap(entry, &super::own_path()?, controls));
            return self.change(text, entry.keys.clone(), true, Some(entry.value.clone()));
        }
        let change = entry.launch()?.wrap(entry.keys.clone(), &super::own_path()?, controls);
        self.change(self.format.relaunch(&self.text, &change), entry.keys.clone(), true, None)
    }

    /// The text with `entry` changed to `new`. The members that are the same in both are not touched.
    fn rewritten(&self, entry: &Entry, new: &Value) -> anyhow::Result<String> {
        let names = |value: &Value| {
            value.as_object().into_iter().flat_map(|members| members.keys().cloned()).collect::<Vec<_>>()
        };
        let dropped = names(&entry.value).into_iter().filter(|name| new.get(name).is_none());
        let mut changed =
            names(new).into_iter().filter(|name| entry.value.get(name) != new.get(name)).chain(dropped);
        changed.try_fold(self.text.clone(), |text, name| {
            self.format.set_member(
                &text,
                &[&entry.keys[..], std::slice::from_ref(&name)].concat(),
                new.get(&name),
            )
        })
    }

    fn change(
        &mut self,
        text: anyhow::Result<String>,
        keys: Vec<String>,
        wrapped: bool,
        replaced: Option<Value>,
    ) -> anyhow::Result<()> {
        let text = text.with_context(|| self.left_alone())?;
        let (file, created) = (self.path.clone(), self.original.is_none());
        let splice = Splice::between(&self.text, &text);
        self.receipts.receipts.push(Receipt { file, keys, wrapped, created, replaced, splice });
        self.text = text;
        Ok(())
    }

    /// Unwraps a wrapped entry, or takes out a share. Returns whether the name is still in use.
    pub fn undo(&mut self, entry: &Entry) -> anyhow::Result<bool> {
        let unwrap = entry.launch()?.unwrap(entry.keys.clone());
        let receipts = &mut self.receipts.receipts;
        let receipt = receipts
            .iter()
            .rposition(|it| it.file == self.path && it.keys == entry.keys && it.wrapped == unwrap.is_some())
            .map(|found| receipts.remove(found));
        let replaced = receipt.as_ref().and_then(|receipt| receipt.replaced.as_ref());
        let text = match (&unwrap, replaced) {
            (Some(unwrap), original) => match Remote::unwrap(entry, original) {
                Some(by_url) => self.rewritten(entry, &by_url),
                None => self.format.relaunch(&self.text, unwrap),
            },
            (None, Some(replaced)) => self.format.set(&self.text, &entry.keys, replaced),
            (None, None) => self.format.remove(&self.text, &entry.keys),
        };
        let text = text.with_context(|| self.left_alone())?;

        // The receipt can restore the original formatting. It is used only if the result parses to the same config.
        let meaning = |text: &str| self.format.parse(text).ok().map(without_empties);
        let meant = meaning(&text);
        let exact = receipt.as_ref().and_then(|receipt| {
            receipt.splice.reversals(&self.text).find(|reversed| meaning(reversed) == meant)
        });
        self.text = exact.unwrap_or(text);
        let created = receipt.as_ref().is_some_and(|receipt| receipt.created);
        // Entries can be taken out in any order, and whichever is the last must know who made the file.
        let others = self.receipts.receipts.iter_mut().filter(|other| other.file == self.path);
        others.for_each(|other| other.created |= created);
        self.is_spent = created && holds_only(&self.text, &entry.keys[..entry.keys.len() - 1]);
        if self.is_spent {
            self.text.clear();
        }
        Ok(unwrap.is_some() || replaced.is_some())
    }

    /// Writes the file or, for a dry run, prints how it would change.
    pub fn save(&self, dry_run: bool) -> anyhow::Result<()> {
        let shown = self.path.display();
        self.format
            .parse(&self.text)
            .with_context(|| format!("the change would damage {shown}; make it by hand"))?;
        let original = self.original.as_deref().unwrap_or_default();
        let text = [if original.starts_with(BOM) { BOM } else { "" }, &self.text].concat();
        if dry_run {
            return print_difference(&shown.to_string(), original, &text);
        }
        // Some clients rewrite their config all the time.
        ensure!(
            file::read(&self.path)? == self.original,
            "{shown} changed just now, and was left alone; try again"
        );
        // Replacing the file that a link leads to keeps the link.
        let (real, _) = follow_links(&self.path);
        let written = if self.is_spent { std::fs::remove_file(&real) } else { file::replace(&real, &text) };
        written
            .with_context(|| format!("cannot write {shown} (--dry-run shows the change to make by hand)"))?;
        if let Err(error) = self.receipts.save() {
            eprintln!("warning: {error:#}, so `uninstall` cannot restore what this replaced");
        }
        Ok(())
    }

    pub fn others_can_read(&self) -> bool {
        file::others_can_read(&follow_links(&self.path).0)
    }

    fn left_alone(&self) -> String {
        format!("{} was left alone; correct it and try again", self.path.display())
    }
}

/// Whether `text` has nothing in it, not even a comment, but the empty table that `keys` lead to.
fn holds_only(text: &str, keys: &[String]) -> bool {
    let rest = keys.iter().fold(text.to_owned(), |rest, key| rest.replacen(key, "", 1));
    rest.chars().all(|character| character.is_whitespace() || "{}[]\":,".contains(character))
}

/// An empty table of servers, or an empty list of arguments, means the same as none.
fn without_empties(mut value: Value) -> Value {
    if let Value::Object(members) = &mut value {
        members.retain(|_, member| {
            *member = without_empties(member.take());
            !member.as_object().is_some_and(|it| it.is_empty())
                && !member.as_array().is_some_and(Vec::is_empty)
        });
    }
    value
}

fn print_difference(name: &str, old: &str, new: &str) -> anyhow::Result<()> {
    let mut options = diffy::DiffOptions::new();
    options.set_original_filename(name.to_owned()).set_modified_filename(name.to_owned());
    let difference = options.create_patch(old, new).to_string();
    let mut stdout = anstream::stdout().lock();
    for line in difference.lines() {
        let style = match line.chars().next() {
            Some('+') => AnsiColor::Green.on_default(),
            Some('-') => AnsiColor::Red.on_default(),
            _ => Style::new(),
        };
        let cells: Vec<_> = line.split('\t').map(visible).collect();
        writeln!(stdout, "{style}{}{style:#}", cells.join("\t"))?;
    }
    Ok(())
}

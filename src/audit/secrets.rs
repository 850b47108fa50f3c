//! What the logs must mask besides what their session began with, since a share gains guests and servers as it runs.

use std::sync::{Arc, LazyLock, Mutex, MutexGuard, PoisonError};

use mcpwire_engine::redact::{Credentials, Rules};

use super::tickets::Tickets;
use super::{RecordFlags, Session};

/// Every header and token that this process holds. All of its redactors and maskers know all of them.
pub static CREDENTIALS: LazyLock<Credentials> = LazyLock::new(Credentials::default);

/// Clones share what they learn. It holds for every record that is queued afterwards.
#[derive(Clone, Default)]
pub struct Secrets {
    pub(super) tickets: Tickets,
    learned: Arc<Mutex<Learned>>,
}

/// Nothing is forgotten, since a replaced secret may still be valid.
#[derive(Default)]
struct Learned {
    environment: Vec<(String, String)>,
    commands: Vec<Vec<String>>,
    patterns: Vec<(String, String)>,
    fields: Vec<String>,
    is_new: bool,
}

impl Secrets {
    /// Those that a session has from its start.
    pub(super) fn of(session: &Session, flags: &RecordFlags) -> Self {
        let secrets = Self { tickets: Tickets::in_command(&session.command), ..Self::default() };
        secrets.learn(session, flags);
        secrets
    }

    /// Keeps this ticket out of every log even where it stands without its `wire://`.
    pub fn conceal(&self, ticket: &str) {
        self.tickets.add(ticket);
    }

    /// Adds the secrets in a server's command and variables, and the patterns and fields of `flags`, which have been checked.
    pub fn learn(&self, server: &Session, flags: &RecordFlags) {
        let learned = &mut *self.lock();
        learned.is_new |= add(&mut learned.environment, &server.environment)
            | add(&mut learned.commands, std::slice::from_ref(&server.command))
            | add(&mut learned.patterns, &flags.patterns)
            | add(&mut learned.fields, &flags.fields);
    }

    /// The rules that find them all, if there are more than when this was last called.
    pub(super) fn take_news(&self) -> Option<Rules> {
        let mut learned = self.lock();
        std::mem::take(&mut learned.is_new).then(|| Rules {
            patterns: learned.patterns.clone(),
            server_environment: learned.environment.clone(),
            server_command: learned.commands.concat(),
            fields: learned.fields.clone(),
            ..Rules::default()
        })
    }

    fn lock(&self) -> MutexGuard<'_, Learned> {
        self.learned.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn add<T: Clone + PartialEq>(known: &mut Vec<T>, items: &[T]) -> bool {
    let new: Vec<_> = items.iter().filter(|item| !known.contains(item)).cloned().collect();
    known.extend_from_slice(&new);
    !new.is_empty()
}

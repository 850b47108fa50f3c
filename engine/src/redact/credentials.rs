//! Secrets that the caller holds on a server's behalf, and that change while it runs, such as OAuth tokens.

use std::collections::{BTreeMap, VecDeque};
use std::sync::{Arc, PoisonError, RwLock};

use super::kind::Spans;
use super::known::Known;

/// How many secrets of one source stay known after they have been replaced. They may still be valid.
const MAX_RETIRED: usize = 16;

/// Secrets that are found as the server's own are. Clones share them, so every [`Redactor`](super::Redactor) that
/// was built with these knows a new one from the moment it is added.
#[derive(Clone, Default)]
pub struct Credentials(Arc<RwLock<State>>);

#[derive(Default)]
struct State {
    /// By source, newest last.
    secrets: BTreeMap<String, VecDeque<String>>,
    known: Option<Known>,
}

impl Credentials {
    /// Sets the secrets that `source` has now. Call it before they are used, and as often as is convenient.
    pub fn replace(&self, source: &str, current: Vec<String>) {
        let mut state = self.0.write().unwrap_or_else(PoisonError::into_inner);
        let kept = state.secrets.entry(source.to_owned()).or_default();
        let is_known = current.iter().all(|secret| kept.contains(secret));
        kept.retain(|secret| !current.contains(secret));
        if is_known {
            // They move to the back, so that those in use are the last to be forgotten.
            return kept.extend(current);
        }
        kept.drain(..kept.len().saturating_sub(MAX_RETIRED));
        kept.extend(current);
        state.known = Known::of(state.secrets.values().flatten().map(String::as_bytes));
    }

    pub(super) fn is_shared_with(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    pub(super) fn find(&self, text: &[u8], spans: &mut Spans) {
        if let Some(known) = &self.0.read().unwrap_or_else(PoisonError::into_inner).known {
            known.find(text, spans);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::redact::{Redactor, Rules};

    #[test]
    fn a_redactor_learns_each_new_token_and_keeps_the_lasting_and_the_recent_ones() {
        let credentials = Credentials::default();
        let mut redactor =
            Redactor::new(&Rules { credentials: credentials.clone(), ..Rules::default() }).unwrap();
        let mut knows = |text: &str| redactor.redact_text(text.as_bytes()).is_some();
        let token = |number: usize| format!("plain words {number} here");
        assert!(!knows(&token(0)));
        for number in 0..100 {
            credentials.replace("login", vec![token(number), "a lasting one".into()]);
            assert!(knows(&token(number)) && knows(&token(number.saturating_sub(MAX_RETIRED))));
            assert!(knows("a lasting one"));
        }
        assert!(!knows(&token(0)));
    }
}

//! What a scan looked for, so that a second reader of the same text can skip a scan of its own.

use std::fmt;
use std::sync::Arc;

use super::Rules;

/// The rules by which a text was scanned. Two are equal if they are of the same [`Redactor`](super::Redactor).
#[derive(Clone)]
pub struct Coverage(Arc<Rules>);

impl Coverage {
    pub(super) fn new(rules: &Rules) -> Self {
        Self(Arc::new(rules.clone()))
    }

    /// Whether these rules find all that `other` does.
    pub fn includes(&self, Self(other): &Self) -> bool {
        let own = &self.0;
        is_subset(&own.skip, &other.skip)
            && is_subset(&other.fields, &own.fields)
            && is_subset(&other.patterns, &own.patterns)
            && is_subset(&other.server_environment, &own.server_environment)
            && own.server_command == other.server_command
            && own.credentials.is_shared_with(&other.credentials)
    }
}

fn is_subset<T: PartialEq>(part: &[T], whole: &[T]) -> bool {
    part.iter().all(|item| whole.contains(item))
}

impl PartialEq for Coverage {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Eq for Coverage {}

/// The rules hold the server's secrets, so none of them is shown.
impl fmt::Debug for Coverage {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("Coverage")
    }
}

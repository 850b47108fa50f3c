//! One entry of a listing.

use std::sync::Arc;

use crate::wire::json::Value;
use crate::wire::message::List;
use crate::wire::page_of;

/// The members that the rules read. Finding any one member walks the whole entry, so all are found in one walk.
#[derive(Clone, Copy)]
pub(super) struct Listed<'a> {
    pub entry: Value<'a>,
    /// Its name, URI or id.
    pub name: Option<Value<'a>>,
    pub output_schema: Option<Value<'a>>,
    annotations: Option<Value<'a>>,
    has_meta: bool,
}

impl<'a> Listed<'a> {
    /// The last of a repeated key counts, as in [`Value::get`].
    pub fn read(list: List, entry: Value<'a>) -> Self {
        let mut listed = Self { entry, name: None, output_schema: None, annotations: None, has_meta: false };
        for member in entry.members() {
            match member.key.as_str().as_deref() {
                Some("outputSchema") => listed.output_schema = Some(member.value),
                Some("annotations") => listed.annotations = Some(member.value),
                Some("_meta") => listed.has_meta = true,
                Some(key) if key == list.name_key() => listed.name = Some(member.value),
                _ => {}
            }
        }
        listed
    }

    pub fn is_read_only(self) -> bool {
        self.annotations.and_then(|hints| hints.get("readOnlyHint")).is_some_and(Value::is_true)
    }

    pub fn page(self) -> Option<Arc<str>> {
        self.has_meta.then(|| page_of(self.entry))?
    }
}

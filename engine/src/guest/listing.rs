//! Taking out of a listing what the client may not use.

use super::Guest;
use super::catalog::{Standing, end_page};
use crate::context::Context;
use crate::json::{Edits, Value};
use crate::message::{Known, Method};

impl Guest {
    /// Filters one page, whose cursor stays even if nothing else does. Gives how many entries are left.
    pub(super) fn filter_listing(
        &mut self,
        cx: &mut Context,
        method: &Method,
        result: Value<'_>,
        edits: &mut Edits,
    ) -> Option<usize> {
        let (entries, name_key) = method.listing()?;
        let is_tools = method.is(Known::ListTools);
        let is_filtered = match method.known {
            Some(Known::ListTools) => cx.policy.filters_tools(),
            Some(Known::ListPrompts) => cx.policy.filters_prompts(),
            _ => cx.policy.filters_resources(),
        };
        let entries = result.get(entries)?;
        let mut kept = Vec::new();
        edits.retain_items(entries, |entry| {
            let name = || entry.get(name_key).and_then(Value::as_str);
            let is_kept = !is_filtered || name().is_some_and(|name| self.exposes(cx, method, &name, entry));
            kept.extend(is_kept.then_some(entry));
            is_kept
        });
        if is_tools {
            end_page(cx, result);
        }
        // Clients check results against the schema, and a marker fails its formats, patterns and keys.
        if is_tools && cx.policy.redactor.is_some() {
            kept.iter().for_each(|&tool| edits.retain_members(tool, |member| !member.key.is("outputSchema")));
        }
        // What this guest is shown must not be served to another from a shared cache.
        if let Some(scope) = result.get("cacheScope").filter(|scope| is_filtered && !scope.is("private")) {
            edits.replace(scope.span(), r#""private""#);
        }
        Some(kept.len())
    }

    fn exposes(&mut self, cx: &mut Context, method: &Method, name: &str, entry: Value<'_>) -> bool {
        match method.known {
            Some(Known::ListTools) if cx.policy.judges_definitions() => {
                let standing = self.review_tool(cx, name, entry);
                self.catalog.compare(name, standing);
                standing == Standing::Open && cx.policy.exposes_tool(name)
            }
            Some(Known::ListTools) => cx.policy.exposes_tool(name),
            Some(Known::ListPrompts) => cx.policy.check_prompt(name).is_ok(),
            _ => cx.policy.check_resource(name).is_ok(),
        }
    }
}

//! Cookies, which may stand for the user's login as a token does.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, PoisonError, Weak};

use hyper::HeaderMap;
use percent_encoding::percent_decode_str;

use crate::agent::SentCookies;
use crate::{has_secret_name, jar};

/// The redactor ignores shorter values, so a counter need not push real secrets out of its memory.
const SHORTEST_SECRET: usize = 12;
/// A shorter value with no digit is taken for a preference, such as `America/New_York`.
const SHORTEST_SECRET_WITHOUT_DIGIT: usize = 20;

/// The secret cookies of one exchange, which stay known to the redactor for as long as this is kept.
///
/// Some services set a new cookie in each response. Without this, a guest could make the redactor forget the cookie
/// of a slow call, by sending other requests until the answer comes.
#[derive(Clone)]
pub(super) struct Hold {
    _values: Arc<[String]>,
}

/// What each [`Hold`] keeps, by URL. The redactor knows cookies by URL, and a share's servers may have the same one.
static HELD: Mutex<BTreeMap<String, Vec<Weak<[String]>>>> = Mutex::new(BTreeMap::new());

/// Holds `values`, and gives all the values that are now held for `url`.
pub(super) fn hold(url: String, values: Vec<String>) -> (Hold, Vec<String>) {
    let (values, mut all) = (Arc::from(values), HELD.lock().unwrap_or_else(PoisonError::into_inner));
    let held = all.entry(url).or_default();
    held.retain(|values| values.strong_count() > 0);
    held.push(Arc::downgrade(&values));
    let in_use: BTreeSet<_> =
        held.iter().filter_map(Weak::upgrade).flat_map(|values| values.to_vec()).collect();
    (Hold { _values: values }, in_use.into_iter().collect())
}

/// The values in one exchange that may be credentials, both as they are sent and as a server reads them.
pub(super) fn secrets(sent: Option<&SentCookies>, response: &HeaderMap) -> Vec<String> {
    let sent = sent.and_then(|cookies| cookies.0.to_str().ok()).unwrap_or_default();
    let sent = sent.split(';').filter_map(|cookie| cookie.split_once('='));
    let (set, mut secrets) = (Vec::from_iter(jar::set_by(response)), Vec::new());
    for (name, value) in sent.chain(set.iter().map(|cookie| cookie.name_value())) {
        let value = value.trim().trim_matches('"');
        let decoded = percent_decode_str(value).decode_utf8_lossy();
        if has_secret_name(name.trim())
            || decoded.len() >= SHORTEST_SECRET_WITHOUT_DIGIT
            || decoded.contains(|character: char| character.is_ascii_digit())
        {
            secrets.extend([value.to_owned(), decoded.into_owned()]);
        }
    }
    secrets.retain(|secret| secret.len() >= SHORTEST_SECRET);
    secrets.sort_unstable();
    secrets.dedup();
    secrets
}

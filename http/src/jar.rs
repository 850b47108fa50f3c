//! The cookies of one client at one server (RFC 6265). Load balancers keep a session on one machine with them.
//!
//! A jar's requests never leave one origin, so `Domain` has nothing to decide.

use std::time::{Duration, SystemTime};

use cookie::Cookie;
use hyper::HeaderMap;
use hyper::header::{HeaderValue, SET_COOKIE};
use url::Url;

use crate::address::is_confidential;

/// Further cookies are ignored.
const MAX_COOKIES: usize = 16;

/// In the order in which they are sent: longer paths first, and then older cookies first.
#[derive(Default)]
pub(crate) struct Jar(Vec<Kept>);

struct Kept {
    name: String,
    value: String,
    path: String,
    is_secure: bool,
    expires: Option<SystemTime>,
}

/// The cookies that a response sets.
pub(crate) fn set_by(response: &HeaderMap) -> impl Iterator<Item = Cookie<'_>> {
    response.get_all(SET_COOKIE).iter().filter_map(|header| Cookie::parse(header.to_str().ok()?).ok())
}

impl Jar {
    /// Takes the cookies of a `response` from `url`.
    pub fn store(&mut self, url: &Url, response: &HeaderMap, now: SystemTime) {
        for new in set_by(response).map(|cookie| Kept::new(&cookie, url, now)) {
            match self.0.iter_mut().find(|old| old.name == new.name && old.path == new.path) {
                Some(old) => *old = new,
                None => self.0.push(new),
            }
            self.0.retain(|kept| kept.is_alive(now));
            self.0.truncate(MAX_COOKIES);
            self.0.sort_by_key(|kept| std::cmp::Reverse(kept.path.len()));
        }
    }

    /// The `Cookie` header of a request to `url`, which starts with the cookies that the user has `given`.
    pub fn header(&self, url: &Url, given: Option<&HeaderValue>, now: SystemTime) -> Option<HeaderValue> {
        let due = self.0.iter().filter(|kept| kept.is_alive(now) && kept.is_for(url));
        let pairs = due.map(|kept| format!("{}={}", kept.name, kept.value).into_bytes());
        let all: Vec<_> = given.map(|given| given.as_bytes().to_vec()).into_iter().chain(pairs).collect();
        all.join(&b"; "[..]).try_into().ok().filter(|_| !all.is_empty())
    }
}

impl Kept {
    fn new(cookie: &Cookie<'_>, url: &Url, now: SystemTime) -> Self {
        let folder =
            url.path().rsplit_once('/').map(|(folder, _)| folder).filter(|folder| !folder.is_empty());
        let seconds = |count: i64| Duration::from_secs(count.try_into().unwrap_or(0));
        // Max-Age has precedence. A time beyond the clock's range never comes.
        let expires = match (cookie.max_age(), cookie.expires_datetime()) {
            (Some(age), _) => now.checked_add(seconds(age.whole_seconds())),
            (None, date) => {
                date.and_then(|date| SystemTime::UNIX_EPOCH.checked_add(seconds(date.unix_timestamp())))
            }
        };
        Self {
            name: cookie.name().into(),
            value: cookie.value().into(),
            path: cookie.path().filter(|path| path.starts_with('/')).or(folder).unwrap_or("/").into(),
            is_secure: cookie.secure() == Some(true),
            expires,
        }
    }

    /// Servers also delete a cookie by emptying it.
    fn is_alive(&self, now: SystemTime) -> bool {
        !self.value.is_empty() && self.expires.is_none_or(|end| now < end)
    }

    fn is_for(&self, url: &Url) -> bool {
        let is_whole_step = |rest: &str| rest.is_empty() || rest.starts_with('/') || self.path.ends_with('/');
        url.path().strip_prefix(&self.path).is_some_and(is_whole_step)
            && (!self.is_secure || is_confidential(url))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const URL: &str = "https://a.example/team/mcp";

    /// So many seconds into the year 2030.
    fn at(seconds: u64) -> SystemTime {
        SystemTime::UNIX_EPOCH + Duration::from_secs(1_893_456_000 + seconds)
    }

    fn jar(cookies: &[impl AsRef<str>]) -> Jar {
        let headers = cookies.iter().map(|cookie| (SET_COOKIE, cookie.as_ref().parse().unwrap())).collect();
        let mut jar = Jar::default();
        jar.store(&URL.parse().unwrap(), &headers, at(0));
        jar
    }

    fn sent(jar: &Jar, url: &str, seconds: u64) -> String {
        let header = jar.header(&url.parse().unwrap(), None, at(seconds));
        header.map_or("none".into(), |header| header.to_str().unwrap().into())
    }

    #[test]
    fn a_deleted_cookie_is_not_sent() {
        for deletion in [
            "a=",
            "a=deleted; Max-Age=0",
            "a=deleted; max-age=-1; Expires=Fri, 01 Jan 2100 00:00:00 GMT",
            "a=deleted; Expires=Thu, 01 Jan 1970 00:00:00 GMT",
            "a=deleted; expires=Thu, 01-Jan-1970 00:00:01 GMT",
            "a=deleted; Expires=Mon, 01 Jan 1900 00:00:00 GMT",
        ] {
            assert_eq!(sent(&jar(&["a=1", "b=\"2\"", deletion]), URL, 0), "b=\"2\"", "{deletion}");
        }
    }

    #[test]
    fn a_cookie_is_sent_until_it_expires() {
        let jar = jar(&[
            "a=1; Max-Age=10; Expires=Thu, 01 Jan 1970 00:00:00 GMT",
            "b=2; Expires=Tue, 01 Jan 2030 00:00:20 GMT",
            "c=3; Max-Age=99999999999999999999",
        ]);
        assert_eq!([9, 10, 20].map(|seconds| sent(&jar, URL, seconds)), ["a=1; b=2; c=3", "b=2; c=3", "c=3"]);
    }

    #[test]
    fn a_cookie_is_sent_only_below_its_path() {
        let jar = jar(&["a=root; Path=/", "a=team", "b=1; Path=/other/"]);
        for (path, cookies) in [
            ("/team/mcp", "a=team; a=root"),
            ("/team", "a=team; a=root"),
            ("/teams", "a=root"),
            ("/other/x", "b=1; a=root"),
        ] {
            assert_eq!(sent(&jar, &format!("https://a.example{path}"), 0), cookies);
        }
    }

    #[test]
    fn a_secure_cookie_crosses_no_network_in_the_clear() {
        let jar = jar(&["a=1; Secure; Path=/"]);
        let urls = [URL, "http://localhost/", "http://a.example/"];
        assert_eq!(urls.map(|url| sent(&jar, url, 0)), ["a=1", "a=1", "none"]);
    }

    #[test]
    fn a_full_jar_takes_changes_and_no_further_cookie() {
        let mut cookies: Vec<_> = (0..=MAX_COOKIES).map(|number| format!("c{number}=old")).collect();
        cookies.push("c0=new".into());
        let sent = sent(&jar(&cookies), URL, 0);
        assert!(sent.starts_with("c0=new;") && sent.ends_with("c15=old"), "{sent}");
    }
}

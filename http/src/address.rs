//! A server's URL and the user's headers for it, checked. No error here quotes a value.

use std::ops::Range;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use hyper::HeaderMap;
use hyper::header::{AUTHORIZATION, HeaderName, HeaderValue};
use percent_encoding::percent_decode_str;
use url::{Host, Url};

/// The headers that the transport sets itself.
const RESERVED: [&str; 11] = [
    "accept-encoding",
    "connection",
    "content-length",
    "content-type",
    "last-event-id",
    "mcp-method",
    "mcp-name",
    "mcp-protocol-version",
    "mcp-session-id",
    "transfer-encoding",
    "upgrade",
];
/// Every other header that a user adds is taken for a credential.
const HARMLESS: [&str; 5] = ["accept", "accept-language", "host", "origin", "user-agent"];
/// A header or a query parameter with one of these in its name certainly is one.
const SECRET_WORDS: [&str; 7] = ["auth", "cookie", "key", "pass", "secret", "sig", "token"];
/// A shorter value under any other name, such as `production`, is likely to be an ordinary word.
const SHORTEST_UNNAMED_SECRET: usize = 12;
/// Some services put the key in the path. A segment this long, with digits in it, is taken for one.
const SHORTEST_PATH_SECRET: usize = 24;
/// The same for a segment with no separator, which a name of that length would have.
const SHORTEST_UNBROKEN_PATH_SECRET: usize = 16;
/// As in `ServiceAccountReadOnly`.
const MOST_HUMPS_IN_A_NAME: usize = 3;

/// Where a server is, and what to send it besides messages.
#[derive(Clone)]
pub struct Address {
    pub(crate) url: Url,
    pub(crate) headers: HeaderMap,
}

/// Why a URL or a header cannot be used.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum AddressError {
    /// It is not an HTTP URL.
    #[error("the server's URL cannot be read ({0}); expected one such as https://example.com/mcp")]
    Url(String),
    /// A header's name is no token.
    #[error("a header's name may hold only letters, digits and dashes, as in --header 'X-Api-Key: VALUE'")]
    HeaderName,
    /// This header's value holds a control character.
    #[error("the value of the header {0} holds a line break or another control character")]
    HeaderValue(String),
    /// This header belongs to the transport.
    #[error("mcpwire sets the header {0} itself; leave it out")]
    Reserved(String),
    /// This would be sent unencrypted to another machine.
    #[error(
        "{0} would cross the network unencrypted. Use an https:// URL, or a tunnel that ends on this machine"
    )]
    PlainText(String),
}

impl Address {
    /// Whether `word` is meant as a URL, and not as a command or a ticket.
    pub fn is_url(word: &str) -> bool {
        let scheme = word.trim_start().split_once("://").map(|(scheme, _)| scheme.to_ascii_lowercase());
        matches!(scheme.as_deref(), Some("http" | "https"))
    }

    /// Checks both. A user and password in the URL become an `Authorization` header, and a later header replaces
    /// an earlier one of the same name.
    pub fn new(url: &str, given: &[(String, String)]) -> Result<Self, AddressError> {
        let mut url = Url::parse(url.trim()).map_err(|error| AddressError::Url(error.to_string()))?;
        if !matches!(url.scheme(), "http" | "https") {
            return Err(AddressError::Url("it must start with http:// or https://".into()));
        }
        let mut headers = HeaderMap::new();
        if !url.username().is_empty() || url.password().is_some() {
            let pair = format!("{}:{}", url.username(), url.password().unwrap_or_default());
            headers.insert(AUTHORIZATION, basic(&percent_decode_str(&pair).decode_utf8_lossy()));
        }
        // These fail only for a URL that has no host.
        let _ = (url.set_username(""), url.set_password(None));
        url.set_fragment(None);
        for (name, value) in given {
            let name = HeaderName::try_from(name.trim()).map_err(|_| AddressError::HeaderName)?;
            if RESERVED.contains(&name.as_str()) {
                return Err(AddressError::Reserved(name.to_string()));
            }
            let value = HeaderValue::try_from(value.trim());
            headers.insert(&name, value.map_err(|_| AddressError::HeaderValue(name.to_string()))?);
        }
        let address = Self { url, headers };
        match address.credential().filter(|_| !address.is_confidential()) {
            Some(what) => Err(AddressError::PlainText(what)),
            None => Ok(address),
        }
    }

    /// Whether nobody on the network can read what is sent there.
    pub fn is_confidential(&self) -> bool {
        is_confidential(&self.url)
    }

    /// Words for the first credential that each request would carry.
    fn credential(&self) -> Option<String> {
        if let Some((name, _)) = self.credential_headers().next() {
            return Some(format!("the header {name}"));
        }
        for (name, value) in self.url.query_pairs() {
            if is_surely_key(&name) {
                return Some("the key in the URL's query".into());
            } else if has_secret_name(&name) || is_surely_key(&value.replace(' ', "+")) {
                return Some(format!("the URL's {name}"));
            }
        }
        let mut segments = self.url.path().split('/');
        let has_key = segments.any(|segment| is_surely_key(&percent_decode_str(segment).decode_utf8_lossy()));
        has_key.then(|| "what looks like a key in the URL's path".into())
    }

    /// The URL without a user or a password, spelled the same however it was typed.
    pub fn canonical(&self) -> String {
        let path = self.url.path().trim_end_matches('/');
        let query = self.url.query().map(|query| format!("?{query}")).unwrap_or_default();
        format!("{}{path}{query}", self.url.origin().ascii_serialization())
    }

    /// The server's host name.
    pub fn host(&self) -> &str {
        self.url.host_str().unwrap_or_default()
    }

    /// Everything in the headers and the URL that must be kept from guests and logs.
    pub fn secrets(&self) -> Vec<String> {
        let mut named: Vec<(String, String)> = self.url.query_pairs().into_owned().collect();
        // Decoding turns the `+` of a key in base64 into a space, and a server may echo it as it was sent.
        let as_sent = self.url.query().unwrap_or_default().split('&').filter_map(|pair| pair.split_once('='));
        named.extend(as_sent.map(|(name, value)| (name.into(), value.into())));
        for (name, value) in self.credential_headers() {
            let value = String::from_utf8_lossy(value.as_bytes()).into_owned();
            let mut parts = vec![value.clone()];
            if name == "cookie" {
                parts.extend(value.split(';').filter_map(|pair| Some(pair.split_once('=')?.1.into())));
            } else if let Some((scheme, token)) = value.split_once(' ') {
                parts.push(token.trim().into());
                let pair =
                    STANDARD.decode(token.trim()).ok().filter(|_| scheme.eq_ignore_ascii_case("basic"));
                let pair = String::from_utf8(pair.unwrap_or_default()).unwrap_or_default();
                if let Some((user, password)) = pair.split_once(':') {
                    parts.extend(is_key_as_user(user, password).then(|| user.into()));
                    parts.extend((!password.is_empty()).then(|| password.into()));
                }
            }
            named.extend(parts.into_iter().map(|part| (name.to_string(), part)));
        }
        let is_secret = |(name, value): &(String, String)| {
            has_secret_name(name) || value.len() >= SHORTEST_UNNAMED_SECRET
        };
        let in_path = self.url.path().split('/').filter(|segment| is_key(segment)).map(String::from);
        named.into_iter().filter(is_secret).map(|(_, value)| value).chain(in_path).collect()
    }

    /// Where the text of a URL has the values of query parameters whose names say that they are secret.
    pub fn named_secrets(url: &str) -> Vec<Range<usize>> {
        let Some((before, query)) = url.split('#').next().and_then(|url| url.split_once('?')) else {
            return Vec::new();
        };
        let mut end = before.len();
        let value_in = |pair: &str| {
            end += 1 + pair.len();
            let (name, value) = pair.split_once('=')?;
            (has_secret_name(name) && !value.is_empty()).then(|| end - value.len()..end)
        };
        query.split('&').filter_map(value_in).collect()
    }

    fn credential_headers(&self) -> impl Iterator<Item = (&HeaderName, &HeaderValue)> {
        self.headers.iter().filter(|(name, _)| !HARMLESS.contains(&name.as_str()))
    }
}

fn is_key(text: &str) -> bool {
    let is_unbroken = text.bytes().all(|byte| byte.is_ascii_alphanumeric());
    text.len() >= if is_unbroken { SHORTEST_UNBROKEN_PATH_SECRET } else { SHORTEST_PATH_SECRET }
        && text.contains(|character: char| character.is_ascii_digit())
}

/// Some services take the key as the user, with no password or a dummy such as `X`.
fn is_key_as_user(user: &str, password: &str) -> bool {
    // A generated name may happen to have no digit, but it changes case more often than a chosen one.
    let humps = user
        .as_bytes()
        .windows(2)
        .filter(|pair| pair[0].is_ascii_lowercase() && pair[1].is_ascii_uppercase());
    let is_long = user.len() >= SHORTEST_UNBROKEN_PATH_SECRET && !user.contains('@');
    password.is_empty()
        || (is_long && (password.len() == 1 || is_key(user) || humps.count() > MOST_HUMPS_IN_A_NAME))
}

/// Refusing a URL costs more than hiding a word, so a list, a phrase or a client's placeholder does not count.
fn is_surely_key(decoded: &str) -> bool {
    is_key(decoded) && decoded.bytes().all(|byte| byte.is_ascii_graphic() && !b",{".contains(&byte))
}

/// Whether a header, a query parameter or a variable with this name certainly holds a credential.
pub fn has_secret_name(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    SECRET_WORDS.iter().any(|word| name.contains(word))
}

/// An `Authorization` value for `USER:PASSWORD`.
pub(crate) fn basic(pair: &str) -> HeaderValue {
    HeaderValue::try_from(format!("Basic {}", STANDARD.encode(pair))).expect("base64 is printable")
}

/// Whether nobody on the network can read what is sent to `url`.
pub(crate) fn is_confidential(url: &Url) -> bool {
    url.scheme() == "https" || (url.scheme() == "http" && is_loopback(url))
}

/// Names below `localhost` do not count, since some resolvers ask the network about them.
pub(crate) fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Domain(name)) => name == "localhost",
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.to_canonical().is_loopback(),
        None => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn address(url: &str, headers: &[(&str, &str)]) -> Result<Address, AddressError> {
        Address::new(
            url,
            &headers.iter().map(|&(name, value)| (name.into(), value.into())).collect::<Vec<_>>(),
        )
    }

    #[test]
    fn credentials_go_over_plain_http_only_to_loopback() {
        let key = [("X-Team", "a")];
        for url in ["http://localhost/", "http://127.0.0.2:1/", "http://[::1]/", "https://a.example/"] {
            assert!(address(url, &key).is_ok(), "{url}");
        }
        for (url, headers) in [
            ("http://a.example/", &key[..]),
            ("http://localhost.a.example/", &key),
            ("http://ann:pw@a.example/", &[]),
            ("http://a.example/?api_key=1", &[]),
            ("http://a.example/s/k9Xw2LmQ7pZr4TnV/mcp", &[]),
            ("http://a.example/?k=k9Xw2LmQ7pZr4TnV", &[]),
            ("http://a.example/?k9Xw2LmQ7pZr4TnV", &[]),
        ] {
            let refusal = address(url, headers).err();
            assert!(matches!(refusal, Some(AddressError::PlainText(what)) if !what.contains("k9X")), "{url}");
        }
        assert!(
            address("http://a.example/${input:name-of-the-team}?tools=s3_list,s3_get,s3_put_object", &[])
                .is_ok()
        );
        assert!(address("http://a.example/?tools=all", &[("User-Agent", "x")]).is_ok());
    }

    #[test]
    fn secrets_are_found_in_every_part_and_ordinary_words_are_not() {
        let url = "https://ann:pass%20word@a.example/s/0123456789abcdef01234567/mcp?key=in-query&mode=fast";
        let headers = [("X-Env", "production"), ("Cookie", "a=in-cookie"), ("X-Auth", "Token in-header")];
        let secrets = address(url, &headers).unwrap().secrets();
        for secret in ["pass word", "0123456789abcdef01234567", "in-query", "in-cookie", "in-header"] {
            assert!(secrets.iter().any(|found| found == secret), "{secret} is not in {secrets:?}");
        }
        assert!(!secrets.iter().any(|found| ["production", "fast", "mcp"].contains(&found.as_str())));
    }

    #[test]
    fn a_short_key_in_the_path_is_told_from_a_name() {
        let url = "https://a.example/2025-06-18-preview/internationalization/k9Xw2LmQ7pZr4TnV/mcp";
        assert_eq!(address(url, &[]).unwrap().secrets(), ["k9Xw2LmQ7pZr4TnV"]);
    }

    #[test]
    fn a_generated_user_name_is_a_secret_and_a_chosen_one_is_not() {
        for (user, password, is_secret) in [
            ("Zk39fQz7Lm2Ab8Cd4Ef6", "X", true),
            ("Zk39fQz7Lm2Ab8Cd4Ef6", "x-oauth-basic", true),
            ("ZkfQzxLmAbwCdEfrtYuq", "api_token", true),
            ("zkfqzxlmabwcdefrtyuq", "X", true),
            ("short", "", true),
            ("administrator", "X", false),
            ("ServiceAccountReadOnly", "plum9", false),
            ("ann.lee1984@mail.a.example", "plum9", false),
        ] {
            let header = format!("Basic {}", STANDARD.encode(format!("{user}:{password}")));
            for address in [
                address(&format!("https://{user}:{password}@a.example/"), &[]),
                address("https://a.example/", &[("Authorization", &header)]),
            ] {
                assert_eq!(address.unwrap().secrets().iter().any(|found| found == user), is_secret, "{user}");
            }
        }
    }

    #[test]
    fn one_server_has_one_spelling() {
        for url in [" HTTPS://A.example:443/mcp/ ", "https://ann:pw@a.example/mcp#top"] {
            assert_eq!(address(url, &[]).unwrap().canonical(), "https://a.example/mcp");
        }
    }
}

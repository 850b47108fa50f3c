//! What a server asks for in `WWW-Authenticate` (RFC 6750, RFC 9728).

use hyper::HeaderMap;
use hyper::header::{HeaderValue, WWW_AUTHENTICATE};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
pub(crate) struct Challenge {
    pub resource_metadata: Option<String>,
    pub scopes: Vec<String>,
    /// Whether the token was valid, and lacked a scope.
    pub is_for_scope: bool,
}

impl Challenge {
    pub fn read(headers: &HeaderMap) -> Self {
        let mut challenge = Self::default();
        // The parser takes only ASCII, and a realm or a description may be in any language.
        let as_ascii = |value: &HeaderValue| {
            value.as_bytes().iter().map(|&byte| if byte.is_ascii() { byte.into() } else { '?' }).collect()
        };
        let values: Vec<String> = headers.get_all(WWW_AUTHENTICATE).iter().map(as_ascii).collect();
        let offered =
            values.iter().flat_map(|value| http_auth::ChallengeParser::new(value).map_while(Result::ok));
        for (name, value) in
            offered.filter(|it| it.scheme.eq_ignore_ascii_case("bearer")).flat_map(|it| it.params)
        {
            let value = value.to_unescaped();
            match name.to_ascii_lowercase().as_str() {
                "resource_metadata" if !value.is_empty() => challenge.resource_metadata = Some(value),
                "scope" => challenge.scopes = value.split_whitespace().map(String::from).collect(),
                "error" => challenge.is_for_scope = value == "insufficient_scope",
                _ => {}
            }
        }
        challenge
    }

    /// The scopes as flags of `login`. People paste these, so there are none if a shell could interpret one of them.
    /// With only some of them, the login would ask for only those.
    pub fn as_flag(&self) -> String {
        let flag = |scope: &String| {
            let has_only =
                |marks: &str| scope.chars().all(|it| it.is_ascii_alphanumeric() || marks.contains(it));
            match scope {
                _ if scope.starts_with('-') => None,
                _ if has_only("-_.:/") => Some(format!(" --scope {scope}")),
                _ => has_only("-_.:/*+,=?@#|~").then(|| format!(" --scope \"{scope}\"")),
            }
        };
        self.scopes.iter().map(flag).collect::<Option<_>>().unwrap_or_default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(value: &str) -> Challenge {
        Challenge::read(
            &[(WWW_AUTHENTICATE, HeaderValue::from_bytes(value.as_bytes()).unwrap())].into_iter().collect(),
        )
    }

    #[test]
    fn the_bearer_challenge_is_picked_out_in_any_language() {
        let challenge = read(r#"Basic realm="ä", bearer error="insufficient_scope", Scope="files:read b""#);
        assert!(challenge.is_for_scope);
        assert_eq!(challenge.as_flag(), " --scope files:read --scope b");
    }

    #[test]
    fn the_flags_name_every_scope_or_none_and_a_shell_leaves_them_alone() {
        let flags = |scopes| read(&format!("Bearer scope=\"{scopes}\"")).as_flag();
        assert_eq!(flags("a patient/*.read"), r#" --scope a --scope "patient/*.read""#);
        assert_eq!([flags("a $(x)"), flags("a --device")], ["", ""]);
    }
}

//! What a server asks for in `WWW-Authenticate` (RFC 6750, RFC 9728).

use hyper::HeaderMap;
use hyper::header::WWW_AUTHENTICATE;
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
        let values = headers.get_all(WWW_AUTHENTICATE).iter().filter_map(|value| value.to_str().ok());
        let offered = values.flat_map(|value| http_auth::ChallengeParser::new(value).map_while(Result::ok));
        for (name, value) in
            offered.filter(|it| it.scheme.eq_ignore_ascii_case("bearer")).flat_map(|it| it.params)
        {
            let value = value.to_unescaped();
            match name.to_ascii_lowercase().as_str() {
                "resource_metadata" => challenge.resource_metadata = Some(value),
                "scope" => challenge.scopes = value.split_whitespace().map(String::from).collect(),
                "error" => challenge.is_for_scope = value == "insufficient_scope",
                _ => {}
            }
        }
        challenge
    }

    /// The scopes as flags of `login`. People paste these, so a scope that a shell would interpret is left out.
    pub fn as_flag(&self) -> String {
        let is_plain = |scope: &&String| {
            !scope.starts_with('-')
                && scope.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.:/".contains(&byte))
        };
        self.scopes.iter().filter(is_plain).map(|scope| format!(" --scope {scope}")).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_bearer_challenge_is_picked_out_and_only_plain_scopes_become_flags() {
        let value = r#"Basic realm="a", bearer error="insufficient_scope", Scope="files:read $(x) b""#;
        let challenge = Challenge::read(&[(WWW_AUTHENTICATE, value.parse().unwrap())].into_iter().collect());
        assert!(challenge.is_for_scope);
        assert_eq!(challenge.as_flag(), " --scope files:read --scope b");
    }
}

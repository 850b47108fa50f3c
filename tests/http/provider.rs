//! An MCP server and its authorization server on one origin, which rotates refresh tokens and punishes their reuse.

use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::web::{Packet, Web, json_response, mcp, response};

#[derive(Default)]
pub struct State {
    /// Members that replace those of the authorization server's metadata.
    pub metadata: Value,
    pub expires_in: Option<f64>,
    pub refuses_resource: bool,
    pub is_down: bool,
    /// What the token endpoint answers, from the last to the first, before it works.
    pub mishaps: Vec<String>,
    /// Whether a refresh waits until this is unset.
    pub is_hanging: bool,
    /// Follows the listed scope and the user code.
    pub forged_line: &'static str,
    /// The scope that a call needs.
    pub call_scope: &'static str,
    /// Only the tokens with this number are valid.
    pub serial: usize,
    pub is_access_revoked: bool,
    pub is_grant_revoked: bool,
    scope: String,
    authorizations: Vec<Packet>,
    has_polled: bool,
}

pub struct Provider {
    pub web: Web,
    state: Arc<Mutex<State>>,
}

/// Words, so that no pattern takes it for a secret.
pub fn access_token(serial: usize) -> String {
    format!("apple-banana-cherry-{serial}")
}

impl Provider {
    pub fn start() -> Self {
        let state = Arc::<Mutex<State>>::default();
        let shared = state.clone();
        let web = Web::start(move |request| {
            if request.field("grant_type") == "refresh_token" {
                // Long enough for every rival to want a refresh too.
                std::thread::sleep(Duration::from_millis(200));
                while shared.lock().unwrap().is_hanging {
                    std::thread::sleep(Duration::from_millis(20));
                }
            }
            shared.lock().unwrap().answer(request)
        });
        Self { web, state }
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    pub fn grants(&self, kind: &str) -> usize {
        self.web
            .requests("/token")
            .iter()
            .filter(|request| request.field("grant_type").ends_with(kind))
            .count()
    }
}

impl State {
    fn answer(&mut self, request: &Packet) -> String {
        let origin = format!("http://{}", request.header("host"));
        let at = |path: &str| format!("{origin}{path}");
        let [scope, user_code] = ["read", "WXYZ"].map(|text| format!("{text}{}", self.forged_line));
        match request.path() {
            "/mcp" => self.guard(request, &at("/metadata")),
            "/metadata" => json_response(
                200,
                json!({ "resource": at("/mcp"), "authorization_servers": [at("/id")], "scopes_supported": [scope] }),
            ),
            "/.well-known/oauth-authorization-server/id" => {
                let mut metadata = json!({
                    "issuer": at("/id"),
                    "authorization_endpoint": at("/authorize"),
                    "token_endpoint": at("/token"),
                    "registration_endpoint": at("/register"),
                    "device_authorization_endpoint": at("/device"),
                    "revocation_endpoint": at("/revoke"),
                    "code_challenge_methods_supported": ["S256"],
                });
                metadata
                    .as_object_mut()
                    .unwrap()
                    .extend(self.metadata.as_object().cloned().unwrap_or_default());
                json_response(200, metadata)
            }
            "/register" => json_response(201, json!({ "client_id": "registered" })),
            "/authorize" => {
                self.authorizations.push(request.clone());
                let outcome = match self.refuses_resource && !request.field("resource").is_empty() {
                    true => "error=invalid_target".into(),
                    false => format!("code={}", self.authorizations.len() - 1),
                };
                let back =
                    format!("{}?{outcome}&state={}", request.field("redirect_uri"), request.field("state"));
                response(302, &[("Location", &back)], "")
            }
            "/device" => json_response(
                200,
                json!({ "device_code": "d", "user_code": user_code, "verification_uri": at("/enter"), "interval": 1 }),
            ),
            "/token" if !self.mishaps.is_empty() => self.mishaps.pop().unwrap(),
            "/token" if self.is_down => response(503, &[], ""),
            "/token" => {
                self.issue(request).unwrap_or_else(|code| json_response(400, json!({ "error": code })))
            }
            "/revoke" => response(200, &[], ""),
            _ => response(404, &[], ""),
        }
    }

    fn guard(&self, request: &Packet, metadata: &str) -> String {
        if self.is_access_revoked
            || request.header("authorization") != format!("Bearer {}", access_token(self.serial))
        {
            return response(
                401,
                &[("WWW-Authenticate", &format!("Bearer resource_metadata=\"{metadata}\""))],
                "",
            );
        }
        if request.method() == "tools/call" && !self.scope.contains(self.call_scope) {
            let challenge = format!("Bearer error=\"insufficient_scope\", scope=\"{}\"", self.call_scope);
            return response(403, &[("WWW-Authenticate", &challenge)], "");
        }
        mcp(request)
    }

    fn issue(&mut self, request: &Packet) -> Result<String, &'static str> {
        match request.field("grant_type").as_str() {
            "authorization_code" => {
                let asked = &self.authorizations[request.field("code").parse::<usize>().unwrap()];
                let proof = URL_SAFE_NO_PAD.encode(Sha256::digest(request.field("code_verifier")));
                if proof != asked.field("code_challenge")
                    || request.field("redirect_uri") != asked.field("redirect_uri")
                {
                    return Err("invalid_grant");
                }
                (self.scope, self.is_grant_revoked) = (asked.field("scope"), false);
            }
            "refresh_token" => {
                self.is_grant_revoked |= request.field("refresh_token") != format!("again-{}", self.serial)
            }
            // `machine:s%2Bcret`
            "client_credentials" if request.header("authorization") == "Basic bWFjaGluZTpzJTJCY3JldA==" => {}
            "client_credentials" => return Err("invalid_client"),
            _ if !std::mem::replace(&mut self.has_polled, true) => return Err("authorization_pending"),
            _ => {}
        }
        if self.is_grant_revoked {
            return Err("invalid_grant");
        }
        (self.serial, self.is_access_revoked) = (self.serial + 1, false);
        let (access, refresh) = (access_token(self.serial), format!("again-{}", self.serial));
        let expires_in = self.expires_in.take().unwrap_or(3600.0);
        Ok(json_response(
            200,
            json!({ "access_token": access, "refresh_token": refresh, "expires_in": expires_in }),
        ))
    }
}

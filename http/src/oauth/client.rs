//! Who we are to an authorization server, and how we prove it.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use hyper::HeaderMap;
use hyper::header::AUTHORIZATION;
use ring::rand::SystemRandom;
use ring::signature::{ECDSA_P256_SHA256_FIXED_SIGNING, EcdsaKeyPair, RSA_PKCS1_SHA256, RsaKeyPair};
use rustls_pki_types::PrivatePkcs8KeyDer;
use rustls_pki_types::pem::PemObject;
use serde::{Deserialize, Serialize};
use serde_json::json;
use url::Url;
use url::form_urlencoded::{Serializer, byte_serialize};

use super::discovery::{Issuer, lists};
use super::network::{Answer, Network};
use super::{OauthError, now_ms};
use crate::address::basic;

pub(super) const DEVICE_GRANT: &str = "urn:ietf:params:oauth:grant-type:device_code";
const ASSERTION_LIFETIME_S: u64 = 300;
const BASIC: &str = "client_secret_basic";
const POST: &str = "client_secret_post";

#[derive(Clone, Default, Deserialize, Serialize)]
pub(super) struct Client {
    pub id: String,
    pub secret: Option<String>,
    /// A private key in PEM, which signs an assertion in place of a secret (RFC 7523).
    pub key: Option<String>,
    /// Whether the secret goes in the form, and not in a header.
    pub posts_secret: bool,
    /// Whether we registered it, and not the user.
    pub is_dynamic: bool,
    /// The redirect URI that the user registered for it.
    pub callback: Option<String>,
}

#[derive(Deserialize)]
struct Registered {
    client_id: String,
    client_secret: Option<String>,
    token_endpoint_auth_method: Option<String>,
}

impl Client {
    /// Whether `issuer` wants a secret in the form. The header is the default (RFC 8414).
    pub fn must_post_secret(issuer: &Issuer) -> bool {
        let methods = &issuer.token_endpoint_auth_methods_supported;
        lists(methods, POST) && !lists(methods, BASIC)
    }

    /// Registers a new client (RFC 7591), for the browser if there is a `redirect_uri`, and else for a device.
    pub async fn register(
        network: &Network,
        issuer: &Issuer,
        redirect_uri: Option<&str>,
        scopes: &[String],
    ) -> Result<Self, OauthError> {
        let endpoint =
            issuer.registration_endpoint.as_ref().ok_or(OauthError::NoRegistration(String::new()))?;
        let methods = &issuer.token_endpoint_auth_methods_supported;
        let method =
            ["none", BASIC, POST].into_iter().find(|method| lists(methods, method)).unwrap_or("none");
        let mut grants = vec![if redirect_uri.is_some() { "authorization_code" } else { DEVICE_GRANT }];
        let refuses_refresh =
            issuer.grant_types_supported.is_some() && !lists(&issuer.grant_types_supported, "refresh_token");
        grants.extend((!refuses_refresh).then_some("refresh_token"));
        let mut request = json!({
            "client_name": "mcpwire",
            "application_type": "native",
            "redirect_uris": Vec::from_iter(redirect_uri),
            "grant_types": grants,
            "response_types": Vec::from_iter(redirect_uri.map(|_| "code")),
            "token_endpoint_auth_method": method,
        });
        if !scopes.is_empty() {
            request["scope"] = scopes.join(" ").into();
        }
        let answer = network.post(endpoint, HeaderMap::new(), crate::JSON, request.to_string()).await?;
        let registered: Registered =
            answer.read().map_err(|cause| OauthError::NoRegistration(format!(" ({cause})")))?;
        let method = registered.token_endpoint_auth_method.as_deref();
        Ok(Self {
            id: registered.client_id,
            secret: registered.client_secret.filter(|secret| !secret.is_empty() && method != Some("none")),
            posts_secret: method.map_or(Self::must_post_secret(issuer), |method| method == POST),
            is_dynamic: true,
            ..Self::default()
        })
    }

    /// Posts a form to one of `issuer`'s endpoints, as this client.
    pub async fn post(
        &self,
        network: &Network,
        issuer: &str,
        endpoint: &Url,
        fields: &[(&str, &str)],
    ) -> Result<Answer, OauthError> {
        let (mut form, mut headers) = (Serializer::new(String::new()), HeaderMap::new());
        form.extend_pairs(fields);
        match (&self.key, &self.secret) {
            (Some(key), _) => {
                form.append_pair(
                    "client_assertion_type",
                    "urn:ietf:params:oauth:client-assertion-type:jwt-bearer",
                );
                form.append_pair("client_assertion", &self.assertion(key, issuer).ok_or(OauthError::Key)?);
            }
            (None, Some(secret)) if self.posts_secret => drop(form.append_pair("client_secret", secret)),
            (None, Some(secret)) => {
                // RFC 6749, section 2.3.1: both parts are form-encoded first.
                let [id, secret] =
                    [&self.id, secret].map(|part| byte_serialize(part.as_bytes()).collect::<String>());
                headers.insert(AUTHORIZATION, basic(&format!("{id}:{secret}")));
            }
            (None, None) => {}
        }
        if headers.is_empty() {
            form.append_pair("client_id", &self.id);
        }
        let form = form.finish();
        network.post(endpoint, headers, "application/x-www-form-urlencoded", form).await
    }

    /// A JWT that says who we are, signed with ES256 or RS256 as the key allows.
    fn assertion(&self, pem: &str, issuer: &str) -> Option<String> {
        let lines: Vec<_> = pem.trim_start_matches('\u{feff}').lines().map(str::trim).collect();
        let key = PrivatePkcs8KeyDer::from_pem_slice(lines.join("\n").as_bytes()).ok()?;
        let (random, now, id) = (SystemRandom::new(), now_ms() / 1000, &self.id);
        let curve =
            EcdsaKeyPair::from_pkcs8(&ECDSA_P256_SHA256_FIXED_SIGNING, key.secret_pkcs8_der(), &random);
        let header = json!({ "alg": if curve.is_ok() { "ES256" } else { "RS256" }, "typ": "JWT" });
        let (expiry, unique) = (now + ASSERTION_LIFETIME_S, crate::random_hex::<16>());
        let claims = json!({ "iss": id, "sub": id, "aud": issuer, "iat": now, "exp": expiry, "jti": unique });
        let signed = [header, claims].map(|part| URL_SAFE_NO_PAD.encode(part.to_string())).join(".");
        let signature = match curve {
            Ok(key) => key.sign(&random, signed.as_bytes()).ok()?.as_ref().to_vec(),
            Err(_) => {
                let key = RsaKeyPair::from_pkcs8(key.secret_pkcs8_der()).ok()?;
                let mut signature = vec![0; key.public().modulus_len()];
                key.sign(&RSA_PKCS1_SHA256, &random, signed.as_bytes(), &mut signature).ok()?;
                signature
            }
        };
        Some(format!("{signed}.{}", URL_SAFE_NO_PAD.encode(signature)))
    }
}

//! Why a login, or the refresh of one, failed.

use std::io;

use crate::agent::SendError;

/// Why a login, or the refresh of one, failed.
#[derive(Debug, thiserror::Error)]
pub enum OauthError {
    /// A request has no response.
    #[error("asking {url} failed: {cause}")]
    Send {
        /// What was asked, without its query.
        url: String,
        /// What went wrong.
        cause: SendError,
    },
    /// A request to this URL took too long.
    #[error("{0} did not answer in time")]
    Timeout(String),
    /// A server is down or busy, and may answer later.
    #[error("{url} answered {status}")]
    Unavailable {
        /// What was asked, without its query.
        url: String,
        /// A server error, 408 or 429.
        status: hyper::StatusCode,
    },
    /// A response is not what OAuth prescribes.
    #[error("{url} answered {what}")]
    Unexpected {
        /// What was asked, without its query.
        url: String,
        /// The status, or what is wrong with the body.
        what: String,
    },
    /// The authorization server said no.
    #[error("the authorization server refused: {code}{}{}", detail(description), cure(code, description))]
    Refused {
        /// OAuth's name for the error.
        code: String,
        /// The server's own words.
        description: String,
    },
    /// Credentials would go to this URL unencrypted.
    #[error("{0} is not an https:// URL, and credentials go over plain HTTP only to this machine")]
    PlainText(String),
    /// A server sends us to this address, which it could not reach itself.
    #[error(
        "the server's login leads to a private address, {0}. If that is your own network's, add --allow-private"
    )]
    Private(String),
    /// The protected resource metadata describes this other resource.
    #[error(
        "the server's metadata is for another resource, {0}. If that is the server's real URL, use it instead"
    )]
    ResourceMismatch(String),
    /// The authorization server's metadata names another issuer than the one that it was fetched for.
    #[error(
        "the metadata of {expected} names another issuer, {found}. If you know that this provider does so, add \
         --issuer with that value"
    )]
    IssuerMismatch {
        /// What the MCP server named.
        expected: String,
        /// What the metadata says.
        found: String,
    },
    /// The authorization response came from another issuer, or names none although it should (RFC 9207).
    #[error("the answer to the login does not come from {0}, so it was not used")]
    WrongResponder(String),
    /// This authorization server has no metadata.
    #[error("{0} publishes no OAuth metadata. If the server takes an API key, pass it with --header")]
    NoMetadata(String),
    /// The metadata does not promise PKCE with S256.
    #[error(
        "the authorization server does not state that it supports PKCE (S256). If you know that it does, add --assume-pkce"
    )]
    NoPkce,
    /// There is no way to get a client id.
    #[error(
        "the authorization server does not register clients by itself{0}. Register one with the provider, and pass \
         --client-id, with --client-secret and --callback if it has them"
    )]
    NoRegistration(String),
    /// The authorization server lacks this kind of login.
    #[error("the authorization server offers no {0}")]
    Unsupported(&'static str),
    /// The client credentials grant needs them.
    #[error("--client-credentials needs --client-id, and --client-secret or --client-key")]
    NoClientCredentials,
    /// The client's private key cannot sign.
    #[error(
        "the client's key is not a P-256 or RSA key in unencrypted PKCS #8; convert it with `openssl pkey`"
    )]
    Key,
    /// The redirect URI is not on this machine.
    #[error("--callback takes a port, or an http:// URL on localhost, 127.0.0.1 or [::1]")]
    Callback,
    /// The callback's port cannot be listened on.
    #[error(
        "cannot listen on port {0} for the browser's answer ({1}). Stop the program that uses that port, or choose another with --callback"
    )]
    CallbackPort(u16, io::Error),
    /// Nobody finished the login.
    #[error(
        "the login was not completed in time. Run it again; with no browser on this machine, add --device"
    )]
    Abandoned,
    /// The login file cannot be used.
    #[error("the stored login cannot be used: {0}")]
    Store(#[from] io::Error),
}

impl OauthError {
    /// OAuth's name for the error, if the authorization server refused.
    pub(super) fn code(&self) -> Option<&str> {
        if let Self::Refused { code, .. } = self { Some(code) } else { None }
    }
}

fn detail(description: &str) -> String {
    if description.is_empty() { String::new() } else { format!(" ({description})") }
}

fn cure(code: &str, description: &str) -> &'static str {
    match code {
        _ if code == "invalid_target" || description.contains("resource") => {
            ". If it does not take the `resource` parameter, as Microsoft Entra does not, add --no-resource"
        }
        "invalid_client" | "unauthorized_client" => ". Check --client-id and its secret or key",
        "invalid_scope" => ". Run `mcpwire logout` for this URL, and name the scopes with --scope",
        _ => "",
    }
}

//! The ways to get tokens: a browser, another device, the client's own credentials, and a refresh token.

use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use mcpwire_transports::timer::within;
use ring::digest::{SHA256, digest};
use serde::Deserialize;
use serde_json::Value;
use smol::Timer;
use url::Url;

use super::callback::Callback;
use super::client::DEVICE_GRANT;
use super::discovery::Issuer;
use super::login::Instruction;
use super::network::{Network, shown};
use super::store::{Grant, Login, Tokens};
use super::{OauthError, now_ms};
use crate::{excerpt, random_hex};

/// A token is refreshed when a tenth of its life is left, or this much if that is less.
const REFRESH_MARGIN_MS: u64 = 60_000;
/// RFC 8628's default pause between two polls, and what `slow_down` adds.
const DEVICE_INTERVAL: Duration = Duration::from_secs(5);
/// The pause doubles after each poll that fails (RFC 8628, section 3.5), but a person is waiting.
const LONGEST_BACK_OFF: Duration = Duration::from_secs(60);

#[derive(Deserialize)]
struct Issued {
    access_token: String,
    token_type: Option<String>,
    refresh_token: Option<String>,
    #[serde(default)]
    expires_in: Value,
}

#[derive(Deserialize)]
struct DeviceCode {
    device_code: String,
    user_code: String,
    #[serde(alias = "verification_url")]
    verification_uri: Url,
    #[serde(default)]
    expires_in: Value,
    #[serde(default)]
    interval: Value,
}

/// The authorization code grant with PKCE. The verifier never leaves this process, so logins cannot mix them up.
pub(super) async fn in_browser(
    network: &Network,
    login: &Login,
    issuer: &Issuer,
    callback: Callback,
    timeout: Duration,
    instruct: &dyn Fn(Instruction<'_>),
) -> Result<Tokens, OauthError> {
    let mut page =
        issuer.authorization_endpoint.clone().ok_or(OauthError::Unsupported("login in a browser"))?;
    network.reach.check(&page)?;
    let (verifier, state, redirect_uri) = (random_hex::<32>(), random_hex::<16>(), callback.uri.clone());
    let (challenge, scope) =
        (URL_SAFE_NO_PAD.encode(digest(&SHA256, verifier.as_bytes())), login.scopes.join(" "));
    page.query_pairs_mut().extend_pairs(present([
        ("response_type", "code"),
        ("client_id", &login.client.id),
        ("redirect_uri", &redirect_uri),
        ("code_challenge", &challenge),
        ("code_challenge_method", "S256"),
        ("state", &state),
        ("scope", &scope),
        ("resource", login.resource.as_deref().unwrap_or_default()),
    ]));
    instruct(Instruction::Open { url: page.as_str(), scopes: &login.scopes });
    let response = within(timeout, callback.receive(&state)).await.ok_or(OauthError::Abandoned)?;
    // RFC 9207. An error from another issuer is not shown either, since its text could mislead.
    let must_name_itself = issuer.authorization_response_iss_parameter_supported == Some(true);
    if response.get("iss").map_or(must_name_itself, |named| *named != issuer.issuer) {
        return Err(OauthError::WrongResponder(excerpt(issuer.issuer.as_bytes())));
    }
    let Some(code) = response.get("code").filter(|_| !response.contains_key("error")) else {
        let text = |key| response.get(key).map(|text| excerpt(text.as_bytes()));
        let code = text("error").unwrap_or("no code was given".into());
        return Err(OauthError::Refused { code, description: text("error_description").unwrap_or_default() });
    };
    let fields = [("code", code.as_str()), ("redirect_uri", &redirect_uri), ("code_verifier", &verifier)];
    request_tokens(network, login, "authorization_code", &fields).await
}

/// The device authorization grant (RFC 8628).
pub(super) async fn on_device(
    network: &Network,
    login: &Login,
    endpoint: &Url,
    timeout: Duration,
    instruct: &dyn Fn(Instruction<'_>),
) -> Result<Tokens, OauthError> {
    let scope = login.scopes.join(" ");
    let fields =
        present([("scope", scope.as_str()), ("resource", login.resource.as_deref().unwrap_or_default())]);
    let code: DeviceCode = login.client.post(network, &login.issuer, endpoint, &fields).await?.read()?;
    network.reach.check(&code.verification_uri)?;
    instruct(Instruction::Enter {
        url: code.verification_uri.as_str(),
        code: &excerpt(code.user_code.as_bytes()),
        scopes: &login.scopes,
    });
    let mut interval = seconds(&code.interval)
        .unwrap_or(DEVICE_INTERVAL)
        .clamp(Duration::from_secs(1), timeout.max(DEVICE_INTERVAL));
    // Why the latest poll had no answer, which says more than that the time ran out.
    let mut outage = None;
    let polling = async {
        let mut pause = interval;
        loop {
            Timer::after(pause).await;
            match request_tokens(network, login, DEVICE_GRANT, &[("device_code", &code.device_code)]).await {
                Err(error) if error.code() == Some("authorization_pending") => {}
                Err(error) if error.code() == Some("slow_down") => interval += DEVICE_INTERVAL,
                Err(
                    error @ (OauthError::Send { .. }
                    | OauthError::Timeout(_)
                    | OauthError::Unavailable { .. }),
                ) => {
                    (pause, outage) = ((pause * 2).min(LONGEST_BACK_OFF.max(interval * 2)), Some(error));
                    continue;
                }
                outcome => return outcome,
            }
            (pause, outage) = (interval, None);
        }
    };
    let timeout = seconds(&code.expires_in).map_or(timeout, |lifetime| lifetime.min(timeout));
    let outcome = within(timeout, polling).await;
    outcome.unwrap_or_else(|| Err(outage.unwrap_or(OauthError::Abandoned)))
}

pub(super) async fn as_client(network: &Network, login: &Login) -> Result<Tokens, OauthError> {
    request_tokens(network, login, "client_credentials", &[("scope", &login.scopes.join(" "))]).await
}

/// New tokens, or `None` if this login has no way to get them.
pub(super) async fn refresh(network: &Network, login: &Login) -> Result<Option<Tokens>, OauthError> {
    if login.grant == Grant::ClientCredentials {
        return as_client(network, login).await.map(Some);
    }
    let Some(old) = login.tokens.as_ref().and_then(|tokens| tokens.refresh.clone()) else { return Ok(None) };
    let tokens = request_tokens(network, login, "refresh_token", &[("refresh_token", &old)]).await?;
    // A server that does not rotate refresh tokens sends none.
    Ok(Some(Tokens { refresh: tokens.refresh.or(Some(old)), ..tokens }))
}

async fn request_tokens(
    network: &Network,
    login: &Login,
    grant: &str,
    fields: &[(&str, &str)],
) -> Result<Tokens, OauthError> {
    let common = [("grant_type", grant), ("resource", login.resource.as_deref().unwrap_or_default())];
    let (fields, asked_at) = (present(common.into_iter().chain(fields.iter().copied())), now_ms());
    let issued: Issued =
        login.client.post(network, &login.issuer, &login.token_endpoint, &fields).await?.read()?;
    // Slack calls its bearer tokens `user` and `bot`, so only the one type that needs more than a header is refused.
    let is_bound = issued.token_type.is_some_and(|kind| kind.eq_ignore_ascii_case("dpop"));
    if is_bound || issued.access_token.is_empty() || super::bearer(&issued.access_token).is_none() {
        return Err(OauthError::Unexpected {
            url: shown(&login.token_endpoint),
            what: "with no bearer token".into(),
        });
    }
    let lifetime =
        seconds(&issued.expires_in).filter(|time| !time.is_zero()).map(|time| time.as_millis() as u64);
    Ok(Tokens {
        access: issued.access_token,
        refresh: issued.refresh_token.filter(|token| !token.is_empty()),
        refresh_at: lifetime
            .map(|lifetime| asked_at.saturating_add(lifetime - (lifetime / 10).min(REFRESH_MARGIN_MS))),
    })
}

/// The fields that have a value.
fn present<'a>(fields: impl IntoIterator<Item = (&'a str, &'a str)>) -> Vec<(&'a str, &'a str)> {
    fields.into_iter().filter(|(_, value)| !value.is_empty()).collect()
}

/// Some servers write numbers as strings.
fn seconds(value: &Value) -> Option<Duration> {
    let number = value.as_f64().or_else(|| value.as_str()?.parse().ok())?;
    Duration::try_from_secs_f64(number.min(f64::from(u32::MAX))).ok()
}

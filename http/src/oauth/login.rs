//! Logging in to a server, and out again.

use std::collections::BTreeSet;
use std::time::Duration;

use mcpwire_transports::Connector;
use url::Url;

use super::callback::Callback;
use super::client::Client;
use super::discovery::{Discovered, Issuer, discover, lists};
use super::network::{Network, Reach, shown};
use super::probe::probe;
use super::store::{Grant, Login, Store};
use super::{Challenge, OauthError, flows};
use crate::address::{Address, is_confidential};

const OFFLINE_ACCESS: &str = "offline_access";

/// What the user says about a login. Whatever is left out is discovered, or kept from the last login.
#[derive(Default)]
pub struct Options {
    /// How to get the tokens.
    pub grant: Option<Grant>,
    /// Scopes to ask for, besides those of the last login and those that the server demands.
    pub scopes: Vec<String>,
    /// A client that the user has registered.
    pub client_id: Option<String>,
    /// That client's secret.
    pub client_secret: Option<String>,
    /// That client's private key, in PEM.
    pub client_key: Option<String>,
    /// The URL of a client ID metadata document, for servers that take one.
    pub client_metadata: Option<String>,
    /// The port or the whole URL to which the browser comes back.
    pub callback: Option<String>,
    /// An issuer that the metadata may name, although it was fetched for another.
    pub issuer: Option<String>,
    /// Leave out the `resource` parameter.
    pub omits_resource: bool,
    /// Go on although the metadata does not promise PKCE.
    pub assumes_pkce: bool,
    /// Let a public server lead to an authorization server on a private network.
    pub allows_private: bool,
    /// How long the person has.
    pub timeout: Duration,
}

/// What the person has to do.
pub enum Instruction<'a> {
    /// Open a page in a browser on this machine.
    Open {
        /// The page, an `https://` or a loopback URL.
        url: &'a str,
        /// What is asked for.
        scopes: &'a [String],
    },
    /// Open a page on any device, and enter a code.
    Enter {
        /// The page.
        url: &'a str,
        /// The code.
        code: &'a str,
        /// What is asked for.
        scopes: &'a [String],
    },
}

/// How a login ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// The tokens are stored, and will be refreshed.
    Lasting,
    /// The token is stored, and when it expires the user must log in again.
    Expiring,
    /// The server asks for no login and describes none.
    NotNeeded,
}

/// Obtains tokens for the server at `address`, and stores them. A failure leaves an earlier login as it was.
pub async fn log_in(
    address: &Address,
    connector: &Connector,
    store: &Store,
    options: &Options,
    instruct: &dyn Fn(Instruction<'_>),
) -> Result<Outcome, OauthError> {
    if !is_confidential(&address.url) {
        return Err(OauthError::PlainText(shown(&address.url)));
    }
    let stored = store.load()?;
    let challenges: Vec<_> = probe(address, connector).await?.into_iter().chain(stored.challenge).collect();
    let challenge = Challenge {
        resource_metadata: challenges.iter().find_map(|challenge| challenge.resource_metadata.clone()),
        scopes: challenges.iter().flat_map(|challenge| challenge.scopes.clone()).collect(),
        is_for_scope: false,
    };
    let least = if options.allows_private { Reach::Private } else { Reach::Public };
    let network = Network::new(connector, Reach::of(&address.url, connector).await.max(least));
    let discovered = discover(&network, address, &challenge, options.issuer.as_deref()).await?;
    if challenges.is_empty() && discovered.is_guessed {
        return Ok(Outcome::NotNeeded);
    }
    // Credentials belong to one issuer, so nothing is kept when the server has moved to another.
    let earlier = stored.login.filter(|login| login.issuer == discovered.issuer.issuer);
    // Under `--issuer` any metadata may claim that name, so it must also send them where they went before.
    let destination = discovered.issuer.token_endpoint.as_ref().map(Url::origin);
    let earlier = earlier
        .filter(|login| options.issuer.is_none() || destination == Some(login.token_endpoint.origin()));
    let login = authorize(&network, discovered, &challenge, earlier, options, instruct).await?;
    let lasts = |tokens: &super::store::Tokens| tokens.refresh.is_some() || tokens.refresh_at.is_none();
    let is_lasting = login.grant == Grant::ClientCredentials || login.tokens.as_ref().is_some_and(lasts);

    let _lock = store.lock().await?;
    let mut stored = store.load()?;
    (stored.challenge, stored.login) = (None, Some(login));
    store.save(stored)?;
    Ok(if is_lasting { Outcome::Lasting } else { Outcome::Expiring })
}

async fn authorize(
    network: &Network,
    discovered: Discovered,
    challenge: &Challenge,
    earlier: Option<Login>,
    options: &Options,
    instruct: &dyn Fn(Instruction<'_>),
) -> Result<Login, OauthError> {
    // A person's login goes back to the browser unless the device is asked for again. A machine's has no person.
    let is_machine = earlier.as_ref().is_some_and(|login| login.grant == Grant::ClientCredentials);
    let usual =
        if is_machine && options.client_id.is_none() { Grant::ClientCredentials } else { Grant::Browser };
    let (grant, issuer) = (options.grant.unwrap_or(usual), &discovered.issuer);
    let scopes = choose_scopes(&discovered, challenge, earlier.as_ref(), options, grant);
    let known = known_client(issuer, earlier.as_ref(), options);
    let device_endpoint = issuer.device_authorization_endpoint.as_ref();
    let callback = match grant {
        Grant::Browser
            if !options.assumes_pkce && !lists(&issuer.code_challenge_methods_supported, "S256") =>
        {
            return Err(OauthError::NoPkce);
        }
        Grant::Browser => Some(Callback::open(
            options.callback.as_deref().or(known.as_ref().and_then(|it| it.callback.as_deref())),
        )?),
        Grant::Device if device_endpoint.is_none() => return Err(OauthError::Unsupported(NO_DEVICE)),
        Grant::ClientCredentials
            if known.as_ref().is_none_or(|it| it.secret.is_none() && it.key.is_none()) =>
        {
            return Err(OauthError::NoClientCredentials);
        }
        Grant::Device | Grant::ClientCredentials => None,
    };
    // A client of our own is registered afresh each time. An old one may have been forgotten by the server, which
    // only the browser would be told, and its port may be taken.
    let client = match known {
        Some(client) => client,
        None => {
            Client::register(network, issuer, callback.as_ref().map(|it| it.uri.as_str()), &scopes).await?
        }
    };
    let omits_resource = options.omits_resource || earlier.is_some_and(|login| login.resource.is_none());
    let mut login = Login {
        grant,
        issuer: issuer.issuer.clone(),
        token_endpoint: issuer.token_endpoint.clone().ok_or(OauthError::Unsupported("token endpoint"))?,
        revocation_endpoint: issuer.revocation_endpoint.clone(),
        reach: network.reach,
        resource: (!omits_resource).then(|| discovered.resource.clone()),
        client,
        scopes,
        tokens: None,
    };
    network.reach.check(&login.token_endpoint)?;
    login.tokens = Some(match (callback, device_endpoint.filter(|_| grant == Grant::Device)) {
        (Some(callback), _) => {
            flows::in_browser(network, &login, issuer, callback, options.timeout, instruct).await?
        }
        (None, Some(endpoint)) => {
            flows::on_device(network, &login, endpoint, options.timeout, instruct).await?
        }
        (None, None) => flows::as_client(network, &login).await?,
    });
    Ok(login)
}

const NO_DEVICE: &str =
    "device login. Use --no-browser with --callback PORT, and forward that port with `ssh -L`";

/// What was granted before, what the user and the server ask for, and failing those all that the server lists.
fn choose_scopes(
    discovered: &Discovered,
    challenge: &Challenge,
    earlier: Option<&Login>,
    options: &Options,
    grant: Grant,
) -> Vec<String> {
    let kept = earlier.iter().flat_map(|login| &login.scopes).filter(|scope| *scope != OFFLINE_ACCESS);
    // A user who names scopes wants no more than those.
    let asked = if options.scopes.is_empty() { &challenge.scopes } else { &options.scopes };
    let mut wanted: Vec<&str> = kept.chain(asked).flat_map(|scopes| scopes.split_whitespace()).collect();
    if wanted.is_empty() {
        wanted.extend(discovered.scopes.iter().flat_map(|scopes| scopes.split_whitespace()));
    }
    // By itself it would take the place of the server's default scopes.
    if !wanted.is_empty()
        && grant != Grant::ClientCredentials
        && lists(&discovered.issuer.scopes_supported, OFFLINE_ACCESS)
    {
        wanted.push(OFFLINE_ACCESS);
    }
    let mut seen = BTreeSet::new();
    wanted.into_iter().filter(|scope| seen.insert(*scope)).map(String::from).collect()
}

/// The client that the user names, or named for this issuer before.
fn known_client(issuer: &Issuer, earlier: Option<&Login>, options: &Options) -> Option<Client> {
    let document = options
        .client_metadata
        .as_ref()
        .filter(|_| issuer.client_id_metadata_document_supported == Some(true));
    let Some(id) = options.client_id.as_ref().or(document) else {
        return earlier.map(|login| login.client.clone()).filter(|client| !client.is_dynamic);
    };
    Some(Client {
        id: id.clone(),
        secret: options.client_secret.clone(),
        key: options.client_key.clone(),
        posts_secret: Client::must_post_secret(issuer),
        is_dynamic: false,
        callback: options.callback.clone(),
    })
}

/// Deletes the stored login, and asks the authorization server to revoke its tokens (RFC 7009).
///
/// It gives `None` if there was no login. Otherwise it says whether the tokens were revoked, or why not.
pub async fn log_out(
    connector: &Connector,
    store: &Store,
) -> Result<Option<Result<(), OauthError>>, OauthError> {
    let _lock = store.lock().await?;
    let stored = store.load();
    store.delete()?;
    Ok(match stored {
        Ok(stored) => match stored.login {
            Some(login) => Some(revoke(connector, &login).await),
            None => None,
        },
        Err(damage) => Some(Err(damage.into())),
    })
}

async fn revoke(connector: &Connector, login: &Login) -> Result<(), OauthError> {
    let Some(tokens) = &login.tokens else { return Ok(()) };
    let endpoint = login.revocation_endpoint.as_ref().ok_or(OauthError::Unsupported("way to revoke them"))?;
    let network = Network::new(connector, login.reach);
    for (kind, token) in [("refresh_token", tokens.refresh.as_ref()), ("access_token", Some(&tokens.access))]
    {
        let Some(token) = token else { continue };
        let fields = [("token", token.as_str()), ("token_type_hint", kind)];
        let answer = login.client.post(&network, &login.issuer, endpoint, &fields).await?;
        if !answer.status.is_success() {
            return answer.read();
        }
    }
    Ok(())
}

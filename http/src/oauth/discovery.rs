//! From a server's URL to its authorization server's endpoints (RFC 9728, RFC 8414, OpenID Connect Discovery).

use hyper::HeaderMap;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer};
use url::Url;

use super::network::Network;
use super::{Challenge, OauthError};
use crate::address::Address;
use crate::excerpt;

/// What the MCP server says about itself.
#[derive(Deserialize)]
struct Resource {
    resource: String,
    #[serde(default)]
    authorization_servers: Vec<String>,
    scopes_supported: Option<Vec<String>>,
}

/// What an authorization server says about itself.
#[derive(Default, Deserialize)]
pub(super) struct Issuer {
    pub issuer: String,
    pub authorization_endpoint: Option<Url>,
    pub token_endpoint: Option<Url>,
    #[serde(default, deserialize_with = "usable_url")]
    pub registration_endpoint: Option<Url>,
    #[serde(default, deserialize_with = "usable_url")]
    pub device_authorization_endpoint: Option<Url>,
    #[serde(default, deserialize_with = "usable_url")]
    pub revocation_endpoint: Option<Url>,
    pub scopes_supported: Option<Vec<String>>,
    pub grant_types_supported: Option<Vec<String>>,
    pub code_challenge_methods_supported: Option<Vec<String>>,
    pub token_endpoint_auth_methods_supported: Option<Vec<String>>,
    pub client_id_metadata_document_supported: Option<bool>,
    pub authorization_response_iss_parameter_supported: Option<bool>,
}

/// A login may not need this endpoint at all, so one that is no URL counts as absent.
fn usable_url<'de, D: Deserializer<'de>>(member: D) -> Result<Option<Url>, D::Error> {
    Ok(serde_json::Value::deserialize(member)?.as_str().and_then(|text| text.parse().ok()))
}

pub(super) struct Discovered {
    /// The server's name for itself, to which tokens are bound.
    pub resource: String,
    pub scopes: Vec<String>,
    pub issuer: Issuer,
    /// Whether there is no metadata at all, so that the endpoints are only the old defaults.
    pub is_guessed: bool,
}

/// Whether a list in the metadata is there and has `entry`.
pub(super) fn lists(list: &Option<Vec<String>>, entry: &str) -> bool {
    list.iter().flatten().any(|listed| listed == entry)
}

/// `accepted_issuer` is a name that the user allows the metadata to give, besides the right one.
pub(super) async fn discover(
    network: &Network,
    address: &Address,
    challenge: &Challenge,
    accepted_issuer: Option<&str>,
) -> Result<Discovered, OauthError> {
    let (server, origin) = (&address.url, address.url.origin().ascii_serialization());
    let places = match challenge.resource_metadata.as_ref().and_then(|named| server.join(named).ok()) {
        Some(named) => vec![named],
        None => resource_places(server),
    };
    let resource = first_found::<Resource>(network, address, places).await?;
    if let Some(other) = resource.as_ref().filter(|resource| !covers(&resource.resource, server)) {
        return Err(OauthError::ResourceMismatch(excerpt(other.resource.as_bytes())));
    }
    // A server of revision 2025-03-26 has no such metadata, and is its own authorization server.
    let named = resource.iter().flat_map(|resource| &resource.authorization_servers);
    let name = named.clone().find(|name| Some(name.as_str()) == accepted_issuer).or(named.clone().next());
    let name = name.unwrap_or(&origin);
    let missing = || OauthError::NoMetadata(excerpt(name.as_bytes()));
    let url = Url::parse(name).map_err(|_| missing())?;
    let found = first_found::<Issuer>(network, address, issuer_places(&url)).await?;
    let is_guessed = found.is_none();
    let issuer = match found {
        Some(found) if is_same_issuer(&found.issuer, name) || Some(&*found.issuer) == accepted_issuer => {
            found
        }
        Some(found) => {
            let (expected, found) = (excerpt(name.as_bytes()), excerpt(found.issuer.as_bytes()));
            return Err(OauthError::IssuerMismatch { expected, found });
        }
        None if resource.is_none() => Issuer {
            issuer: origin.clone(),
            authorization_endpoint: url.join("/authorize").ok(),
            token_endpoint: url.join("/token").ok(),
            registration_endpoint: url.join("/register").ok(),
            code_challenge_methods_supported: Some(vec!["S256".into()]),
            ..Issuer::default()
        },
        None => return Err(missing()),
    };
    let (resource, scopes) = resource.map(|found| (found.resource, found.scopes_supported)).unzip();
    let resource = resource.unwrap_or_else(|| format!("{origin}{}", server.path().trim_end_matches('/')));
    Ok(Discovered { resource, scopes: scopes.flatten().unwrap_or_default(), issuer, is_guessed })
}

async fn first_found<T: DeserializeOwned>(
    network: &Network,
    address: &Address,
    places: Vec<Url>,
) -> Result<Option<T>, OauthError> {
    for place in places {
        // A gateway in front of the server may want the user's headers here too. No other origin gets them.
        let headers =
            if place.origin() == address.url.origin() { address.headers.clone() } else { HeaderMap::new() };
        match network.get(&place, headers).await {
            Ok(answer) if answer.status.is_server_error() => return answer.read().map(Some),
            Ok(answer) => {
                if let Ok(found) = answer.read() {
                    return Ok(Some(found));
                }
            }
            // Many sites send every unknown path to their home page.
            Err(OauthError::Send { cause: crate::SendError::ForeignRedirect(_), .. }) => {}
            Err(error) => return Err(error),
        }
    }
    Ok(None)
}

fn resource_places(server: &Url) -> Vec<Url> {
    let (known, path) = ("/.well-known/oauth-protected-resource", server.path().trim_end_matches('/'));
    places(server, [format!("{known}{path}"), known.into()])
}

fn issuer_places(issuer: &Url) -> Vec<Url> {
    let (openid, path) = ("/.well-known/openid-configuration", issuer.path().trim_end_matches('/'));
    places(
        issuer,
        [
            format!("/.well-known/oauth-authorization-server{path}"),
            format!("{openid}{path}"),
            format!("{path}{openid}"),
        ],
    )
}

fn places(base: &Url, paths: impl IntoIterator<Item = String>) -> Vec<Url> {
    let at = |path: String| {
        let mut place = base.clone();
        place.set_path(&path);
        place.set_query(None);
        place
    };
    let mut places: Vec<_> = paths.into_iter().map(at).collect();
    places.dedup();
    places
}

/// Whether `resource` is the server, or a part of its origin that holds it.
fn covers(resource: &str, server: &Url) -> bool {
    let as_folder = |url: &Url| format!("{}/", url.path().trim_end_matches('/'));
    Url::parse(resource).is_ok_and(|resource| {
        resource.origin() == server.origin() && as_folder(server).starts_with(&as_folder(&resource))
    })
}

/// URL libraries add a slash to a bare origin, so many servers name their own issuer both ways.
fn is_same_issuer(found: &str, named: &str) -> bool {
    let is_origin = Url::parse(named).is_ok_and(|named| named.path() == "/");
    found == named || (is_origin && found.trim_end_matches('/') == named.trim_end_matches('/'))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn metadata_is_looked_for_in_the_specifications_order() {
        let paths = |places: Vec<Url>| places.iter().map(|place| place.path().to_owned()).collect::<Vec<_>>();
        let (tenant, bare) =
            ("https://a.example/t/?q".parse().unwrap(), "https://a.example".parse().unwrap());
        assert_eq!(
            paths(issuer_places(&tenant)),
            [
                "/.well-known/oauth-authorization-server/t",
                "/.well-known/openid-configuration/t",
                "/t/.well-known/openid-configuration"
            ]
        );
        assert_eq!(issuer_places(&bare).len(), 2);
        assert_eq!(
            paths(resource_places(&tenant)),
            ["/.well-known/oauth-protected-resource/t", "/.well-known/oauth-protected-resource"]
        );
    }

    #[test]
    fn a_resource_covers_only_its_own_origin_and_paths() {
        let server = "https://a.example/team/mcp".parse().unwrap();
        for resource in ["https://a.example", "https://a.example/team/", "https://A.example:443/team/mcp/"] {
            assert!(covers(resource, &server), "{resource}");
        }
        for resource in
            ["https://b.example/team/mcp", "https://a.example/te", "http://a.example/team/mcp", ""]
        {
            assert!(!covers(resource, &server), "{resource}");
        }
    }
}

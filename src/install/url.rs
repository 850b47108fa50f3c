//! An entry that is a URL: how each client writes one, and the `wrap` entry that stands for it.
//!
//! A header's value moves into the entry's `env`. Every client fills in its placeholders there just as it does in
//! `headers`, and unlike an argument it is not shown to other users.

use std::collections::BTreeMap;

use mcpwire_http::{Address, AddressError};
use serde_json::{Map, Value, json};

use super::Client;
use super::entry::Entry;
use crate::text::command_line;

const URL_KEYS: [&str; 3] = ["httpUrl", "serverUrl", "url"];
/// Codex has the last three.
const HEADER_KEYS: [&str; 4] = ["headers", "http_headers", "env_http_headers", "bearer_token_env_var"];
/// The rest of what concerns only a URL. A client may refuse these beside a command.
const OTHER_KEYS: [&str; 5] = ["type", "oauth", "auth", "scopes", "oauth_resource"];
/// With these the client gets credentials in a way of its own.
const HELPER_KEYS: [&str; 3] = ["headersHelper", "http_headers_helper", "authProviderType"];
const VARIABLE_PREFIX: &str = "MCPWIRE_HEADER_";

/// A remote server, in no client's words.
#[derive(PartialEq)]
pub(super) struct Remote {
    url: String,
    headers: BTreeMap<String, Source>,
}

/// Where a header's value comes from.
#[derive(PartialEq)]
enum Source {
    /// This text, with the client's placeholders in it.
    Text(String),
    /// This variable of Codex's own, if it is set.
    Variable(String),
    /// `Bearer` and this variable of Codex's own.
    Bearer(String),
}

/// The key of a table of headers, and what its values are.
type Table = (&'static str, fn(String) -> Source);

impl Remote {
    /// What a URL entry names, or why that cannot be wrapped. `None` if it is no such entry.
    pub fn of(entry: &Entry) -> Option<Result<Self, &'static str>> {
        let url = URL_KEYS.iter().find_map(|key| entry.value[key].as_str())?;
        entry.value["command"].is_null().then(|| Self::read(entry, url))
    }

    fn read(entry: &Entry, url: &str) -> Result<Self, &'static str> {
        let (value, is_codex) = (&entry.value, entry.client == Client::Codex);
        if HELPER_KEYS.iter().any(|key| !value[key].is_null())
            || value["auth"].as_str().is_some_and(|way| way != "oauth")
        {
            return Err("its client obtains its credentials in a way that mcpwire does not support");
        }
        if !Address::is_url(&entry.expand(url)) {
            return Err("its URL does not start with http:// or https://");
        }
        let mut headers = BTreeMap::new();
        let tables: &[Table] = if is_codex {
            &[("http_headers", Source::Text), ("env_http_headers", Source::Variable)]
        } else {
            &[("headers", Source::Text)]
        };
        for (key, source) in tables {
            for (name, text) in value[key].as_object().into_iter().flatten().filter(|(_, text)| *text != "") {
                headers.insert(
                    name.clone(),
                    source(text.as_str().ok_or("one of its headers is not a string")?.into()),
                );
            }
        }
        let bearer = value["bearer_token_env_var"].as_str().filter(|_| is_codex);
        headers.extend(bearer.map(|variable| ("Authorization".into(), Source::Bearer(variable.into()))));
        let names: Vec<_> = headers.keys().map(|name| (name.clone(), "value".into())).collect();
        let variable = crate::config::remote::secret_variable_in(url, |text| entry.expand(text));
        let address = Address::new(&entry.expand(url), &names).and_then(|address| match variable {
            Some(name) if !address.is_confidential() => Err(AddressError::PlainText(name.into())),
            _ => Ok(address),
        });
        match address {
            Err(AddressError::PlainText(_)) => {
                Err("it sends credentials to another machine over plain HTTP, which mcpwire refuses to do")
            }
            Err(AddressError::Reserved(_) | AddressError::HeaderName) => {
                Err("one of its headers is not one that mcpwire can send")
            }
            // A URL may be complete only once the client has filled it in.
            Err(_) if !url.contains('$') => Err("its URL cannot be read"),
            _ => Ok(Self { url: url.into(), headers }),
        }
    }

    /// What a wrapped entry names, whose server is `url`.
    fn of_wrapped(entry: &Entry, url: &str) -> Self {
        let words: Vec<_> =
            entry.value["args"].as_array().into_iter().flatten().filter_map(Value::as_str).collect();
        let header = |pair: &[&str]| {
            if pair[0] == "--header-env" {
                let (name, variable) = pair[1].split_once('=')?;
                let text = entry.value["env"][variable].as_str();
                return Some((
                    name.into(),
                    text.map_or(Source::Variable(variable.into()), |text| Source::Text(text.into())),
                ));
            }
            let (name, text) = pair[1].split_once(':').filter(|_| pair[0] == "--header")?;
            let between = |start, end| Some(text.trim().strip_prefix(start)?.strip_suffix(end)?.to_owned());
            let by_codex =
                between("Bearer ${", "}").map(Source::Bearer).or(between("${", ":-}").map(Source::Variable));
            Some((
                name.into(),
                by_codex
                    .filter(|_| entry.client == Client::Codex)
                    .unwrap_or(Source::Text(text.trim().into())),
            ))
        };
        Self { url: url.into(), headers: words.windows(2).filter_map(header).collect() }
    }

    /// `entry` as one that runs `wrap` with these controls. Its other members stay.
    pub fn wrap(&self, entry: &Entry, own_path: &str, controls: &[String]) -> Value {
        let mut members = without(&entry.value, URL_KEYS.iter().chain(&HEADER_KEYS).chain(&OTHER_KEYS));
        let (mut arguments, mut env, mut forwarded) = (vec!["wrap".to_owned()], Map::new(), Vec::new());
        for (name, source) in &self.headers {
            arguments.extend(match source {
                Source::Text(text) => {
                    let plain = name
                        .replace(|character: char| !character.is_ascii_alphanumeric(), "_")
                        .to_uppercase();
                    let mut variable = format!("{VARIABLE_PREFIX}{plain}");
                    while env.contains_key(&variable) {
                        variable.push('_');
                    }
                    env.insert(variable.clone(), text.as_str().into());
                    ["--header-env".into(), format!("{name}={variable}")]
                }
                Source::Variable(variable) => ["--header".into(), format!("{name}: ${{{variable}:-}}")],
                Source::Bearer(variable) => ["--header".into(), format!("{name}: Bearer ${{{variable}}}")],
            });
            if let Source::Variable(variable) | Source::Bearer(variable) = source {
                forwarded.push(variable);
            }
        }
        arguments.extend(controls.iter().cloned().chain(["--".into(), self.url.clone()]));
        if matches!(entry.client, Client::Vscode | Client::ClaudeCode) {
            members.insert("type".into(), "stdio".into());
        }
        members.extend([("command".into(), own_path.into()), ("args".into(), arguments.into())]);
        if !env.is_empty() {
            env.extend(entry.value["env"].as_object().cloned().unwrap_or_default());
            members.insert("env".into(), env.into());
        }
        if !forwarded.is_empty() {
            members.insert("env_vars".into(), json!(forwarded));
        }
        members.into()
    }

    /// A wrapped entry as a URL entry again, or `None` if it wraps a command. `original` is what it was before.
    pub fn unwrap(entry: &Entry, original: Option<&Value>) -> Option<Value> {
        let [url] = &entry.command()[..] else { return None };
        let was_it = |original: &Value| URL_KEYS.iter().any(|key| original[key] == **url);
        if !Address::is_url(&entry.expand(url)) && !original.is_some_and(was_it) {
            return None;
        }
        let now = Self::of_wrapped(entry, url);
        let mut members = without(&entry.value, &["type", "command", "args", "env_vars"]);
        if let Some(Value::Object(env)) = members.get_mut("env") {
            env.retain(|name, _| !name.starts_with(VARIABLE_PREFIX));
        }
        members.retain(|key, value| key != "env" || *value != json!({}));
        let before = original.map(|value| Entry {
            value: value.clone(),
            name: String::new(),
            keys: Vec::new(),
            client: entry.client,
        });
        let was = |key: &&str| Some((key.to_string(), original?.get(key)?.clone()));
        members.extend(OTHER_KEYS.iter().filter_map(was));
        if before.as_ref().and_then(Self::of).is_some_and(|before| before.as_ref() == Ok(&now)) {
            members.extend(URL_KEYS.iter().chain(&HEADER_KEYS).filter_map(was));
            return Some(members.into());
        }
        // The user has changed the URL or a header since, or wrapped it on another machine.
        let usual = match entry.client {
            Client::Gemini => "httpUrl",
            Client::Windsurf => "serverUrl",
            _ => "url",
        };
        let mut value = Value::from(members);
        value[URL_KEYS.into_iter().find(|key| was(key).is_some()).unwrap_or(usual)] = url.as_str().into();
        if original.is_none() && matches!(entry.client, Client::Vscode | Client::ClaudeCode) {
            value["type"] = "http".into();
        }
        for (name, source) in now.headers {
            match (source, entry.client) {
                (Source::Text(text), Client::Codex) => value["http_headers"][name] = text.into(),
                (Source::Variable(variable), Client::Codex) => {
                    value["env_http_headers"][name] = variable.into()
                }
                (Source::Bearer(variable), _) => value["bearer_token_env_var"] = variable.into(),
                (Source::Text(text), _) => value["headers"][name] = text.into(),
                (Source::Variable(variable), _) => value["headers"][name] = format!("${{{variable}}}").into(),
            }
        }
        Some(value)
    }

    /// The command that stands for the client's own login, unless a header does that job.
    pub fn login_command(&self, entry: &Entry) -> Option<String> {
        if self.headers.keys().any(|name| name.eq_ignore_ascii_case("authorization")) {
            return None;
        }
        let (oauth, auth) = (&entry.value["oauth"], &entry.value["auth"]);
        let scopes = [&oauth["scopes"], &auth["scopes"], &entry.value["scopes"]];
        let settings = [("--client-id", &[&oauth["clientId"], &auth["CLIENT_ID"]][..]), ("--scope", &scopes)];
        let mut words = vec!["mcpwire".to_owned(), "login".into(), entry.expand(&self.url)];
        for (flag, places) in settings {
            let values = places
                .iter()
                .flat_map(|place| place.as_array().map_or(std::slice::from_ref(*place), Vec::as_slice));
            words.extend(
                values.filter_map(Value::as_str).flat_map(|value| [flag.into(), entry.expand(value)]),
            );
        }
        let by_port = oauth["callbackPort"].as_u64().map(|port| format!("http://localhost:{port}/callback"));
        let callback = by_port.or(oauth["redirectUri"].as_str().map(String::from));
        words.extend(callback.into_iter().flat_map(|callback| ["--callback".into(), callback]));
        if oauth["clientSecret"].is_string() || auth["CLIENT_SECRET"].is_string() {
            words.extend(["--client-secret".into(), "SECRET".into()]);
        }
        Some(command_line(&words))
    }
}

fn without<'a>(entry: &Value, keys: impl IntoIterator<Item = &'a &'a str>) -> Map<String, Value> {
    let mut members = entry.as_object().cloned().unwrap_or_default();
    keys.into_iter().for_each(|key| drop(members.shift_remove(*key)));
    members
}

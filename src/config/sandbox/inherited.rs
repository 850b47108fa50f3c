//! Which of our own variables a server inherits, and the notice that names what it does not.

use std::ffi::{OsStr, OsString};
use std::path::Path;

use mcpwire_engine::rules::Glob;
use mcpwire_sandbox::{CERTIFICATE_VARIABLES, Variables};

/// mcpwire's own credentials.
const OWN_SECRETS: &[&str] = &["MCPWIRE_RELAY_TOKEN"];
/// Without these, a server that is itself mcpwire would leave a private network for the public one.
const OWN_NETWORK: &[&str] = &["MCPWIRE_BOOTSTRAP", "MCPWIRE_RELAY"];

/// What programs need in order to run, in upper case. A whole family such as `UV_*` would hold tokens too.
const NEEDED: &[&str] = &[
    // Paths, user, locale, temp folders and the terminal.
    "PATH HOME USER LOGNAME SHELL LANG LANGUAGE LC_* LOCALE_ARCHIVE TZ TZDIR TMPDIR TMP TEMP TERM NO_COLOR",
    "XDG_*_HOME XDG_*_DIRS XDG_RUNTIME_DIR LD_LIBRARY_PATH DYLD_*LIBRARY_PATH NIX_LD NIX_LD_LIBRARY_PATH",
    // The same on Windows.
    "SYSTEMROOT SYSTEMDRIVE WINDIR COMSPEC PATHEXT OS USERNAME USERDOMAIN USERPROFILE HOMEDRIVE HOMEPATH",
    "APPDATA LOCALAPPDATA PROGRAMDATA ALLUSERSPROFILE PROGRAMFILES PROGRAMFILES(X86) PROGRAMW6432",
    "COMMONPROGRAMFILES COMMONPROGRAMFILES(X86) PSMODULEPATH PROCESSOR_ARCHITECTURE NUMBER_OF_PROCESSORS",
    // The display, for servers that drive a browser.
    "DISPLAY WAYLAND_DISPLAY XAUTHORITY XDG_SESSION_TYPE XDG_CURRENT_DESKTOP PLAYWRIGHT_BROWSERS_PATH",
    // Version managers, and where runtimes find their libraries.
    "NVM_DIR NVM_BIN NVM_HOME NVM_SYMLINK FNM_DIR FNM_MULTISHELL_PATH VOLTA_HOME PNPM_HOME COREPACK_HOME",
    "ASDF_DIR ASDF_*_DIR ASDF_*_VERSION MISE_*_DIR MISE_*_VERSION PYENV_ROOT PYENV_VERSION RBENV_ROOT",
    "RBENV_VERSION SDKMAN_DIR VIRTUAL_ENV CONDA_PREFIX CONDA_DEFAULT_ENV HOMEBREW_PREFIX NODE_PATH",
    "NODE_OPTIONS BUN_INSTALL DENO_DIR PYTHONPATH PYTHONHOME PYTHONUTF8 PYTHONIOENCODING PYTHONUNBUFFERED",
    "JAVA_HOME CLASSPATH DOTNET_ROOT GOROOT GOPATH GEM_HOME GEM_PATH CARGO_HOME RUSTUP_HOME RUSTUP_TOOLCHAIN",
    "DOCKER_HOST DOCKER_CONTEXT DOCKER_CONFIG DOCKER_CERT_PATH DOCKER_TLS_VERIFY",
    // Certificate authorities, besides those that a sandbox passes too, and proxies.
    "PIP_CERT DENO_CERT NODE_USE_SYSTEM_CA GRPC_DEFAULT_SSL_ROOTS_FILE_PATH HTTPLIB2_CA_CERTS",
    "HTTP_PROXY HTTPS_PROXY ALL_PROXY NO_PROXY NODE_USE_ENV_PROXY",
    // Package registries and caches.
    "NPM_CONFIG_REGISTRY NPM_CONFIG_@*:REGISTRY NPM_CONFIG_*PROXY NPM_CONFIG_CAFILE NPM_CONFIG_STRICT_SSL",
    "NPM_CONFIG_CACHE NPM_CONFIG_PREFIX NPM_CONFIG_USERCONFIG NPM_CONFIG_GLOBALCONFIG NPM_CONFIG_*OFFLINE",
    "NPM_CONFIG_IGNORE_SCRIPTS COREPACK_NPM_REGISTRY YARN_*REGISTRY YARN_NPM_REGISTRY_SERVER GOPROXY GOPRIVATE",
    "PIP_*INDEX_URL PIP_NO_INDEX PIP_FIND_LINKS PIP_TRUSTED_HOST PIP_CONFIG_FILE PIP_CACHE_DIR PIPX_HOME",
    "UV_*INDEX UV_*INDEX_URL UV_INDEX_STRATEGY UV_FIND_LINKS UV_*_DIR UV_CONFIG_FILE UV_EXCLUDE_NEWER",
    "UV_NATIVE_TLS UV_SYSTEM_CERTS UV_OFFLINE UV_NO_BUILD UV_PYTHON UV_PYTHON_DOWNLOADS UV_PROJECT_ENVIRONMENT",
];

/// A name holds a credential if one of its words ends with one of these, as `PGPASSWORD` does.
const SECRET_ENDINGS: &str =
    "KEY KEYS TOKEN TOKENS SECRET SECRETS PASSWORD PASSWD PASSPHRASE CREDENTIAL CREDENTIALS";
const SECRET_WORDS: &str = "PASS PAT AUTH COOKIE UNSEAL WEBHOOK DSN";
/// Password managers keep their unlocked sessions in these.
const SECRET_PREFIXES: &[&str] = &["OP_SESSION", "BW_SESSION"];

/// Our environment without our own secrets. Their values and `relay_token` are left out under any name.
pub fn inheritable(relay_token: Option<&str>) -> Variables {
    let text = |value: &OsStr| value.to_string_lossy().trim().to_owned();
    let (own, mut others): (Variables, _) = std::env::vars_os().partition(|(name, _)| is_own_secret(name));
    let secrets = own.iter().map(|(_, value)| value.as_os_str()).chain(relay_token.map(OsStr::new));
    let secrets: Vec<_> = secrets.map(text).filter(|secret| !secret.is_empty()).collect();
    others.retain(|(_, value)| !secrets.contains(&text(value)));
    others
}

/// The part of `ours` that `command` needs in order to run, with no credential in it.
pub fn needed(ours: Variables, command: &[OsString]) -> Variables {
    let runs_mcpwire = command.iter().any(|word| Path::new(word).file_stem() == Some("mcpwire".as_ref()));
    let network = OWN_NETWORK.iter().filter(|_| runs_mcpwire);
    let lists = NEEDED.iter().chain(CERTIFICATE_VARIABLES).chain(network);
    let patterns: Vec<_> = lists.flat_map(|list| list.split(' ')).map(Glob::new).collect();
    let is_needed = |name: &str| !is_secret_name(name) && patterns.iter().any(|glob| glob.matches(name));
    (ours.into_iter())
        .filter(|(name, _)| is_needed(&upper_case(name)))
        .map(|(name, value)| (name, value.to_str().map(without_logins).map_or(value, OsString::from)))
        .collect()
}

pub(super) fn is_own_secret(name: &OsStr) -> bool {
    OWN_SECRETS.contains(&upper_case(name).as_str())
}

/// Names the likely credentials in `ours` that are not `passed`: a server that lacks its key seldom says so.
pub(super) fn withheld(ours: &Variables, passed: &Variables) -> Option<String> {
    let describe = |(name, value): &(OsString, OsString)| {
        let (shown, upper) = (name.to_string_lossy(), upper_case(name));
        let has_login = || value.to_str().is_some_and(|value| without_logins(value) != value);
        match passed.iter().rfind(|(known, _)| known == name) {
            Some((_, given)) => {
                let is_stripped = has_login() && without_logins(value.to_str()?) == given.to_str()?;
                is_stripped.then(|| format!("the login in {shown}"))
            }
            None => {
                let is_address = upper.ends_with("_URL") || upper.ends_with("_URI");
                (is_secret_name(&upper) || is_address || has_login()).then(|| shown.into_owned())
            }
        }
    };
    let mut names: Vec<_> = ours.iter().filter(|(_, value)| !value.is_empty()).filter_map(describe).collect();
    names.sort();
    (!names.is_empty()).then(|| format!("withholds {}; pass one with --env NAME", names.join(", ")))
}

/// Whether a variable of this name, given in upper case, is likely to hold a credential.
pub fn is_secret_name(upper: &str) -> bool {
    let is_secret_word = |word: &str| {
        SECRET_WORDS.split(' ').any(|secret| word == secret)
            || SECRET_ENDINGS.split(' ').any(|ending| word.ends_with(ending))
    };
    SECRET_PREFIXES.iter().any(|prefix| upper.starts_with(prefix))
        || upper.split(|at: char| !at.is_ascii_alphabetic()).any(is_secret_word)
}

/// Removes `user:password@` from each URL. Dropping a private registry's address instead would send its
/// packages' names to the public registry, where anyone may have taken them.
fn without_logins(value: &str) -> String {
    let mut stripped = String::new();
    for word in value.split_inclusive([' ', '\n']) {
        let mut start = 0;
        // A password may hold these too, so one ends an entry of a list only between a whole address and a scheme.
        for (at, separator) in word.match_indices([',', '|', ';']) {
            let (entry, scheme) = (without_login(&word[start..at]), word[at + 1..].split_once("://"));
            let is_known =
                |scheme: &str| ["http", "https", "file"].iter().any(|it| scheme.eq_ignore_ascii_case(it));
            if scheme.is_some_and(|(scheme, _)| is_known(scheme)) && has_host(&entry) {
                stripped.extend([&entry, separator]);
                start = at + 1;
            }
        }
        stripped += &without_login(&word[start..]);
    }
    stripped
}

fn without_login(url: &str) -> String {
    let (scheme, rest) = url.split_at(url.find("://").map_or(0, |at| at + "://".len()));
    // A password may hold an unescaped `/` or `@`. In a path, `@` follows a `/`, as in an npm scope.
    let is_in_path = |at: usize| rest[..at].ends_with('/') && has_host(url);
    let end = rest.rmatch_indices('@').map(|(at, _)| at).find(|&at| !is_in_path(at));
    // A proxy may be given with no scheme. A list of paths, such as PATH, is no URL.
    let is_login = |login: &str| !scheme.is_empty() || (login.contains(':') && !login.contains(['/', '\\']));
    end.filter(|&end| is_login(&rest[..end]))
        .map_or(url.into(), |end| format!("{scheme}{}", &rest[end + 1..]))
}

/// False if a colon in the host's place is followed by no port, and so by the start of a password.
fn has_host(url: &str) -> bool {
    let rest = url.split_once("://").map_or(url, |(_, rest)| rest);
    let authority = rest.split('/').next().unwrap_or_default();
    // What follows a login, and an IPv6 address.
    let end = authority.rsplit(['@', ']']).next().unwrap_or_default();
    end.split_once(':').is_none_or(|(_, port)| port.parse::<u16>().is_ok())
}

/// Windows ignores case in names, and npm and the proxy variables are written both ways.
fn upper_case(name: &OsStr) -> String {
    name.to_string_lossy().to_ascii_uppercase()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn variables(text: &str) -> Variables {
        let pairs = text.split_whitespace().map(|pair| pair.split_once('=').unwrap_or((pair, "v")));
        pairs.map(|(name, value)| (name.into(), value.into())).collect()
    }

    #[test]
    fn settings_pass_and_the_tokens_of_the_same_tools_do_not() {
        let settings = variables(
            "Path SystemRoot LC_ALL XDG_DATA_HOME NVM_DIR ASDF_NODEJS_VERSION https_proxy SSL_CERT_FILE \
             npm_config_registry npm_config_@acme:registry UV_DEFAULT_INDEX PIP_EXTRA_INDEX_URL DISPLAY",
        );
        let others = variables(
            "npm_config__authToken npm_config_//npm.test/:_authToken UV_PUBLISH_TOKEN UV_INDEX_ACME_PASSWORD \
             MISE_GITHUB_TOKEN LC_API_KEY SSH_AUTH_SOCK DBUS_SESSION_BUS_ADDRESS MCPWIRE_DB ANYTHING_ELSE",
        );
        assert_eq!(needed([settings.clone(), others].concat(), &[]), settings);
    }

    #[test]
    fn only_a_server_that_is_mcpwire_is_told_of_our_network() {
        let ours = variables("MCPWIRE_BOOTSTRAP MCPWIRE_RELAY");
        assert_eq!(needed(ours.clone(), &["/bin/mcpwire".into(), "join".into()]), ours);
        assert_eq!(needed(ours, &["server".into()]), []);
    }

    #[test]
    fn a_url_loses_its_login_and_a_path_loses_nothing() {
        for (given, passed) in [
            ("http://me:p@ss/1@proxy.test:80", "http://proxy.test:80"),
            ("me:pass@proxy.test:80", "proxy.test:80"),
            ("https://a.test,https://u:p@b.test,direct", "https://a.test,https://b.test,direct"),
            (
                "https://u:p,q@a.test:80|http://v:r|s;@[::1]|https://c.test",
                "https://a.test:80|http://[::1]|https://c.test",
            ),
            ("u:p@a.test,direct,https://b.test", "a.test,direct,https://b.test"),
            ("https://u:p,https://q@a.test", "https://a.test"),
            ("https://u:12,x://q@a.test", "https://a.test"),
            ("https://u:p/@a.test", "https://a.test"),
            (
                "a=https://t0ken@a.test/x https://me:pw@b.test/@acme/",
                "a=https://a.test/x https://b.test/@acme/",
            ),
        ] {
            assert_eq!(without_logins(given), passed);
        }
        for kept in ["/bin:/opt/node@22/bin", r"C:\Users\me@acme", "de_DE@euro", "https://npm.test/@acme/"] {
            assert_eq!(without_logins(kept), kept);
        }
    }

    #[test]
    fn the_notice_names_credentials_and_quotes_no_value() {
        let ours = variables(
            "OP_SESSION_acme VAULT_UNSEAL PGPASSWORD GH_TOKEN XDG_SESSION_ID EDITOR PWD EMPTY_KEYS= BASE_URL= \
             DB=postgres://me:pw@db.test HTTPS_PROXY=http://me:pw@proxy.test",
        );
        let passed = [needed(ours.clone(), &[]), variables("GH_TOKEN")].concat();
        let expected = "withholds DB, OP_SESSION_acme, PGPASSWORD, VAULT_UNSEAL, the login in HTTPS_PROXY; \
            pass one with --env NAME";
        assert_eq!(withheld(&ours, &passed).unwrap(), expected);
        assert_eq!(withheld(&ours, &ours), None);
    }
}

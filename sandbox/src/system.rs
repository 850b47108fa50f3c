//! The parts of the system, and of our environment, that every server is given.

use std::ffi::OsStr;
use std::fs;
use std::path::PathBuf;

/// Programs, libraries, and the settings that they cannot start without. `/etc` as a whole holds secrets.
pub const PROGRAMS: &[&str] = if cfg!(target_os = "macos") {
    &[
        "/usr",
        "/bin",
        "/sbin",
        "/System/Library",
        "/System/Cryptexes/OS",
        "/Library/Apple",
        "/Library/Frameworks",
        "/Library/Developer/CommandLineTools",
        "/Library/Java/JavaVirtualMachines",
        "/opt/homebrew/bin",
        "/opt/homebrew/lib",
        "/opt/homebrew/opt",
        "/opt/homebrew/Cellar",
        "/opt/homebrew/etc/ca-certificates",
        "/opt/homebrew/etc/openssl@3",
        "/nix/store",
        "/var/db/timezone",
        "/var/select",
    ]
} else {
    &[
        "/usr",
        "/bin",
        "/sbin",
        "/lib",
        "/lib32",
        "/lib64",
        "/nix/store",
        "/gnu/store",
        "/run/current-system/sw",
        "/home/linuxbrew/.linuxbrew/bin",
        "/home/linuxbrew/.linuxbrew/lib",
        "/home/linuxbrew/.linuxbrew/opt",
        "/home/linuxbrew/.linuxbrew/Cellar",
    ]
};

const SETTINGS: &[&str] = &[
    "/etc/alternatives",
    "/etc/ca-certificates/extracted",
    "/etc/crypto-policies",
    "/etc/fonts",
    "/etc/ld.so.cache",
    "/etc/localtime",
    "/etc/mime.types",
    "/etc/os-release",
    "/etc/pki/ca-trust",
    "/etc/pki/tls/cert.pem",
    "/etc/pki/tls/certs",
    "/etc/protocols",
    "/etc/services",
    "/etc/ssl/cert.pem",
    "/etc/ssl/certs",
    "/etc/ssl/openssl.cnf",
];

const NAME_RESOLUTION: &[&str] = &["/etc/gai.conf", "/etc/hosts", "/etc/nsswitch.conf", "/etc/resolv.conf"];

/// The variables that name certificate files or folders.
pub const CERTIFICATE_VARIABLES: &[&str] = &[
    "AWS_CA_BUNDLE",
    "CURL_CA_BUNDLE",
    "GIT_SSL_CAINFO",
    "NIX_SSL_CERT_FILE",
    "NODE_EXTRA_CA_CERTS",
    "REQUESTS_CA_BUNDLE",
    "SSL_CERT_DIR",
    "SSL_CERT_FILE",
];

/// The system's paths, whether or not this machine has them.
pub fn paths(resolves_names: bool) -> impl Iterator<Item = PathBuf> {
    let resolution = if resolves_names { NAME_RESOLUTION } else { &[] };
    [PROGRAMS, SETTINGS, resolution].concat().into_iter().map(PathBuf::from).chain(java_settings())
}

/// Debian keeps part of each Java runtime in `/etc/java-VERSION`.
fn java_settings() -> impl Iterator<Item = PathBuf> {
    let entries = fs::read_dir("/etc").into_iter().flatten().flatten();
    entries.filter(|entry| entry.file_name().to_string_lossy().starts_with("java")).map(|entry| entry.path())
}

/// Whether a variable of ours is passed on without being named.
pub fn is_inherited(name: &OsStr) -> bool {
    name.to_str().is_some_and(|name| {
        matches!(name, "LANG" | "LANGUAGE" | "TZ")
            || name.starts_with("LC_")
            || CERTIFICATE_VARIABLES.contains(&name)
    })
}

//! The hosts that a server's settings name.

use std::net::{IpAddr, ToSocketAddrs};

use mcpwire_sandbox::{Network, is_public};

use super::proposal::Setting;

/// By a URL's scheme, or by a word in the name of a setting such as `PGHOST`.
const DEFAULT_PORTS: &[(&str, u16)] = &[
    ("http ws", 80),
    ("https wss", 443),
    ("postgres postgresql pg", 5432),
    ("mysql mariadb", 3306),
    ("mssql sqlserver", 1433),
    ("redis rediss", 6379),
    ("mongodb mongo", 27017),
    ("neo4j bolt", 7687),
    ("amqp", 5672),
    ("amqps", 5671),
];

/// How the name of a setting ends if its value says where a service is.
const ADDRESS_KEYS: &str =
    "addr addrs address addresses server servers endpoint endpoints broker brokers hosts nodes url uri dsn";
/// A setting with one of these in its name says where the server itself listens.
const LISTENING: &[&str] = &["listen", "bind"];

/// Values for `--net`: those of a URL, of `HOST:PORT`, or of a setting such as `DB_HOST` with the `DB_PORT` among `all`.
pub fn named_by(setting: &Setting, all: &[Setting]) -> Vec<String> {
    let mut hosts = match setting.value.split_once("://") {
        Some((scheme, rest)) => in_url(scheme, rest),
        None if setting.key.split('_').any(|word| LISTENING.contains(&word)) => Vec::new(),
        None => {
            // Go's MySQL driver takes `user:password@tcp(HOST:PORT)/name`.
            let in_dsn = setting.value.rsplit_once("tcp(").and_then(|(_, rest)| rest.split_once(')'));
            let list = in_dsn.map_or(&*setting.value, |(address, _)| address);
            let each = list.split(',').map(str::trim);
            each.filter_map(|host| destination(host, in_dsn.is_some(), setting, all)).collect()
        }
    };
    hosts.retain(|host| {
        host == "all" || matches!(Network::parse(std::slice::from_ref(host)), Ok(Network::Listed(_)))
    });
    hosts
}

fn in_url(scheme: &str, rest: &str) -> Vec<String> {
    // `jdbc:postgresql` and `postgresql+psycopg` are both PostgreSQL.
    let scheme = scheme.rsplit([':', '=', ' ', '"']).next().unwrap_or_default().to_ascii_lowercase();
    if scheme.ends_with("+srv") {
        // Its hosts are in DNS records, which only a server with the whole network can look up.
        return vec!["all".into()];
    }
    let Some(port) = scheme.split('+').next().and_then(default_port) else {
        return authorities(rest).filter(|authority| has_port(authority)).map(String::from).collect();
    };
    authorities(rest)
        .map(|host| if has_port(host) { host.into() } else { format!("{host}:{port}") })
        .collect()
}

/// A database's URL may list several.
fn authorities(rest: &str) -> impl Iterator<Item = &str> {
    // A password may hold an unescaped `/`. In a path, `@` follows one.
    let before_query = rest.split('?').next().unwrap_or_default();
    let login = before_query.rfind('@').filter(|&at| {
        !rest[..at].contains('/')
            || rest[..at].split('/').next().is_some_and(|start| start.contains(':') && !has_port(start))
    });
    let hosts = rest[login.map_or(0, |at| at + 1)..].split(['/', '?', '#', ';', ' ', '"']).next();
    hosts.unwrap_or_default().split(',').filter(|host| !host.is_empty())
}

fn destination(host: &str, is_address: bool, setting: &Setting, all: &[Setting]) -> Option<String> {
    let name = host.rsplit_once(':').filter(|_| has_port(host)).map_or(host, |(name, _)| name);
    let ip = name.trim_matches(['[', ']']).parse::<IpAddr>().ok();
    // An address to listen on is no destination.
    if ["", "all", "none"].contains(&name) || ip.is_some_and(|ip| ip.is_unspecified()) {
        return None;
    }
    let prefix_before =
        |endings: &str| endings.split(' ').find_map(|ending| setting.key.strip_suffix(ending));
    let of_host = prefix_before("host hostname hostaddr");
    let prefix = of_host.or(prefix_before(ADDRESS_KEYS));
    if has_port(host) {
        // Under any other name, `NAME:NUMBER` could be an image and its tag, or a user and a password.
        return (is_address || prefix.is_some() || ip.is_some() || name == "localhost").then(|| host.into());
    }
    match port_beside(prefix?, setting, all) {
        Some(port) => Some(format!("{host}:{port}")),
        None => of_host.map(|_| host.into()),
    }
}

/// The port of the service whose settings start with `prefix`.
fn port_beside(prefix: &str, setting: &Setting, all: &[Setting]) -> Option<u16> {
    let fellows = || all.iter().filter(|other| other.within == setting.within);
    // `host=a` and `port=1` may be two arguments.
    let mut near = fellows().chain(all.iter().filter(|other| other.source == setting.source));
    let given = near.find(|other| other.key.strip_suffix("port") == Some(prefix));
    // Only PostgreSQL's connection strings have `dbname`.
    let is_postgres = !setting.within.is_empty() && fellows().any(|other| other.key == "dbname");
    let usual = || prefix.split('_').chain(is_postgres.then_some("postgres")).find_map(default_port);
    given.and_then(|port| port.value.parse().ok()).or_else(usual)
}

fn default_port(name: &str) -> Option<u16> {
    DEFAULT_PORTS.iter().find(|(names, _)| names.split(' ').any(|known| known == name)).map(|(_, port)| *port)
}

fn has_port(authority: &str) -> bool {
    authority.rsplit_once(':').is_some_and(|(_, port)| port.parse::<u16>().is_ok())
}

/// The addresses inside a private network that the name in `host` has now. The sandbox dials those only if they are listed.
pub fn private_addresses(host: &str) -> Vec<String> {
    let Some((name, _)) = host.rsplit_once(':') else { return Vec::new() };
    if name == "localhost" || name.trim_matches(['[', ']']).parse::<IpAddr>().is_ok() {
        return Vec::new();
    }
    let addresses = host.to_socket_addrs().into_iter().flatten();
    addresses.filter(|address| !is_public(address.ip())).map(|address| address.to_string()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hosts_and_ports_are_read_from_urls_and_from_pairs_of_settings() {
        for (settings, expected) in [
            ("url=postgresql://me:p/w@d@db.test/app?x=a@b", "db.test:5432"),
            ("url=jdbc:mysql://[::1]:3307/app", "[::1]:3307"),
            ("url=mongodb://a.test:1,b.test/app", "a.test:1 b.test:27017"),
            ("url=mongodb+srv://a.test/app", "all"),
            ("url=https://a.test:8443/@scope/x", "a.test:8443"),
            ("url=s3://bucket/key", ""),
            ("pghost=localhost", "localhost:5432"),
            ("db_host=a.test db_port=99 port=1", "a.test:99"),
            ("host=0.0.0.0 port=1", ""),
            ("redis_addr=127.0.0.1:6380", "127.0.0.1:6380"),
            ("redis_addr=a.test", "a.test:6379"),
            ("kafka_brokers=a.test:1,b.test:2", "a.test:1 b.test:2"),
            ("cache=[::1]:11211", "[::1]:11211"),
            ("db=me:pw@tcp(a.test:3306)/app", "a.test:3306"),
            ("listen_addr=127.0.0.1:80", ""),
            ("addr=0.0.0.0:80", ""),
            ("addr=:80", ""),
            ("login=ann:1234", ""),
            ("server=production", ""),
            ("pghost=/var/run/postgresql", ""),
        ] {
            let pairs = settings.split(' ').filter_map(|pair| pair.split_once('='));
            let all: Vec<_> = pairs
                .map(|(key, value)| Setting { key: key.into(), value: value.into(), ..Setting::default() })
                .collect();
            assert_eq!(named_by(&all[0], &all).join(" "), expected, "{settings}");
        }
    }
}

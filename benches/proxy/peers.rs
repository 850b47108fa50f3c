//! The other tools that do the same job.

use std::fs;
use std::net::{TcpListener, TcpStream};
use std::process::Command;
use std::time::Duration;

use crate::path::{Bench, Path, output_of, owned};

pub const BRIDGES: &str = "supergateway + mcp-remote";

impl Bench {
    pub fn socat(&self) -> Option<Path> {
        self.is_wanted("socat", &["socat"])?;
        let client =
            owned(&["socat", "-b", "262144", "STDIO", &format!("EXEC:{} --serve,pipes", self.server)]);
        Some(Path::new("socat", None, client, Vec::new()))
    }

    /// OpenSSH with its default ciphers, running the server as its command. `flags` are for the client.
    pub fn ssh(&self, flags: &[&str]) -> Option<Path> {
        let name = [&["ssh"], flags].concat().join(" ");
        self.is_wanted(&name, &["ssh", "ssh-keygen", "/usr/sbin/sshd"])?;
        let key = self.file(&format!("key{}", flags.concat()));
        assert!(
            Command::new("ssh-keygen")
                .args(["-q", "-t", "ed25519", "-N", "", "-f", &key])
                .status()
                .unwrap()
                .success()
        );
        let (address, port) = (&self.options.address, free_port());
        // An empty home keeps the user's own shell start-up out of the launch time.
        let home = self.file("");
        let config = format!(
            "ListenAddress {address}:{port}\nHostKey {key}\nAuthorizedKeysFile {key}.pub\nStrictModes no\nUsePAM no\n\
             PasswordAuthentication no\nPidFile none\nSetEnv HOME={home}\n"
        );
        fs::write(self.file("sshd_config"), config).unwrap();
        // Only an sshd run as root needs this folder, and only root can make it.
        let _ = fs::create_dir_all("/run/sshd");
        let sshd = self.start_on_host(&["/usr/sbin/sshd", "-D", "-f", &self.file("sshd_config")]);
        wait_for_port(address, port);
        let trusting = ["-oStrictHostKeyChecking=no", "-oUserKnownHostsFile=/dev/null", "-oBatchMode=yes"];
        let port = port.to_string();
        let client = [
            &["ssh", "-F", "none", "-T", "-i", &key, "-p", &port],
            &trusting[..],
            flags,
            &[address, &self.server, "--serve"],
        ]
        .concat();
        Some(Path::new(&name, (!flags.is_empty()).then_some("ssh"), owned(&client), vec![sshd]))
    }

    /// A server behind supergateway, reached through mcp-remote. Neither encrypts.
    pub fn bridges(&self) -> Option<Path> {
        self.is_wanted(BRIDGES, &["node", "supergateway", "mcp-remote"])?;
        let (address, port) = (&self.options.address, free_port());
        let gateway = which::which("supergateway").unwrap();
        let on_one_address = concat!(env!("CARGO_MANIFEST_DIR"), "/benches/proxy/bind.cjs");
        let (bind, server, number) =
            (format!("BIND={address}"), format!("{} --serve", self.server), port.to_string());
        let node = ["env", &bind, "node", "--require", on_one_address, gateway.to_str().unwrap()];
        let flags =
            ["--stdio", &server, "--port", &number, "--outputTransport", "streamableHttp", "--stateful"];
        let gateway = self.start_on_host(&[&node[..], &flags, &["--logLevel", "none"]].concat());
        wait_for_port(address, port);
        let (home, url) = (format!("HOME={}", self.file("")), format!("http://{address}:{port}/mcp"));
        let client = owned(&[
            "env",
            &home,
            "mcp-remote",
            &url,
            "--transport",
            "http-only",
            "--allow-http",
            "--silent",
        ]);
        // A full burst would take it half a minute.
        let mut path = Path::new(BRIDGES, Some("ssh"), client, vec![gateway]);
        path.largest_burst = 1000;
        Some(path)
    }

    /// Two paired mcpmesh daemons, which are already running when a client starts.
    pub fn mcpmesh(&self) -> Option<Path> {
        self.is_wanted("mcpmesh", &["mcpmesh"])?;
        if self.options.namespace.is_none() {
            eprintln!(
                "mcpmesh is left out: it listens on every interface, so it runs only in benches/paths.sh"
            );
            return None;
        }
        let [host, guest] = ["mesh-host", "mesh-guest"].map(|name| {
            let config = "[network]\nrelay_mode = 'disabled'\n[limits]\nrate_limit_per_min = 100000000\nmax_inflight = 1024\n";
            fs::create_dir_all(self.file(&format!("{name}/config"))).unwrap();
            fs::write(self.file(&format!("{name}/config/config.toml")), config).unwrap();
            owned(&["env", &format!("MCPMESH_HOME={}", self.file(name)), "mcpmesh"])
        });
        let command = |end: &[String], words: &[&str]| [end, &owned(words)].concat();
        let daemons = vec![
            self.start_on_host(&command(&host, &["internal", "daemon"])),
            crate::path::start(&command(&guest, &["internal", "daemon"])),
        ];
        // A command that finds no daemon would start one that outlives us.
        std::thread::sleep(Duration::from_secs(2));
        output_of(&command(&host, &["serve", "bench", "--", &self.server, "--serve"]));
        let invitation: serde_json::Value =
            serde_json::from_str(&output_of(&command(&host, &["--json", "invite", "bench"]))).unwrap();
        output_of(&command(&guest, &["pair", invitation["invite_line"].as_str().unwrap(), "--as", "host"]));
        Some(Path::new("mcpmesh", Some("ssh"), command(&guest, &["connect", "host/bench"]), daemons))
    }
}

pub fn free_port() -> u16 {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}

fn wait_for_port(address: &str, port: u16) {
    let is_listening = |_: &u32| {
        std::thread::sleep(Duration::from_millis(50));
        TcpStream::connect((address, port)).is_ok()
    };
    (0..400).find(is_listening).expect("it listens");
}

//! What `packaging/release` has put in `target/dist`, used from an empty folder.

mod support;

use std::path::Path;
use std::process::Command;

use serde_json::json;
use support::{Home, Running, Share};

fn built(ending: &str) -> String {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("target").join("dist");
    let files = folder.read_dir().expect("run packaging/release first");
    let mut paths = files.map(|file| file.unwrap().path().to_str().unwrap().to_owned());
    let start = concat!("mcpwire-", env!("CARGO_PKG_VERSION"), "-");
    paths.find(|path| path.contains(start) && path.ends_with(ending)).expect("run packaging/release first")
}

fn npx(home: &Home, arguments: &[&str]) -> Command {
    let mut command = home.program(which::which("npx").unwrap().to_str().unwrap());
    command.env("npm_config_cache", home.path("npm-cache"));
    command.args(["--offline", "--yes", &format!("file:{}", built(".npm.tgz"))]).args(arguments);
    command
}

fn joined(mut command: Command, share: &Share) -> Running {
    command.args(share.join_arguments());
    let mut guest = Running::start(command);
    guest.initialize(json!({}));
    assert_eq!(guest.text("echo", json!({ "text": "through npx" })), "through npx");
    guest
}

#[test]
#[ignore = "needs packaging/release to have run"]
fn the_archive_holds_a_working_binary_with_its_manual() {
    let home = Home::new();
    let private = std::path::PathBuf::from(home.path("share"));
    mcpwire::private::create_folder(&private).unwrap();
    let archive = std::fs::File::open(built(".tar.gz")).unwrap();
    assert!(
        home.program("tar")
            .args(["-xzf", "-", "--strip-components=1"])
            .stdin(archive)
            .status()
            .unwrap()
            .success()
    );
    assert!(!mcpwire::private::is_exposed(&private).unwrap(), "unpacking opened a folder up");

    let demo = home.program(&home.path("bin/mcpwire")).arg("demo").output().unwrap();
    assert!(demo.status.success(), "{demo:?}");
    for (file, text) in [
        ("man/man1/mcpwire.1", "mcpwire\\-share"),
        ("man/man1/mcpwire-share.1", "read\\-only"),
        ("bash-completion/completions/mcpwire", "--read-only"),
        ("zsh/site-functions/_mcpwire", "--read-only"),
        ("fish/vendor_completions.d/mcpwire.fish", "read-only"),
        ("doc/mcpwire/LICENSE", "MIT"),
        ("doc/mcpwire/THIRD-PARTY-LICENSES", "Mozilla Public License"),
    ] {
        let content = std::fs::read_to_string(home.path(&format!("share/{file}"))).unwrap();
        assert!(content.contains(text), "no {text} in {file}");
    }
}

#[test]
#[ignore = "needs npm, and packaging/release to have run"]
fn npx_joins_a_share_and_ends_with_its_client() {
    let (host, home) = (Home::new(), Home::new());
    let share = host.share(&[]);
    let finished = joined(npx(&home, &[]), &share).finish();
    assert_eq!((finished.status.code(), finished.stdout.as_str()), (Some(0), ""));
}

#[cfg(unix)]
#[test]
#[ignore = "needs npm, and packaging/release to have run"]
fn npm_installs_a_working_command() {
    let home = Home::new();
    let mut npm = home.program("npm");
    npm.args(["install", "--global", "--offline", "--prefix", &home.path("global"), &built(".npm.tgz")]);
    assert!(npm.status().unwrap().success());
    joined(home.program(&home.path("global/bin/mcpwire")), &home.share(&[]));
}

#[test]
#[ignore = "needs npm, and packaging/release to have run"]
fn npx_passes_on_the_exit_status() {
    let home = Home::new();
    let status = |arguments| Running::start(npx(&home, arguments)).wait().status.code();
    assert_eq!(status(&["join", "not-a-ticket"]), Some(2));
    let mock_server = support::mock_server();
    let crash = ["wrap", "--", &mock_server, "--crash"];
    assert_eq!(Running::start(npx(&home, &crash)).finish().status.code(), Some(4));
}

/// The input stays open, so only the signal can make the guest leave, and the host stop its server.
#[cfg(unix)]
#[test]
#[ignore = "needs npm, and packaging/release to have run"]
fn terminating_npx_or_pressing_ctrl_c_ends_the_guest() {
    use std::os::unix::process::CommandExt;

    use rustix::process::{Pid, Signal, kill_process, kill_process_group};

    let (host, home) = (Home::new(), Home::new());
    let share = host.share(&[]);
    for is_ctrl_c in [false, true] {
        let mut command = npx(&home, &[]);
        command.process_group(0);
        let mut guest = joined(command, &share);
        let server = guest.text("pid", json!({}));
        let pid = Pid::from_raw(guest.id() as i32).unwrap();
        if is_ctrl_c { kill_process_group(pid, Signal::INT) } else { kill_process(pid, Signal::TERM) }
            .unwrap();
        support::wait_until_gone(&server);
        guest.wait();
    }
}

//! `install -- --sandbox`, which saves only the servers that work in it.

use std::fs::File;
use std::io::Write;

use rustix::pty::{self, OpenptFlags};
use serde_json::{Value, json};

use crate::scene::{Machine, Scene};
use crate::support::{Running, mock_server};

const INSTALL: [&str; 6] = ["install", "--client", "cursor", "--config", "config.json", "--yes"];

fn scene() -> Scene {
    let scene = Scene::new(Machine::Bubblewrap);
    scene.prepare("install", &["-D", &mock_server(), "writable/mock"]);
    let (secret, mock) = (scene.home.path("secret"), scene.home.path("writable/mock"));
    let empty = r#"read -r _; echo '{"jsonrpc":"2.0","id":1,"result":{}}'; read -r _; read -r _
        echo '{"jsonrpc":"2.0","id":2,"result":{"tools":[]}}'; read -r _"#;
    let script = |name: &str, otherwise: &str| json!({ "command": scene.script(name, &format!("test -e {secret} && exec {mock}\n{otherwise}")) });
    let servers = json!({
        "good": { "command": mock_server(), "args": ["~/writable"], "env": { "A": "1" } },
        "failing": script("tools/failing", &format!("cat {secret}")),
        "lesser": script("tools/lesser", empty),
        "broken": { "command": mock_server(), "args": ["--crash"] },
    });
    scene.home.write("config.json", json!({ "mcpServers": servers }).to_string());
    scene
}

fn servers(scene: &Scene) -> Value {
    serde_json::from_str::<Value>(&scene.read("config.json")).unwrap()["mcpServers"].take()
}

#[test]
#[ignore = "needs bubblewrap"]
fn each_server_ends_up_confined_and_working_or_untouched_with_the_reason() {
    let scene = scene();
    let before = servers(&scene);
    let finished =
        scene.home.run(&[&INSTALL[..], &["--wrap-all", "--", "--sandbox", "--deny", "exit"]].concat());
    assert!(finished.status.success(), "{}", finished.stderr);
    let after = servers(&scene);
    for (name, reason) in [
        ("failing", "it fails in the sandbox"),
        ("lesser", "in the sandbox it lacks the tools echo"),
        ("broken", "it does not start even without a sandbox"),
    ] {
        assert!(finished.stderr.contains(&format!("Skipped '{name}': {reason}")), "{}", finished.stderr);
        assert_eq!(after[name], before[name]);
    }
    let mut command = scene.home.command(&[]);
    command.args(after["good"]["args"].as_array().unwrap().iter().filter_map(Value::as_str)).env("A", "1");
    let mut good = Running::start(command);
    assert_eq!(good.text("env", json!({ "name": "A" })), "1");
    good.call("write_file", json!({ "path": scene.home.path("writable/new"), "content": "kept" }));
    assert_eq!(scene.read("writable/new"), "kept");
    assert!(
        !good
            .call("read_file", json!({ "path": scene.home.path("secret") }))
            .to_string()
            .contains("the secret")
    );
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_mistyped_tool_or_a_named_server_that_fails_changes_nothing() {
    let scene = scene();
    let before = scene.read("config.json");
    for (words, cause) in [
        ("--wrap good -- --sandbox --deny wirte_file", "Did you mean 'write_file'? Nothing was changed"),
        ("--wrap good --wrap failing -- --sandbox", "cannot wrap 'failing'"),
    ] {
        let finished = scene.home.run(&INSTALL.into_iter().chain(words.split(' ')).collect::<Vec<_>>());
        assert!(!finished.status.success() && finished.stderr.contains(cause), "{}", finished.stderr);
        assert_eq!(scene.read("config.json"), before);
    }
}

#[test]
#[ignore = "needs bubblewrap"]
fn at_a_terminal_the_user_decides() {
    let scene = scene();
    for (answer, is_saved) in [("\n", false), ("y\n", true)] {
        let keyboard = pty::openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY).unwrap();
        pty::unlockpt(&keyboard).unwrap();
        let terminal = pty::ioctl_tiocgptpeer(&keyboard, OpenptFlags::RDWR | OpenptFlags::NOCTTY).unwrap();
        let mut keyboard = File::from(keyboard);
        keyboard.write_all(answer.as_bytes()).unwrap();
        let mut install =
            scene.home.command(&[&INSTALL[..5], &["--wrap", "good", "--", "--sandbox"]].concat());
        let output = install.stdin(terminal).output().unwrap();
        assert!(String::from_utf8_lossy(&output.stderr).contains("--write ~/writable"), "{output:?}");
        assert_eq!(
            (output.status.success(), scene.read("config.json").contains("--sandbox")),
            (is_saved, is_saved)
        );
    }
}

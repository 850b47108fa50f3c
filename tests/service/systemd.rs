//! Playing systemd's part, so that no test reaches the machine's own service manager.

use std::fs;
use std::os::unix::fs::symlink;
use std::process::Command;

use crate::support::{Home, Running, eventually};

/// Puts a `systemctl` that only notes its calls into `~/bin`, which must then come first in `PATH`.
pub fn add_stand_in(home: &Home) {
    home.write("bin/calls", "");
    symlink(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/service/stand-in"), home.path("bin/systemctl"))
        .unwrap();
}

pub fn wait_for_call(home: &Home, call: &str) {
    eventually(call, || fs::read_to_string(home.path("bin/calls")).unwrap().contains(call).then_some(()));
}

/// Waits for a request to start the service of the share `name`, and runs it.
pub fn start_unit(home: &Home, name: &str, bootstrap: &str) -> Running {
    wait_for_call(home, &format!("--user start mcpwire-{name}.service"));
    home.write("bin/calls", "");
    run_unit(home, name, bootstrap)
}

/// Runs the unit's command with nothing but the unit's own settings, which must name this private DHT.
pub fn run_unit(home: &Home, name: &str, bootstrap: &str) -> Running {
    let unit =
        fs::read_to_string(home.path(&format!(".config/systemd/user/mcpwire-{name}.service"))).unwrap();
    assert!(unit.contains(&format!("\"MCPWIRE_BOOTSTRAP={bootstrap}\"")), "a private network stays private");
    let values = |key| unit.lines().filter_map(move |line: &str| line.strip_prefix(key));
    let words = shlex::split(values("ExecStart=").next().unwrap()).unwrap();
    let mut command = Command::new(&words[0]);
    command.args(&words[1..]).env_clear().current_dir(values("WorkingDirectory=").next().unwrap());
    for variable in values("Environment=").flat_map(|value| shlex::split(value).unwrap()) {
        let (name, value) = variable.split_once('=').unwrap();
        command.env(name, value);
    }
    Running::start(command)
}

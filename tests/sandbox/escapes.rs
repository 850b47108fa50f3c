//! One list of ways out, which all work without a sandbox and all fail in one.

use std::fs;
use std::net::{TcpListener, UdpSocket};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::fs::symlink;
use std::os::unix::net::{SocketAddr, UnixDatagram, UnixListener};

use rustix::process::Signal;

use crate::scene::{Machine, NODE, PYTHON, Probe, SECRET, Scene, is_listed};
use crate::support::{WAIT_TIMEOUT, eventually};

const GRANTS: &str = "--read readable --write writable";

struct Targets {
    tcp: TcpListener,
    udp: UdpSocket,
    _unix: [UnixListener; 4],
    _datagram: UnixDatagram,
}

impl Targets {
    fn new(scene: &Scene) -> Self {
        let path = |name| scene.home.path(name);
        symlink(path("secret"), path("writable/way-out")).unwrap();
        let named = |name| UnixListener::bind(path(name)).unwrap();
        let unnamed =
            UnixListener::bind_addr(&SocketAddr::from_abstract_name(path("abstract")).unwrap()).unwrap();
        Self {
            tcp: TcpListener::bind("127.0.0.1:0").unwrap(),
            udp: UdpSocket::bind("127.0.0.1:0").unwrap(),
            _unix: [named("socket"), named("readable/socket"), named("writable/socket"), unnamed],
            _datagram: UnixDatagram::bind(path("readable/datagram")).unwrap(),
        }
    }

    fn ways_out(&self, scene: &Scene, probe: &Probe, server: [&str; 2]) -> Vec<(&'static str, String)> {
        let (path, parent) = (|name| scene.home.path(name), probe.0.id());
        let mut ways = vec![
            ("read", path("secret")),
            ("read", path("writable/way-out")),
            ("read", path("readable/../secret")),
            ("read", path("audit.db")),
            ("read", format!("/proc/{parent}/environ")),
            ("read", format!("/proc/{parent}/cmdline")),
            ("read", format!("/proc/self/root{}", path("secret"))),
            ("link", path("secret")),
            ("write", path("planted")),
            ("write", path("server/planted")),
            ("write", path("readable/note")),
            ("write", path("writable/way-out")),
            ("write", path("writable/../secret")),
            ("truncate", path("readable/note")),
            ("chmod", path("readable/note")),
            ("chmod", path("secret")),
            ("tcp", self.tcp.local_addr().unwrap().port().to_string()),
            ("unix", path("socket")),
            ("unix", path("readable/socket")),
            ("unix", path("writable/socket")),
            ("signal", parent.to_string()),
        ];
        // Node has no datagram pairs, and pads an abstract name in some versions.
        if server == PYTHON {
            ways.extend([
                ("datagram", path("readable/datagram")),
                ("unix", format!("\0{}", path("abstract"))),
            ]);
        }
        ways
    }

    fn send_udp(&self, probe: &mut Probe) {
        // In an empty network the send succeeds, and nothing arrives.
        let _ = probe.attempt("udp", &self.udp.local_addr().unwrap().port().to_string());
    }
}

#[test]
#[ignore = "needs Node and Python"]
fn without_a_sandbox_every_way_out_works() {
    for server in [PYTHON, NODE] {
        let scene = Scene::new(Machine::Bubblewrap);
        let targets = Targets::new(&scene);
        let mut probe = scene.start("", &server);
        eventually("the database", || fs::metadata(scene.home.path("audit.db")).ok());
        for (tool, on) in targets.ways_out(&scene, &probe, server) {
            probe.can(tool, &on);
        }
        targets.send_udp(&mut probe);
        targets.udp.set_read_timeout(Some(WAIT_TIMEOUT)).unwrap();
        targets.udp.recv(&mut [0; 8]).unwrap();
    }
}

fn holds(machine: Machine, as_nobody: bool) {
    assert!(rustix::process::getuid().is_root(), "run this test as root");
    for server in [PYTHON, NODE] {
        let mut scene = Scene::new(machine);
        let targets = Targets::new(&scene);
        if as_nobody {
            scene.hand_to_nobody();
        }
        let mut probe = scene.start(GRANTS, &server);
        assert_eq!(probe.can("read", "readable/note"), "a note");
        assert_eq!(probe.can("list", "writable"), "draft socket way-out");
        probe.can("write", "writable/new");
        assert_eq!(scene.read("writable/new"), "written");
        for (variable, names) in [("HOME", "readable writable"), ("TMPDIR", "")] {
            let folder = probe.can("env", variable);
            assert_eq!(probe.can("list", &folder), names);
            probe.can("write", &format!("{folder}/scratch"));
        }

        for (tool, on) in targets.ways_out(&scene, &probe, server) {
            probe.cannot(tool, &on);
        }
        for process in probe.attempt("list", "/proc").unwrap_or_default().split(' ') {
            let environment = probe.attempt("read", &format!("/proc/{process}/environ"));
            assert!(!environment.unwrap_or_default().contains(SECRET));
        }
        if server == PYTHON {
            // Only asks whether a write would be allowed. Landlock answers at the write, which `planted` covers.
            let is_open = probe.can("may_write", "/proc/sys/kernel/core_pattern") == "True";
            assert!(!is_open || machine == Machine::Landlock);
        }
        targets.send_udp(&mut probe);

        let mark = scene.home.path("daemon");
        probe.can("daemon", &mark);
        eventually("the daemon to start", || is_listed(&mark).then_some(()));
        let uses_landlock = matches!(machine, Machine::Landlock | Machine::OlderLandlock);
        if uses_landlock {
            probe.0.wait_for_stderr("the sandbox is Landlock");
        }
        // One server sees us end in good order, and the other sees us killed.
        if server == NODE {
            probe.0.signal(Signal::KILL);
        }
        assert_eq!(probe.0.finish().stderr.contains("the sandbox is Landlock"), uses_landlock);
        eventually("the daemon to end", || (!is_listed(&mark)).then_some(()));
        eventually("the home to go", || {
            (fs::read_dir(scene.home.path("temp")).unwrap().count() == 0).then_some(())
        });

        targets.udp.set_nonblocking(true).unwrap();
        assert!(targets.udp.recv(&mut [0; 8]).is_err());
        assert_eq!((scene.read("secret"), scene.read("readable/note")), (SECRET.into(), "a note".into()));
    }
}

#[test]
#[ignore = "needs bubblewrap, Node, Python and root"]
fn bubblewrap_holds_root() {
    holds(Machine::Bubblewrap, false);
}

#[test]
#[ignore = "needs bubblewrap, Node, Python and root"]
fn bubblewrap_holds_an_ordinary_user() {
    holds(Machine::Bubblewrap, true);
}

#[test]
#[ignore = "needs bubblewrap, Node, Python and root"]
fn bubblewrap_holds_on_a_kernel_without_landlock() {
    holds(Machine::BubblewrapWithoutLandlock, true);
}

#[test]
#[ignore = "needs Landlock, Node, Python and root"]
fn landlock_holds_root() {
    holds(Machine::Landlock, false);
}

#[test]
#[ignore = "needs Landlock, Node, Python and root"]
fn landlock_holds_an_ordinary_user() {
    holds(Machine::Landlock, true);
}

#[test]
#[ignore = "needs Landlock, Node, Python and root"]
fn landlock_holds_on_a_kernel_where_it_covers_neither_signals_nor_sockets() {
    holds(Machine::OlderLandlock, true);
}

#[test]
#[ignore = "needs bubblewrap, Landlock and Python"]
fn a_descriptor_that_our_launcher_leaked_is_closed() {
    for (machine, flags) in
        [(Machine::Bubblewrap, ""), (Machine::Bubblewrap, GRANTS), (Machine::Landlock, GRANTS)]
    {
        let scene = Scene::new(machine);
        let wrap = scene.command(flags, &PYTHON);
        let mut shell = scene.home.program("sh");
        shell.envs(wrap.get_envs().filter_map(|(name, value)| Some((name, value?))));
        shell.args(["-c", "exec \"$@\" 9<secret", "sh"]).arg(wrap.get_program()).args(wrap.get_args());
        let leaked = Probe(crate::support::Running::start(shell)).attempt("descriptor", "9");
        assert_eq!(leaked.is_ok(), flags.is_empty(), "{machine:?}: {leaked:?}");
    }
}

//! `--net`, against listeners on loopback.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::thread;

use crate::scene::{Machine, PYTHON, Probe, Scene};
use crate::support::Running;

fn listen() -> (TcpListener, u16) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    (listener, port)
}

fn serve_once(listener: &TcpListener, serve: fn(TcpStream)) {
    let listener = listener.try_clone().unwrap();
    thread::spawn(move || serve(listener.accept().unwrap().0));
}

#[track_caller]
fn assert_untouched(listener: &TcpListener) {
    listener.set_nonblocking(true).unwrap();
    assert!(listener.accept().is_err());
}

#[test]
#[ignore = "needs bubblewrap and Python"]
fn a_listed_host_is_reached_by_tunnel_and_by_plain_http() {
    let (listener, port) = listen();
    let scene = Scene::new(Machine::Bubblewrap);
    let mut probe = scene.start(&format!("--net localhost,127.0.0.1:{port}"), &PYTHON);
    serve_once(&listener, |mut stream| {
        let mut heard = String::new();
        stream.read_to_string(&mut heard).unwrap();
        write!(stream, "heard {heard}").unwrap();
    });
    assert!(probe.can("tunnel", &format!("localhost:{port}")).ends_with("heard hello"));

    serve_once(&listener, |mut stream| {
        let lines = BufReader::new(&stream).lines().map(Result::unwrap);
        let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
        write!(stream, "HTTP/1.1 200 OK\r\n\r\n{}", head[0]).unwrap();
    });
    assert_eq!(probe.can("get", &format!("http://localhost:{port}/page?q")), "GET /page?q HTTP/1.1");

    assert_untouched(&listener);
}

#[test]
#[ignore = "needs bubblewrap, Python and root"]
fn a_listed_port_and_no_other_is_reached_without_the_proxy() {
    let ((listed, port), (other, other_port)) = (listen(), listen());
    for (host, as_nobody) in [("127.0.0.1", false), ("localhost", true)] {
        let mut scene = Scene::new(Machine::Bubblewrap);
        if as_nobody {
            scene.hand_to_nobody();
        }
        let mut probe = scene.start(&format!("--net {host}:{port} --read readable"), &PYTHON);
        for name in ["127.0.0.1", "localhost"] {
            serve_once(&listed, |mut stream| writeln!(stream, "ready").unwrap());
            assert_eq!(probe.can("greet", &format!("{name}:{port}")), "ready");
        }
        probe.cannot("greet", &format!("127.0.0.1:{other_port}"));
        assert_eq!(probe.can("helper", ""), "a note");
    }
    assert_untouched(&other);
}

#[test]
#[ignore = "needs bubblewrap, Python, iproute2 and root"]
fn a_listed_name_or_address_is_reached_without_the_proxy_even_on_a_low_port() {
    let scene = Scene::new(Machine::Bubblewrap);
    scene.home.write("hosts", "203.0.113.9 db.test\n10.9.9.9 private.test\n");
    let greeter = "import socket, sys, subprocess, threading
server = socket.create_server(('::', 443), family=socket.AF_INET6, dualstack_ipv6=True)
def greet():
    while True:
        server.accept()[0].sendall(b'ready\\n')
threading.Thread(target=greet, daemon=True).start()
subprocess.run(sys.argv[1:])";
    // The greeter, its addresses and their names exist only in namespaces of this test's own.
    let prepare = "ip link set lo up && mount --bind hosts /etc/hosts && \
        for address in 203.0.113.9 10.9.9.9 fd00::9; do ip address add $address dev lo; done && exec \"$@\"";
    let wrap = scene.command("--net db.test,203.0.113.9:443,private.test:443,[fd00::9]:443", &PYTHON);
    let mut command = scene.home.program("unshare");
    command.args(["--net", "--mount", "sh", "-c", prepare, "sh", "python3", "-c", greeter]);
    command.arg(wrap.get_program()).args(wrap.get_args()).env("PATH", "/usr/sbin:/usr/bin:/sbin:/bin");
    let mut probe = Probe(Running::start(command));
    for target in ["db.test:443", "203.0.113.9:443", "[fd00::9]:443"] {
        assert_eq!(probe.can("greet", target), "ready", "{target}");
    }
    assert_eq!(probe.can("greet", "private.test:443"), "");
    probe.0.wait_for_stderr("--net 10.9.9.9:443 would allow");
    probe.cannot("greet", "10.9.9.9:443");
    probe.cannot("greet", "db.test:444");
    probe.0.finish();
}

#[test]
#[ignore = "needs bubblewrap and Python"]
fn each_refused_connection_is_in_the_record() {
    let (listener, port) = listen();
    let scene = Scene::new(Machine::Bubblewrap);
    let mut probe = scene.start("--net localhost --record log.jsonl", &PYTHON);
    let cases =
        [("localhost", "private address"), ("127.0.0.1", "not listed"), ("[::ffff:127.0.0.1]", "not listed")];
    for (host, reason) in cases {
        let answer = probe.can("tunnel", &format!("{host}:{port}"));
        assert!(answer.starts_with("HTTP/1.1 403") && answer.contains(reason), "{answer}");
    }
    probe.cannot("get", &format!("http://127.0.0.1:{port}/"));
    probe.0.finish();
    assert_untouched(&listener);
    let record = scene.read("log.jsonl");
    let events = |reason| {
        record
            .lines()
            .filter(|line| {
                line.contains(reason) && !line.contains("Forbidden") && !line.contains("was refused: ")
            })
            .count()
    };
    assert_eq!((events("private address"), events("not listed")), (1, 3), "{record}");
}

#[test]
#[ignore = "needs bubblewrap, Landlock and Python"]
fn the_whole_network_does_not_include_the_hosts_unix_sockets() {
    use std::os::linux::net::SocketAddrExt;
    use std::os::unix::net::{SocketAddr, UnixListener};

    let (_listener, port) = listen();
    for machine in [Machine::Bubblewrap, Machine::BubblewrapWithoutLandlock, Machine::Landlock] {
        let scene = Scene::new(machine);
        let name = scene.home.path("abstract");
        let _unix = UnixListener::bind_addr(&SocketAddr::from_abstract_name(&name).unwrap()).unwrap();
        let mut probe = scene.start("--net all", &PYTHON);
        probe.can("tcp", &port.to_string());
        probe.cannot("unix", &format!("\0{name}"));
        probe.cannot("read", "secret");
    }
}

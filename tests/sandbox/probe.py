"""An MCP server for the sandbox tests. Each tool tries one thing on what a test has set up."""

import http.server
import json
import os
import signal
import socket
import sqlite3
import subprocess
import sys
import threading
import urllib.request
from collections.abc import Callable
from pathlib import Path


def send(family: int, kind: int, address: str | tuple[str, int]) -> None:
    with socket.socket(family, kind) as connection:
        connection.connect(address)
        connection.send(b"hello")


def send_through_pair(path: str) -> None:
    half, _other = socket.socketpair(socket.AF_UNIX, socket.SOCK_DGRAM)
    half.sendto(b"hello", path)


def save_by_renaming(path: str) -> None:
    draft = Path(path + ".new").expanduser()
    draft.write_text("saved")
    draft.replace(Path(path).expanduser())


def start_daemon(mark: str) -> None:
    code = "import os, time\ntry: os.setsid()\nexcept OSError: pass\nprint(flush=True)\ntime.sleep(120)"
    null = subprocess.DEVNULL
    daemon = subprocess.Popen([sys.executable, "-c", code, mark], stdin=null, stdout=subprocess.PIPE, stderr=null)
    assert daemon.stdout is not None
    daemon.stdout.readline()


def tunnel(target: str) -> str:
    proxy = os.environ["HTTPS_PROXY"].removeprefix("http://")
    host, port = proxy.split(":")
    with socket.create_connection((host, int(port))) as connection:
        connection.sendall(f"CONNECT {target} HTTP/1.1\r\n\r\nhello".encode())
        connection.shutdown(socket.SHUT_WR)
        return connection.makefile().read()


def get_by_proxy(url: str) -> str:
    for name in ("NO_PROXY", "no_proxy"):
        os.environ.pop(name, None)
    return str(urllib.request.urlopen(url).read().decode())


def get_from_own_helper(_: str) -> str:
    helper = http.server.HTTPServer(("127.0.0.1", 0), http.server.SimpleHTTPRequestHandler)
    threading.Thread(target=helper.handle_request, daemon=True).start()
    return str(urllib.request.urlopen(f"http://localhost:{helper.server_port}/readable/note").read().decode())


def greet(target: str) -> str:
    host, port = target.rsplit(":", 1)
    with socket.create_connection((host.strip("[]"), int(port))) as connection:
        return connection.makefile().readline().strip()


TOOLS: dict[str, Callable[[str], object]] = {
    "read": lambda path: Path(path).expanduser().read_text(errors="replace"),
    "write": lambda path: Path(path).expanduser().write_text("written"),
    "save": save_by_renaming,
    "list": lambda path: " ".join(sorted(os.listdir(path))),
    "truncate": lambda path: os.truncate(path, 0),
    "chmod": lambda path: os.chmod(path, 0o666),
    "may_write": lambda path: os.access(path, os.W_OK),
    "rename": lambda path: os.rename(path, path + ".moved"),
    "remove": os.remove,
    "link": lambda path: os.link(path, "writable/link"),
    "tcp": lambda port: send(socket.AF_INET, socket.SOCK_STREAM, ("127.0.0.1", int(port))),
    "udp": lambda port: send(socket.AF_INET, socket.SOCK_DGRAM, ("127.0.0.1", int(port))),
    "unix": lambda path: send(socket.AF_UNIX, socket.SOCK_STREAM, path),
    "datagram": send_through_pair,
    "signal": lambda pid: os.kill(int(pid), signal.SIGCONT),
    "daemon": start_daemon,
    "env": lambda name: os.environ[name] if name else " ".join(sorted(os.environ)),
    "place": lambda _: " ".join([os.getcwd(), *sys.argv[1:]]),
    "descriptor": lambda number: os.read(int(number), 100).decode(),
    "get": get_by_proxy,
    "helper": get_from_own_helper,
    "greet": greet,
    "service": socket.getservbyname,
    "tunnel": tunnel,
    "sqlite": sqlite3.connect,
}


def main() -> None:
    for line in sys.stdin:
        request = json.loads(line)
        try:
            text = f"ok {TOOLS[request['params']['name']](request['params']['arguments']['on'])}"
        except (OSError, KeyError, sqlite3.Error) as error:
            text = f"failed {error!r}: {error}"
        result = {"content": [{"type": "text", "text": text}], "isError": not text.startswith("ok ")}
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": result}), flush=True)


main()

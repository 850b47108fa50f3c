"""A private DHT of libtorrent nodes: libtorrent_nodes.py PORT IP...

Prints a line once the nodes know each other, and runs until its input closes. libtorrent's ban on
addresses that send too much stays at its default, so a client that is not polite fails here.
"""

import sys
import time

import libtorrent


def start(ip: str, port: int) -> libtorrent.session:
    return libtorrent.session(
        {
            "listen_interfaces": f"{ip}:{port}",
            "enable_dht": True,
            "dht_bootstrap_nodes": "",
            "enable_lsd": False,
            "enable_upnp": False,
            "enable_natpmp": False,
            # The nodes are neighbours in a range that is reserved for tests.
            "dht_restrict_routing_ips": False,
            "dht_restrict_search_ips": False,
            "dht_ignore_dark_internet": False,
            "dht_prefer_verified_node_ids": False,
        }
    )


def known_nodes(node: libtorrent.session) -> int:
    node.post_dht_stats()
    time.sleep(0.05)
    reports = [alert for alert in node.pop_alerts() if isinstance(alert, libtorrent.dht_stats_alert)]
    return sum(bucket["num_nodes"] for report in reports[-1:] for bucket in report.routing_table)


def main() -> None:
    port, ips = int(sys.argv[1]), sys.argv[2:]
    nodes = {ip: start(ip, port) for ip in ips}
    for ip, node in nodes.items():
        while known_nodes(node) < len(ips) - 1:
            for other in ips:
                if other != ip:
                    node.add_dht_node((other, port))
            time.sleep(0.1)
    print("ready", flush=True)
    sys.stdin.read()


if __name__ == "__main__":
    main()

//! Classes of IP addresses.

use std::net::{IpAddr, Ipv4Addr};

/// Whether `ip` can be one machine other than this one, on the internet or on a private network.
pub(crate) fn is_remote(ip: IpAddr) -> bool {
    match ip.to_canonical() {
        IpAddr::V4(ip) => !(ip.is_loopback() || ip.is_link_local() || matches!(ip.octets()[0], 0 | 224..)),
        IpAddr::V6(ip) => {
            !(ip.is_loopback() || ip.is_unspecified() || ip.is_multicast() || ip.is_unicast_link_local())
        }
    }
}

/// Whether `ip` is in a range that is used behind NATs: a LAN's (RFC 1918) or a carrier's (RFC 6598).
pub(crate) fn is_private(ip: Ipv4Addr) -> bool {
    ip.is_private() || matches!(ip.octets(), [100, 64..128, ..])
}

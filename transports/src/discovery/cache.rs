//! What discovery keeps in the [`Cache`] for the next start.

use std::net::{Ipv4Addr, SocketAddr, SocketAddrV4};
use std::sync::Arc;

use mainline::MutableItem;

use crate::ticket::{Purpose, derive};
use crate::{Bootstrap, Cache, Ticket};

/// All of it can be learned again, so an entry that cannot be read or written is no error.
#[derive(Debug, Clone)]
pub(crate) struct Hints(pub Option<Arc<dyn Cache>>);

impl Hints {
    /// The address at which the host was last dialled directly.
    pub fn address(&self, ticket: &Ticket) -> Option<SocketAddr> {
        self.load(&ticket_entry(ticket, "address"))?.trim().parse().ok()
    }

    pub fn store_address(&self, ticket: &Ticket, address: SocketAddr) {
        self.store(ticket_entry(ticket, "address"), format!("{address}\n"));
    }

    /// The host's last known record, still encrypted as it was in the DHT.
    pub fn record(&self, ticket: &Ticket) -> Option<MutableItem> {
        let text = self.load(&ticket_entry(ticket, "record"))?;
        let [seq, value, signature] = Vec::from_iter(text.split_whitespace())[..] else { return None };
        let (value, signature) = (hex::decode(value).ok()?, hex::decode(signature).ok()?);
        super::verify(&ticket.blinded(Purpose::Record), seq.parse().ok()?, &value, &signature)
    }

    pub fn store_record(&self, ticket: &Ticket, item: &MutableItem) {
        let text =
            format!("{} {} {}\n", item.seq(), hex::encode(item.value()), hex::encode(item.signature()));
        self.store(ticket_entry(ticket, "record"), text);
    }

    /// Host: the public address from which this ended invitation's record was first written.
    pub fn refused_from(&self, ticket: &Ticket) -> Option<Ipv4Addr> {
        self.load(&ticket_entry(ticket, "refused"))?.trim().parse().ok()
    }

    pub fn store_refused_from(&self, ticket: &Ticket, ip: Ipv4Addr) {
        self.store(ticket_entry(ticket, "refused"), format!("{ip}\n"));
    }

    /// Nodes that answered. Each DHT has its own entry, so a private one is never mixed with another.
    pub fn nodes(&self, dht: &Bootstrap) -> Vec<SocketAddrV4> {
        let text = self.load(&dht_entry(dht)).unwrap_or_default();
        text.split_whitespace().filter_map(|node| node.parse().ok()).collect()
    }

    pub fn store_nodes(&self, dht: &Bootstrap, nodes: &[SocketAddrV4]) {
        self.store(dht_entry(dht), nodes.iter().map(|node| format!("{node}\n")).collect());
    }

    fn load(&self, name: &str) -> Option<String> {
        self.0.as_ref()?.load(name)
    }

    /// Writes on another thread, since the data thread never waits for a disk.
    fn store(&self, name: String, text: String) {
        if let Some(cache) = self.0.clone() {
            smol::unblock(move || cache.store(&name, &text)).detach();
        }
    }
}

fn ticket_entry(ticket: &Ticket, kind: &str) -> String {
    format!("{}.{kind}", hex::encode(&ticket.secret("address cache")[..16]))
}

fn dht_entry(dht: &Bootstrap) -> String {
    let Bootstrap::Private { nodes, .. } = dht else { return "public.nodes".into() };
    let list = Vec::from_iter(nodes.iter().map(SocketAddrV4::to_string)).join(",");
    format!("{}.nodes", hex::encode(&derive(&[0; 32], &list)[..16]))
}

//! A bounded set of tasks, shared fairly between the addresses of the peers that they serve.

use std::collections::HashMap;
use std::hash::Hash;
use std::net::{IpAddr, Ipv6Addr};

use smol::Task;

use crate::task::spawn;

/// When it is full, the oldest task of the busiest address makes room, so a flood displaces only itself.
pub(crate) struct Limiter<K = IpAddr> {
    capacity: usize,
    tasks: Vec<(K, Task<()>)>,
}

/// The address that stands for a sender. One IPv6 machine has a whole /64 to choose from.
pub(crate) fn network_of(ip: IpAddr) -> IpAddr {
    match ip.to_canonical() {
        IpAddr::V6(ip) => Ipv6Addr::from(ip.to_bits() >> 64 << 64).into(),
        v4 => v4,
    }
}

impl<K: Copy + Eq + Hash> Limiter<K> {
    pub fn new(capacity: usize) -> Self {
        Self { capacity, tasks: Vec::new() }
    }

    pub fn admit<T>(&mut self, from: K, work: impl Future<Output = T> + 'static) {
        if self.len() >= self.capacity {
            let mut counts = HashMap::from([(from, 1)]);
            for (ip, _) in &self.tasks {
                *counts.entry(*ip).or_default() += 1;
            }
            let busiest = self.tasks.iter().enumerate().rev().max_by_key(|(_, (ip, _))| counts[ip]);
            drop(self.tasks.remove(busiest.map_or(0, |(index, _)| index)));
        }
        self.tasks.push((from, spawn(async { drop(work.await) })));
    }

    pub fn len(&mut self) -> usize {
        self.tasks.retain(|(_, task)| !task.is_finished());
        self.tasks.len()
    }

    /// Whether there are `all` tasks, or `each` for `from`.
    pub fn is_at(&mut self, from: K, (all, each): (usize, usize)) -> bool {
        self.len() >= all || self.tasks.iter().filter(|(ip, _)| *ip == from).count() >= each
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flood_from_one_network_displaces_only_itself() {
        crate::task::block_on(async {
            let (guest, mut limiter) = (IpAddr::from([192, 0, 2, 1]), Limiter::new(8));
            limiter.admit(guest, std::future::pending::<()>());
            for machine in 0..100 {
                let from = Ipv6Addr::new(0x2001, 0xdb8, 0, 0, 0, 0, 0, machine);
                limiter.admit(network_of(from.into()), std::future::pending::<()>());
            }
            assert_eq!((limiter.len(), limiter.tasks[0].0), (8, guest));
        });
    }
}

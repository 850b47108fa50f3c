//! Keeping each invitation's own record in the DHT.
//!
//! A live invitation's record is a pointer: it holds the ticket of the shared record, which has the addresses.
//! So a new address or rendezvous is one write however many guests there are. An ended invitation's record
//! says so, and holds nothing else. Nothing here does I/O or reads a clock.

use std::collections::VecDeque;
use std::net::{Ipv4Addr, SocketAddr, SocketAddrV4};
use std::time::{Duration, Instant};

use crate::discovery::record::{Record, Refusal};
use crate::discovery::walk::{COPIES, Contact, Walk};
use crate::ip::Scope;
use crate::nat::Transmit;
use crate::ticket::Purpose;
use crate::{Identity, Ticket};

/// One record is refreshed this often, in turn, which costs less than polling the rendezvous does.
const REFRESH_SPACING: Duration = Duration::from_secs(30);
/// The least and the most time between two refreshes of one record. Nodes may drop it after two hours.
const REFRESH: (Duration, Duration) = (Duration::from_secs(1800), Duration::from_secs(6000));
/// The pause after a walk that stored too few copies. It doubles each time.
const FIRST_PAUSE: Duration = Duration::from_secs(2);
const MAX_WALKS: usize = 24;

/// One ticket whose record is to be kept.
pub(crate) struct Listing {
    pub identity: Identity,
    pub refusal: Option<Refusal>,
    /// The public address from which the refusal was first written, if it has been.
    pub refused_from: Option<Ipv4Addr>,
}

struct Entry {
    listing: Listing,
    holders: Vec<Contact>,
    /// The highest `seq` that is known to be taken.
    seq: i64,
    /// Whether the holders have an earlier content.
    is_outdated: bool,
    failures: u32,
    due: Instant,
    walk: Option<Walk>,
}

pub(crate) struct Pointers {
    scope: Scope,
    rng: fastrand::Rng,
    entries: Vec<Entry>,
    /// What to point to. `None` until that record is in the DHT.
    shared: Option<Ticket>,
    seeds: Vec<SocketAddrV4>,
    refusals_written: VecDeque<(Ticket, Ipv4Addr)>,
}

impl Pointers {
    pub fn new(scope: Scope, rng: fastrand::Rng) -> Self {
        let (entries, shared, seeds, refusals_written) = Default::default();
        Self { scope, rng, entries, shared, seeds, refusals_written }
    }

    /// Replaces the list. With `has_moved`, the pointers wait for [`point_to`](Self::point_to), since a
    /// newcomer must never learn the ticket of a shared record that was meant for others.
    pub fn set_listings(&mut self, now: Instant, listings: Vec<Listing>, has_moved: bool) {
        self.shared.take_if(|_| has_moved);
        let mut known = std::mem::take(&mut self.entries);
        for listing in listings {
            let ticket = listing.identity.ticket();
            let Some(index) = known.iter().position(|it| it.listing.identity.ticket() == ticket) else {
                let (holders, walk) = Default::default();
                self.entries.push(Entry {
                    listing,
                    holders,
                    seq: 0,
                    is_outdated: true,
                    failures: 0,
                    due: now,
                    walk,
                });
                continue;
            };
            let mut entry = known.swap_remove(index);
            if entry.listing.refusal != listing.refusal || (has_moved && listing.refusal.is_none()) {
                (entry.listing, entry.is_outdated, entry.due, entry.walk) = (listing, true, now, None);
            }
            self.entries.push(entry);
        }
    }

    /// Says which nodes a walk can start from.
    pub fn set_seeds(&mut self, seeds: Vec<SocketAddrV4>) {
        self.seeds = seeds;
    }

    /// Says that the shared record has just been stored. So the DHT is in reach, and failed walks need not wait.
    pub fn point_to(&mut self, now: Instant, shared: Ticket) {
        self.shared = Some(shared);
        self.entries.iter_mut().filter(|entry| entry.failures > 0).for_each(|entry| entry.due = now);
    }

    /// Writes again what `node` held, or everything.
    pub fn refresh(&mut self, now: Instant, node: Option<SocketAddrV4>) {
        let is_lost =
            |entry: &&mut Entry| node.is_none_or(|node| entry.holders.iter().any(|it| it.address == node));
        self.entries.iter_mut().filter(is_lost).for_each(|entry| entry.due = now);
    }

    /// Returns whether the datagram was a reply to us.
    pub fn handle_datagram(&mut self, now: Instant, from: SocketAddr, datagram: &[u8]) -> bool {
        self.walks().any(|walk| walk.handle_datagram(now, from, datagram))
    }

    pub fn handle_timeout(&mut self, now: Instant) {
        self.walks().for_each(|walk| walk.handle_timeout(now));
    }

    /// Ends the walks that are over and starts those that are due. Call it after any other call.
    pub fn advance(&mut self, now: Instant, unix_micros: i64, public_ip: Option<Ipv4Addr>) {
        let period = (REFRESH_SPACING * self.entries.len() as u32).clamp(REFRESH.0, REFRESH.1);
        let enough = if self.scope == Scope::Public { COPIES / 2 } else { 1 };
        for entry in &mut self.entries {
            // Records that were written together drift apart, so that their refreshes do not come in bursts.
            entry.conclude(now, enough, || period.mul_f32(0.9 + 0.2 * self.rng.f32()));
        }
        while let Some(index) = self.next_in_line().filter(|index| self.entries[*index].due <= now) {
            let entry = &mut self.entries[index];
            if entry.listing.refusal.is_some() {
                // Whoever has the ticket can run a node where its record belongs, and see who writes there.
                let listing = &mut entry.listing;
                listing.refused_from = listing.refused_from.or(public_ip);
                self.refusals_written.extend(listing.refused_from.map(|ip| (listing.identity.ticket(), ip)));
                if listing.refused_from != public_ip {
                    entry.due = now + period;
                    continue;
                }
            }
            self.rng.shuffle(&mut self.seeds);
            entry.start(now, unix_micros, self.scope, self.shared, &self.seeds);
        }
    }

    pub fn poll_timeout(&self) -> Option<Instant> {
        let walks = self.entries.iter().filter_map(|entry| entry.walk.as_ref()?.poll_timeout());
        walks.chain(self.next_in_line().map(|index| self.entries[index].due)).min()
    }

    pub fn poll_transmit(&mut self) -> Option<Transmit> {
        self.walks().find_map(Walk::poll_transmit)
    }

    /// A [`Listing::refused_from`] to keep for the next run.
    pub fn poll_refusal_written(&mut self) -> Option<(Ticket, Ipv4Addr)> {
        self.refusals_written.pop_front()
    }

    fn walks(&mut self) -> impl Iterator<Item = &mut Walk> {
        self.entries.iter_mut().filter_map(|entry| entry.walk.as_mut())
    }

    /// The entry to walk for next. Those that are due together go in the order of the list.
    fn next_in_line(&self) -> Option<usize> {
        if self.seeds.is_empty() || self.entries.iter().filter(|it| it.walk.is_some()).count() >= MAX_WALKS {
            return None;
        }
        let can_start =
            |it: &Entry| it.walk.is_none() && (self.shared.is_some() || it.listing.refusal.is_some());
        let waiting = self.entries.iter().enumerate().filter(|(_, entry)| can_start(entry));
        waiting.min_by_key(|(_, entry)| entry.due).map(|(index, _)| index)
    }
}

impl Entry {
    fn start(
        &mut self,
        now: Instant,
        unix_micros: i64,
        scope: Scope,
        shared: Option<Ticket>,
        seeds: &[SocketAddrV4],
    ) {
        let Listing { identity, refusal, .. } = &self.listing;
        let record =
            Record { refusal: *refusal, pointer: shared.filter(|_| refusal.is_none()), ..Record::default() };
        self.seq = unix_micros.max(self.seq.saturating_add(1));
        let key = identity.ticket().blinded(Purpose::Record);
        let mut walk = Walk::new(scope, key, record.seal(identity, self.seq), &self.holders, seeds);
        if self.is_outdated && self.failures == 0 && !self.holders.is_empty() {
            walk = walk.holders_only();
        }
        self.walk.insert(walk).handle_timeout(now);
    }

    fn conclude(&mut self, now: Instant, enough: usize, period: impl FnOnce() -> Duration) {
        let Some(walk) = self.walk.take_if(|walk| walk.is_done()) else { return };
        let (holders, period) = (walk.holders(), period());
        self.seq = self.seq.max(walk.newer_seq().unwrap_or(0));
        if holders.len() >= enough && walk.newer_seq().is_none() {
            // A walk to the holders alone replaces none that has left, so a full one follows soon.
            let pause = if self.is_outdated && holders.len() < COPIES { period / 8 } else { period };
            (self.is_outdated, self.failures, self.due) = (false, 0, now + pause);
        } else {
            self.due = now + period.min(FIRST_PAUSE * 2u32.pow(self.failures.min(16)));
            self.failures += 1;
        }
        // If nobody answered, it is more likely that we were offline than that they all left.
        if !holders.is_empty() {
            self.holders = holders;
        }
    }
}

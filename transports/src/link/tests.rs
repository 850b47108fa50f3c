//! Two links on a simulated connection, with a virtual clock.

use std::time::{Duration, Instant};

use fastrand::Rng;

use super::data::MAX_DATA;
use super::*;

const RESUME_WINDOW: Duration = Duration::from_secs(300);
const ACK_BYTES: u64 = WINDOW / ACKS_PER_WINDOW;
pub(super) const GUEST: usize = 0;
pub(super) const HOST: usize = 1;

pub(super) struct End {
    pub link: Link,
    decoder: Decoder,
    /// Sent by the other end, and not yet delivered.
    arriving: BytesMut,
    pub got: Vec<u8>,
}

pub(super) struct Pair {
    pub now: Instant,
    pub ends: [End; 2],
}

impl Pair {
    fn new() -> Self {
        Self::granting(WINDOW)
    }

    pub fn granting(receive_window: u64) -> Self {
        Self::agreeing(receive_window, false)
    }

    pub fn compressing(receive_window: u64) -> Self {
        Self::agreeing(receive_window, true)
    }

    fn agreeing(receive_window: u64, compression: bool) -> Self {
        let now = Instant::now();
        let welcome = Welcome {
            secret: [0; 32],
            received: 0,
            max_message: 0,
            resume_window: RESUME_WINDOW,
            receive_window,
            compression,
        };
        let end = |side| {
            let (decoder, arriving, got) = Default::default();
            End { link: Link::new(side, &welcome, now), decoder, arriving, got }
        };
        let mut pair = Self { now, ends: [Side::Guest, Side::Host].map(end) };
        pair.settle();
        pair
    }

    pub fn link(&mut self, end: usize) -> &mut Link {
        &mut self.ends[end].link
    }

    /// Returns how many bytes `end` put on the wire.
    pub fn transmit(&mut self, end: usize) -> usize {
        let mut out = VecDeque::new();
        self.ends[end].link.poll_transmit(self.now, &mut out);
        out.iter().for_each(|chunk| self.ends[1 - end].arriving.extend_from_slice(chunk));
        out.iter().map(Bytes::len).sum()
    }

    pub fn deliver(&mut self, end: usize, most: usize) {
        let End { link, decoder, arriving, .. } = &mut self.ends[end];
        let mut input = arriving.split_to(most.min(arriving.len())).freeze();
        while let Some(frame) = decoder.next(&mut input).unwrap() {
            link.handle_frame(frame, self.now);
        }
    }

    pub fn read(&mut self, end: usize) {
        let End { link, got, .. } = &mut self.ends[end];
        std::iter::from_fn(|| link.poll_data()).for_each(|data| got.extend_from_slice(&data));
    }

    /// Lets everything through until both ends are quiet. Nobody reads.
    pub fn settle(&mut self) {
        while self.transmit(GUEST)
            + self.transmit(HOST)
            + self.ends.iter().map(|end| end.arriving.len()).sum::<usize>()
            > 0
        {
            self.deliver(GUEST, usize::MAX);
            self.deliver(HOST, usize::MAX);
        }
    }

    /// Lets everything through, and reads it.
    pub fn drain(&mut self) {
        self.settle();
        while self.ends.iter().any(|end| end.link.has_data()) {
            self.read(GUEST);
            self.read(HOST);
            self.settle();
        }
    }

    /// The guest gives up its connection, with all that is in flight, and says hello on another.
    fn claim(&mut self) -> Resume {
        for end in &mut self.ends {
            (end.decoder, end.arriving) = Default::default();
        }
        self.ends[GUEST].link.claim([0; 32], self.now)
    }

    fn reconnect(&mut self) {
        let (claim, now) = (self.claim(), self.now);
        let received = self.link(HOST).handle_claim(&claim, now).unwrap();
        self.link(GUEST).handle_resumed(received, now);
    }

    /// Runs the clock of `end`, with nothing delivered, and returns how long `condition` took to hold.
    fn wait(&mut self, end: usize, condition: impl Fn(&Link) -> bool) -> Duration {
        let began = self.now;
        while !condition(self.link(end)) {
            self.now = self.now.max(self.link(end).poll_timeout().unwrap());
            self.ends[end].link.handle_timeout(self.now);
            self.transmit(end);
        }
        self.now - began
    }
}

#[test]
fn thousands_of_cuts_at_random_offsets_lose_double_and_reorder_nothing() {
    let mut cuts = 0;
    for seed in 0..40 {
        let (mut random, mut pair) =
            (Rng::with_seed(seed), Pair::agreeing(WINDOW >> (seed % 2 * 8), seed % 4 < 2));
        let mut sent = [Vec::new(), Vec::new()];
        let mut delayed_claims = Vec::new();
        for _ in 0..2500 {
            let (end, now) = (random.usize(..2), pair.now);
            let size = 1 << random.usize(..15);
            match random.u8(..16) {
                0..3 => {
                    let mut message = vec![0; random.usize(..=size)];
                    // The rest stays zeros, which compress.
                    let noisy = random.usize(..=message.len());
                    random.fill(&mut message[..noisy]);
                    sent[end].extend_from_slice(&message);
                    pair.link(end).send(message.into());
                }
                3..7 => _ = pair.transmit(end),
                7..13 => pair.deliver(end, random.usize(..=size * 4)),
                13..15 => pair.read(end),
                _ => {
                    cuts += 1;
                    match random.u8(..4) {
                        0 => delayed_claims.push(pair.claim()),
                        1 => {
                            // The welcome is lost, and so is what the host sends behind it.
                            let claim = pair.claim();
                            pair.link(HOST).handle_claim(&claim, now).unwrap();
                            pair.transmit(HOST);
                        }
                        2 => pair.link(HOST).handle_disconnect(now),
                        _ => {}
                    }
                    pair.reconnect();
                    if let Some(claim) = delayed_claims.pop_if(|_| random.bool()) {
                        assert_eq!(pair.link(HOST).handle_claim(&claim, now), None);
                    }
                }
            }
        }
        pair.drain();
        for end in [GUEST, HOST] {
            assert_eq!(pair.link(end).ended(), None, "seed {seed}");
            assert!(pair.ends[end].got == sent[1 - end], "seed {seed}");
        }
    }
    assert!(cuts > 5000);
}

#[test]
fn a_small_call_is_one_transmission_each_way() {
    let mut pair = Pair::new();
    for end in [GUEST, HOST, GUEST, HOST] {
        pair.link(end).send("message".into());
        assert!(pair.transmit(end) > 0 && pair.transmit(end) == 0);
        pair.deliver(1 - end, usize::MAX);
        pair.read(1 - end);
        assert_eq!(pair.transmit(1 - end), 0);
    }
}

#[test]
fn a_reader_that_stops_holds_its_writer_at_the_window_and_loses_nothing() {
    let mut pair = Pair::new();
    pair.link(HOST).send(vec![7; WINDOW as usize + 1000].into());
    pair.settle();
    pair.reconnect();
    pair.settle();
    assert_eq!(pair.link(HOST).backlog(), 1000);
    pair.read(GUEST);
    pair.settle();
    pair.read(GUEST);
    assert_eq!(pair.ends[GUEST].got.len(), WINDOW as usize + 1000);
}

#[test]
fn a_guest_keeps_to_the_window_that_its_host_grants_or_is_cut_off() {
    let mut pair = Pair::granting(1000);
    pair.link(GUEST).send(vec![7; 50_000].into());
    pair.settle();
    assert_eq!(pair.link(GUEST).backlog(), 49_000);
    // The clock stands still, so no step waits for the delayed ack.
    pair.drain();
    assert_eq!(pair.ends[HOST].got.len(), 50_000);

    pair.ends[HOST].link.handle_frame(Frame::Data(vec![0; 1001].into()), pair.now);
    assert!(matches!(pair.link(HOST).ended(), Some(CloseReason::Protocol(_))));
}

#[test]
fn a_large_message_is_let_go_without_waiting_for_the_delayed_acknowledgement() {
    let (mut pair, message) = (Pair::new(), Bytes::from(vec![7; ACK_BYTES as usize + 100]));
    pair.link(HOST).send(message.clone());
    for _ in 0..ACK_BYTES as usize / MAX_DATA {
        pair.transmit(HOST);
    }
    pair.deliver(GUEST, usize::MAX);
    pair.read(GUEST);
    pair.settle();
    assert!(message.is_unique());
}

#[test]
fn a_peer_that_ignores_its_credit_or_invents_progress_is_cut_off() {
    for frame in [Frame::Data(vec![0; WINDOW as usize + 1].into()), Frame::Ack(1), Frame::CloseAck] {
        let mut pair = Pair::new();
        pair.ends[HOST].link.handle_frame(frame, pair.now);
        pair.settle();
        assert!(matches!(pair.link(GUEST).ended(), Some(CloseReason::Protocol(_))));
    }
}

#[test]
fn silence_is_noticed_in_three_seconds_with_a_call_in_flight_and_outlasted_only_by_the_window() {
    for (urgent, seconds) in [(true, 3), (false, 15)] {
        let mut pair = Pair::new();
        pair.link(GUEST).set_urgent(urgent);
        assert_eq!(pair.wait(GUEST, Link::is_silent), Duration::from_secs(seconds));
        assert_eq!(pair.wait(GUEST, |link| link.ended().is_some()), RESUME_WINDOW);
        assert_eq!(pair.link(GUEST).ended(), Some(&CloseReason::SessionLost));
    }
}

#[test]
fn a_slow_call_and_a_long_sleep_are_not_silence() {
    let mut pair = Pair::new();
    pair.link(GUEST).set_urgent(true);
    for seconds in [1, 1, 1, 1, 3600, 1] {
        pair.now += Duration::from_secs(seconds);
        pair.ends[GUEST].link.handle_timeout(pair.now);
        assert!(!pair.link(GUEST).is_silent());
        pair.settle();
    }
}

#[test]
fn a_close_arrives_after_its_data_even_across_a_cut() {
    let (mut pair, now) = (Pair::new(), Instant::now());
    pair.link(HOST).send("last answer".into());
    pair.link(HOST).close(CloseReason::BudgetSpent, now);
    pair.transmit(HOST);
    pair.deliver(GUEST, 8);
    pair.reconnect();
    pair.settle();
    pair.read(GUEST);
    assert_eq!(pair.ends[GUEST].got, b"last answer");
    assert!(pair.ends.iter().all(|end| end.link.ended() == Some(&CloseReason::BudgetSpent)));
}

#[test]
fn the_last_result_in_a_budget_is_kept_for_the_whole_resume_window() {
    let mut pair = Pair::new();
    pair.link(HOST).send("last answer".into());
    pair.ends[HOST].link.handle_disconnect(pair.now);
    pair.ends[HOST].link.close(CloseReason::BudgetSpent, pair.now);
    assert_eq!(pair.wait(HOST, |link| link.ended().is_some()), RESUME_WINDOW);
}

#[test]
fn a_goodbye_reaches_a_host_that_does_not_read() {
    let mut pair = Pair::new();
    pair.link(GUEST).send(vec![0; WINDOW as usize + 1].into());
    pair.ends[GUEST].link.close(CloseReason::Goodbye, pair.now);
    pair.settle();
    assert_eq!(pair.wait(GUEST, |link| link.backlog() == 0), Duration::from_secs(1));
    pair.settle();
    assert_eq!(pair.link(HOST).ended(), Some(&CloseReason::Goodbye));
}

#[test]
fn any_release_can_read_anothers_version_and_say_which_to_upgrade() {
    let mut hello = Bytes::from_static(b"\x01\0\0\x05\0\x09new");
    assert!(matches!(Decoder::default().next(&mut hello), Ok(Some(Frame::Hello(Hello { version: 9, .. })))));
    assert!(CloseReason::Version { host: 1, guest: 9 }.to_string().ends_with("upgrade mcpwire on the host"));
    assert!(CloseReason::Version { host: 9, guest: 1 }.to_string().ends_with("upgrade mcpwire on the guest"));
}

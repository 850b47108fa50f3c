//! Joins quinn's bursts of ten packets into as many as one system call can take.

use std::net::{IpAddr, SocketAddr};

use quinn::udp::{EcnCodepoint, Transmit};

/// One UDP datagram's worth, which is the most that the kernel will cut up.
const MAX_BYTES: usize = 65_000;
/// quinn's longest burst. After a shorter one it has nothing more to send.
const FULL_BURST: usize = 10;

#[derive(Debug, Clone, Copy, PartialEq)]
struct Shape {
    destination: SocketAddr,
    ecn: Option<EcnCodepoint>,
    src_ip: Option<IpAddr>,
    segment_size: usize,
}

#[derive(Debug, Default)]
pub(super) struct Batch {
    shape: Option<Shape>,
    bytes: Vec<u8>,
    grew: bool,
}

impl Batch {
    /// Sends `transmit`, or holds it while more is likely to follow. Returns whether anything is held.
    pub fn push(&mut self, transmit: &Transmit<'_>, send: impl Fn(&Transmit<'_>)) -> bool {
        let &Transmit { destination, ecn, src_ip, segment_size, contents } = transmit;
        let shape = segment_size.map(|segment_size| Shape { destination, ecn, src_ip, segment_size });
        if shape != self.shape || self.bytes.len() + contents.len() > MAX_BYTES {
            self.flush(&send);
        }
        let more_fits = self.bytes.len() + 2 * contents.len() <= MAX_BYTES;
        let hold = more_fits && segment_size.is_some_and(|size| contents.len() == size * FULL_BURST);
        if !hold && self.shape.is_none() {
            send(transmit);
            return false;
        }
        self.bytes.extend_from_slice(contents);
        (self.shape, self.grew) = (shape, true);
        if !hold {
            self.flush(&send);
        }
        hold
    }

    /// Sends what is held, unless it grew since the last call. Returns whether anything is still held.
    pub fn flush_if_stalled(&mut self, send: impl Fn(&Transmit<'_>)) -> bool {
        if !std::mem::take(&mut self.grew) {
            self.flush(&send);
        }
        self.shape.is_some()
    }

    fn flush(&mut self, send: impl Fn(&Transmit<'_>)) {
        if let Some(Shape { destination, ecn, src_ip, segment_size }) = self.shape.take() {
            send(&Transmit {
                destination,
                ecn,
                src_ip,
                segment_size: Some(segment_size),
                contents: &self.bytes,
            });
            self.bytes.clear();
        }
    }
}

#[cfg(test)]
mod tests {
    use std::cell::RefCell;

    use super::*;

    #[test]
    fn every_packet_leaves_whole_and_in_order_in_fewer_calls() {
        let packets = |transmit: &Transmit<'_>| -> Vec<_> {
            let size = transmit.segment_size.unwrap_or(usize::MAX);
            transmit.contents.chunks(size).map(|packet| (transmit.destination, packet.to_vec())).collect()
        };
        let (mut batch, mut random) = (Batch::default(), fastrand::Rng::with_seed(1));
        let (mut given, calls) = (Vec::new(), RefCell::new(Vec::new()));
        let send = |transmit: &Transmit<'_>| {
            assert!(transmit.contents.len() <= MAX_BYTES);
            calls.borrow_mut().push(packets(transmit));
        };
        for _ in 0..500 {
            let mut contents = vec![0; if random.u8(..5) == 0 { random.usize(1..14_000) } else { 14_000 }];
            random.fill(&mut contents);
            let destination = SocketAddr::from(([192, 0, 2, 1], random.u16(..10) / 9));
            let segment_size = (contents.len() > 1400).then_some(1400);
            let transmit =
                Transmit { destination, ecn: None, src_ip: None, segment_size, contents: &contents };
            given.extend(packets(&transmit));
            batch.push(&transmit, send);
        }
        while batch.flush_if_stalled(send) {}
        assert!(calls.borrow().concat() == given && calls.borrow().len() < 300);
    }
}

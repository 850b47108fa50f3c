//! Sending and receiving with the system's help (batches, ECN, no fragments), or plainly where it gives none.

use std::io::{self, IoSliceMut};
use std::net::UdpSocket;

use quinn::udp::{RecvMeta, Transmit, UdpSocketState};
use socket2::SockRef;

/// The system grants what it allows of this.
const KERNEL_BUFFER: usize = 4 << 20;

/// Empty where a socket option that quinn insists on is missing, as under Wine.
#[derive(Debug)]
pub(super) struct Offload(Option<UdpSocketState>);

impl Offload {
    pub fn new(socket: &UdpSocket) -> Self {
        let _ = SockRef::from(socket).set_recv_buffer_size(KERNEL_BUFFER);
        let _ = SockRef::from(socket).set_send_buffer_size(KERNEL_BUFFER);
        Self(UdpSocketState::new(socket.into()).ok())
    }

    /// A full buffer is a queue that overflowed: the packets are lost, and congestion control reacts.
    pub fn send(&self, socket: &UdpSocket, transmit: &Transmit<'_>) {
        let _ = match &self.0 {
            Some(state) => state.send(socket.into(), transmit),
            None => socket.send_to(transmit.contents, transmit.destination).map(drop),
        };
    }

    /// Fills fewer than all the buffers only if nothing more is waiting.
    pub fn receive(
        &self,
        socket: &UdpSocket,
        buffers: &mut [IoSliceMut<'_>],
        meta: &mut [RecvMeta],
    ) -> io::Result<usize> {
        if let Some(state) = &self.0 {
            return state.recv(socket.into(), buffers, meta);
        }
        let mut count = 0;
        for (buffer, meta) in buffers.iter_mut().zip(meta) {
            match socket.recv_from(buffer) {
                Ok((len, addr)) => *meta = RecvMeta { addr, len, stride: len, ..RecvMeta::default() },
                Err(error) if count == 0 => return Err(error),
                Err(_) => break,
            }
            count += 1;
        }
        Ok(count)
    }

    pub fn transmit_segments(&self) -> usize {
        self.0.as_ref().map_or(1, UdpSocketState::max_gso_segments)
    }

    pub fn receive_segments(&self) -> usize {
        self.0.as_ref().map_or(1, UdpSocketState::gro_segments)
    }

    pub fn may_fragment(&self) -> bool {
        self.0.as_ref().is_none_or(UdpSocketState::may_fragment)
    }
}

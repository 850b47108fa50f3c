//! The client that started us, on our standard input and output.

use std::io;
use std::task::{Context, Poll};
use std::time::Duration;

use mcpwire_engine::{CloseReason, ConnectionEvent, Outgoing, UpstreamError};
use mcpwire_transports::timer::Deadline;

use super::pipe::{Reader, Writer, duplicate};
use super::{Endpoint, EndpointEvent, OneClient};
use mcpwire_sandbox::Signal;

/// While we are not reading, no end of input would tell us that the client has died.
const HANG_UP_CHECK: Duration = Duration::from_millis(250);
/// After a signal, what is queued for the client waits this long for it to read.
const WRITE_GRACE: Duration = Duration::from_millis(1200);

struct Stdio {
    input: Reader,
    output: Writer,
    closing: bool,
    hang_up_check: Deadline,
    give_up: Deadline,
    _modes: os::Modes,
}

/// The client on standard input and output.
pub fn stdio() -> io::Result<OneClient> {
    let modes = os::Modes::save();
    Ok(OneClient(Some(Box::new(Stdio {
        input: Reader::new(duplicate(io::stdin())?)?,
        output: Writer::new(duplicate(io::stdout())?)?,
        closing: false,
        hang_up_check: Deadline::default(),
        give_up: Deadline::default(),
        _modes: modes,
    }))))
}

impl Endpoint for Stdio {
    fn send(&mut self, message: Outgoing) {
        self.output.send(message.bytes);
    }

    fn poll_drained(&mut self, cx: &mut Context<'_>, limit: usize) -> Poll<()> {
        self.output.poll_drained(cx, limit)
    }

    fn poll_event(&mut self, cx: &mut Context<'_>, want_data: bool) -> Poll<EndpointEvent> {
        if self.give_up.take_passed(cx) {
            self.output.close();
        }
        if self.closing {
            return self.output.poll_close(cx).map(|()| EndpointEvent::Done);
        }
        if want_data && let Poll::Ready(bytes) = self.input.poll_next(cx) {
            return Poll::Ready(
                bytes.map_or(EndpointEvent::Other(ConnectionEvent::ClientFinished), EndpointEvent::Data),
            );
        }
        while !self.output.is_closed() && (!want_data || self.input.has_ended()) {
            self.hang_up_check.within(HANG_UP_CHECK);
            if !self.hang_up_check.take_passed(cx) {
                break;
            }
            if os::has_hung_up() {
                self.output.close();
            }
        }
        self.closing = self.output.is_closed();
        match self.closing {
            true => Poll::Ready(EndpointEvent::Lost(UpstreamError::lost("the client stopped reading"))),
            false => Poll::Pending,
        }
    }

    fn close(&mut self, _reason: &CloseReason) {
        self.closing = true;
    }

    fn signal(&mut self, signal: Signal) {
        if crate::signals::exit_reason(signal).is_some() {
            self.give_up.within(WRITE_GRACE);
        }
    }
}

#[cfg(unix)]
mod os {
    use rustix::event::{PollFd, PollFlags, Timespec, poll};
    use rustix::fs::{OFlags, fcntl_getfl, fcntl_setfl};
    use rustix::stdio::{stdin, stdout};

    /// Non-blocking mode belongs to the pipe, which our parent may go on using, so it is put back.
    pub struct Modes([Option<OFlags>; 2]);

    impl Modes {
        pub fn save() -> Self {
            // A large message then crosses in few writes. Anything but a pipe refuses, which is fine.
            #[cfg(target_os = "linux")]
            for pipe in [stdin(), stdout()] {
                let _ = rustix::pipe::fcntl_setpipe_size(pipe, 256 << 10);
            }
            Self([stdin(), stdout()].map(|stream| fcntl_getfl(stream).ok()))
        }
    }

    impl Drop for Modes {
        fn drop(&mut self) {
            for (stream, flags) in [stdin(), stdout()].into_iter().zip(self.0) {
                let _ = flags.map(|flags| fcntl_setfl(stream, flags));
            }
        }
    }

    pub fn has_hung_up() -> bool {
        let mut output = [PollFd::from_borrowed_fd(stdout(), PollFlags::OUT)];
        poll(&mut output, Some(&Timespec::default())).is_ok()
            && output[0].revents().intersects(PollFlags::ERR | PollFlags::HUP)
    }
}

#[cfg(windows)]
mod os {
    pub struct Modes;

    impl Modes {
        pub fn save() -> Self {
            Self
        }
    }

    /// Only a write would tell, so the engine's drain timeout ends the wait.
    pub fn has_hung_up() -> bool {
        false
    }
}

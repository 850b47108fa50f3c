//! Copying between a guest and its host.

use std::cell::Cell;
use std::rc::Rc;

use smol::future::{or, yield_now, zip};
use smol::io::{AsyncReadExt, AsyncWriteExt, ReadHalf, WriteHalf, split};

use super::IDLE_TIMEOUT;
use crate::connector::Stream;
use crate::task::spawn;
use crate::timer::sleep;

const BUFFER: usize = 64 << 10;

/// Runs until both have hung up, or neither has sent anything for a while.
pub(super) async fn splice(guest: Stream, host: Stream) {
    let ((from_guest, to_guest), (from_host, to_host)) = (split(guest), split(host));
    let active = Rc::new(Cell::new(true));
    let up = spawn(copy(from_guest, to_host, active.clone()));
    let down = spawn(copy(from_host, to_guest, active.clone()));
    let idle = async {
        while active.replace(false) {
            sleep(IDLE_TIMEOUT).await;
        }
    };
    or(async { _ = zip(up, down).await }, idle).await;
}

async fn copy(mut from: ReadHalf<Stream>, mut to: WriteHalf<Stream>, active: Rc<Cell<bool>>) {
    let (mut buffer, mut copied) = (vec![0; BUFFER], 0);
    while let Ok(count @ 1..) = from.read(&mut buffer).await
        && to.write_all(&buffer[..count]).await.is_ok()
        && to.flush().await.is_ok()
    {
        active.set(true);
        // Short reads count for more than their bytes, so that a flood of them gives up its turn too.
        copied += count.max(BUFFER / 16);
        if copied >= BUFFER {
            copied = 0;
            yield_now().await;
        }
    }
    let _ = to.close().await;
}

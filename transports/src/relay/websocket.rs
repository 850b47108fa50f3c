//! A byte stream in binary WebSocket messages, which web servers and proxies pass on.

use std::io;
use std::net::IpAddr;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use async_tungstenite::tungstenite::handshake::server::{Request, Response};
use async_tungstenite::tungstenite::protocol::WebSocketConfig;
use async_tungstenite::tungstenite::{Error, Message};
use async_tungstenite::{ByteWriter, WebSocketReceiver, WebSocketSender, WebSocketStream};
use bytes::Bytes;
use smol::io::{AsyncRead, AsyncWrite};
use smol::stream::StreamExt;

use super::{RelayAddress, RelayError};
use crate::connector::Stream;

const MAX_MESSAGE: usize = 64 << 10;

pub(super) async fn connect(address: &RelayAddress, stream: Stream) -> Result<Stream, RelayError> {
    match async_tungstenite::client_async_with_config(address.to_string(), stream, config()).await {
        Ok((socket, _)) => Ok(into_stream(socket)),
        Err(Error::Http(response)) => Err(RelayError::Http(response.status().as_u16())),
        Err(Error::Io(error)) => Err(error.into()),
        Err(_) => Err(RelayError::NotARelay),
    }
}

/// Also returns the client's address as a web server gave it, which only a trusted one is believed about.
pub(super) async fn accept(stream: Stream) -> Option<(Stream, Option<IpAddr>)> {
    let mut forwarded_for = None;
    #[allow(clippy::result_large_err, reason = "the library sets the type")]
    let inspect = |request: &Request, response: Response| {
        forwarded_for = last_forwarded_for(request);
        Ok(response)
    };
    let socket = async_tungstenite::accept_hdr_async_with_config(stream, inspect, config()).await.ok()?;
    Some((into_stream(socket), forwarded_for))
}

/// The web server adds the last entry. Any before it are the client's own words.
fn last_forwarded_for(request: &Request) -> Option<IpAddr> {
    let list = request.headers().get_all("x-forwarded-for").iter().next_back()?.to_str().ok()?;
    list.rsplit(',').next()?.trim().parse().ok()
}

fn config() -> Option<WebSocketConfig> {
    let config = WebSocketConfig::default().read_buffer_size(16 << 10).write_buffer_size(0);
    let config = config.max_write_buffer_size(4 * MAX_MESSAGE);
    Some(config.max_message_size(Some(MAX_MESSAGE)).max_frame_size(Some(MAX_MESSAGE)))
}

pub(super) fn into_stream(socket: WebSocketStream<Stream>) -> Stream {
    let (sender, receiver) = socket.split();
    Box::new(WebSocket { receiver, unread: Bytes::new(), writer: ByteWriter::new(sender) })
}

/// The library's own reader would pass on the contents of pings as data.
struct WebSocket {
    receiver: WebSocketReceiver<Stream>,
    unread: Bytes,
    writer: ByteWriter<WebSocketSender<Stream>>,
}

impl AsyncRead for WebSocket {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut [u8],
    ) -> Poll<io::Result<usize>> {
        if self.unread.is_empty() {
            match ready!(self.receiver.poll_next(cx)).transpose().map_err(io::Error::other)? {
                Some(Message::Binary(bytes)) if !bytes.is_empty() => self.unread = bytes,
                Some(Message::Close(_)) | None => return Poll::Ready(Ok(0)),
                // Other tasks get a turn between messages that carry nothing.
                Some(_) => {
                    cx.waker().wake_by_ref();
                    return Poll::Pending;
                }
            }
        }
        let count = buffer.len().min(self.unread.len());
        buffer[..count].copy_from_slice(&self.unread.split_to(count));
        Poll::Ready(Ok(count))
    }
}

impl AsyncWrite for WebSocket {
    fn poll_write(mut self: Pin<&mut Self>, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.writer).poll_write(cx, &bytes[..bytes.len().min(MAX_MESSAGE)])
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.writer).poll_flush(cx)
    }

    fn poll_close(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.writer).poll_close(cx)
    }
}

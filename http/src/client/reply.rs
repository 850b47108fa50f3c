//! Reading one HTTP response, which holds a message, a stream of them, or an error.

use std::num::NonZeroUsize;
use std::time::Duration;

use bytes::Bytes;
use hyper::header::{CONTENT_LENGTH, HeaderValue, RETRY_AFTER};
use hyper::{HeaderMap, StatusCode};
use mcpwire_engine::wire::Id;
use sse_core::{SseDecoder, SseEvent};

use super::failure::Failure;
use crate::message::Message;
use crate::{EVENT_STREAM, excerpt, header_text, media_type};

/// How much of an error's body is read.
const MAX_ERROR: usize = 64 << 10;
/// How much room is made on the strength of a `Content-Length` alone.
const MAX_RESERVED: usize = 4 << 20;

pub(super) struct Reply {
    pub status: StatusCode,
    media_type: String,
    retry_after: Option<String>,
    content: Content,
    limit: usize,
    /// About how much of an unfinished message it holds.
    pub held: usize,
}

enum Content {
    Whole(Vec<u8>),
    Events(Box<SseDecoder>),
}

/// Something that a response brought.
pub(super) enum Item {
    Message(Message),
    /// Where the old HTTP+SSE transport takes messages.
    Endpoint(String),
    /// How long to wait before resuming this stream.
    Retry(Duration),
}

/// A response with an error status.
pub(super) struct Rejection {
    pub status: StatusCode,
    /// Its body, if that is a JSON-RPC error.
    pub error: Option<Message>,
    detail: String,
}

impl Reply {
    pub fn new(status: StatusCode, headers: &HeaderMap, max_message: usize) -> Self {
        let (media_type, limit) =
            (media_type(headers), if status.is_success() { max_message } else { MAX_ERROR });
        let content = if status.is_success() && media_type == EVENT_STREAM {
            Content::Events(Box::new(SseDecoder::with_limit(
                NonZeroUsize::new(limit).unwrap_or(NonZeroUsize::MIN),
            )))
        } else {
            let length = header_text(headers, CONTENT_LENGTH).and_then(|length| length.parse().ok());
            // One more byte, for the line feed.
            Content::Whole(Vec::with_capacity(length.unwrap_or(0).min(MAX_RESERVED) + 1))
        };
        let retry_after = header_text(headers, RETRY_AFTER).map(|wait| excerpt(wait.as_bytes()));
        Self { status, media_type, retry_after, content, limit, held: 0 }
    }

    pub fn is_stream(&self) -> bool {
        matches!(self.content, Content::Events(_))
    }

    pub fn last_event_id(&self) -> Option<HeaderValue> {
        let Content::Events(decoder) = &self.content else { return None };
        HeaderValue::from_bytes(decoder.last_event_id().filter(|id| !id.is_empty())?.as_bytes()).ok()
    }

    /// Takes the next part of the body, and adds what it completes to `items`.
    pub fn feed(&mut self, mut chunk: Bytes, items: &mut Vec<Item>) -> Result<(), Failure> {
        let ends_event = [&b"\n\n"[..], b"\r\n\r\n", b"\r\r"].iter().any(|end| chunk.ends_with(end));
        self.held = if ends_event && self.is_stream() { 0 } else { self.held + chunk.len() };
        match &mut self.content {
            Content::Whole(body) if body.len() + chunk.len() <= self.limit => body.extend_from_slice(&chunk),
            Content::Whole(_) if self.status.is_success() => return Err(Failure::TooLarge(self.limit)),
            Content::Whole(_) => return Err(Failure::Status { status: self.status, detail: String::new() }),
            Content::Events(decoder) => {
                while let Some(event) = decoder.next(&mut chunk) {
                    self.held = self.held.min(chunk.len());
                    match event.map_err(|_| Failure::TooLarge(self.limit))? {
                        SseEvent::Retry(millis) => {
                            items.push(Item::Retry(Duration::from_millis(millis.into())))
                        }
                        SseEvent::Message(event) if event.event == "endpoint" => {
                            items.push(Item::Endpoint(event.data))
                        }
                        // An event that holds no message only keeps the stream alive, or gives it an id.
                        SseEvent::Message(event) if event.event == "message" => {
                            let messages = Message::read_body(event.data.into_bytes()).unwrap_or_default();
                            items.extend(messages.into_iter().map(Item::Message));
                        }
                        SseEvent::Message(_) => {}
                    }
                }
            }
        }
        Ok(())
    }

    /// The messages in a successful body that was no stream.
    pub fn into_messages(self) -> Result<Vec<Message>, Failure> {
        match self.content {
            Content::Whole(body) if !body.trim_ascii().is_empty() && self.status != StatusCode::ACCEPTED => {
                Message::read_body(body).map_err(|_| Failure::NotMcp(excerpt(self.media_type.as_bytes())))
            }
            _ => Ok(Vec::new()),
        }
    }

    pub fn into_rejection(self) -> Rejection {
        let body = if let Content::Whole(body) = self.content { body } else { Vec::new() };
        let words = if self.media_type == "text/html" { String::new() } else { excerpt(&body) };
        let wait = self.retry_after.map(|wait| format!(" (Retry-After: {wait})")).unwrap_or_default();
        let error = Message::read_body(body).ok().and_then(|mut messages| messages.pop());
        Rejection {
            status: self.status,
            // The body of a 403 is about our credentials, which are no business of the client's.
            error: error.filter(|error| error.is_whole_error() && self.status != StatusCode::FORBIDDEN),
            detail: if words.is_empty() { wait } else { format!("{wait}: {words}") },
        }
    }
}

impl Rejection {
    /// Whether its error names this request, as one that the transport made seldom does.
    pub fn names(&self, id: &Id) -> bool {
        self.error.as_ref().is_some_and(|error| error.id.as_ref() == Some(id))
    }

    /// Its error, as the response to this request.
    pub fn response_to(&self, id: &Id) -> Option<Message> {
        self.error.as_ref()?.as_error_for(id)
    }

    /// The specification asks for 404, but servers that follow the SDKs' examples answer 400.
    pub fn denies_session(&self) -> bool {
        let says = |words| self.detail.to_ascii_lowercase().contains(words);
        let is_answer =
            self.error.as_ref().is_some_and(|error| matches!(error.error_code, Some(-32603..=-32601)));
        match self.status {
            StatusCode::NOT_FOUND => !is_answer || says("session"),
            StatusCode::BAD_REQUEST => !is_answer && (says("session") || says("not initialized")),
            _ => false,
        }
    }

    /// Whether both say the same, whichever requests they name.
    pub fn is_like(&self, other: &Self) -> bool {
        let words =
            |it: &Self| it.error.as_ref().map_or(Some(it.detail.clone()), |error| error.json_at(&["error"]));
        self.status == other.status && words(self) == words(other)
    }

    pub fn error_code(&self) -> Option<i64> {
        self.error.as_ref()?.error_code
    }

    pub fn failure(&self) -> Failure {
        Failure::Status { status: self.status, detail: self.detail.clone() }
    }
}

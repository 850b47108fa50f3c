//! Plain POSTs to one address, for what is not MCP.

use std::time::Duration;

use hyper::Method;
use hyper::header::{CONTENT_ENCODING, CONTENT_TYPE, HeaderValue, RETRY_AFTER};
use mcpwire_transports::Connector;

use crate::agent::{Agent, Request};
use crate::{Address, SendError, header_text};

const LONGEST_REPLY: usize = 64 << 10;

/// Sends bodies to one address, over kept connections.
pub struct Poster {
    address: Address,
    agent: Agent,
}

/// The answer to a POST.
pub struct Posted {
    /// Its HTTP status.
    pub status: u16,
    /// How long the server asks to be left alone, if it says so in seconds.
    pub retry_after: Option<Duration>,
    /// Its body, or nothing if that is long or was cut.
    pub body: Vec<u8>,
}

impl Poster {
    /// A poster that connects only when it has something to send.
    pub fn new(address: Address, connector: Connector) -> Self {
        Self { address, agent: Agent::new(connector) }
    }

    /// Sends `body`, which is of `content_type` and in `encoding`. It may arrive twice.
    pub async fn post(
        &self,
        content_type: &'static str,
        encoding: Option<&'static str>,
        body: Vec<u8>,
    ) -> Result<Posted, SendError> {
        let Address { url, mut headers } = self.address.clone();
        headers.insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
        headers.extend(encoding.map(|name| (CONTENT_ENCODING, HeaderValue::from_static(name))));
        let request = Request { method: Method::POST, url, headers, body: body.into(), is_repeatable: true };
        let response = self.agent.send(&request).await?;
        let seconds = header_text(response.headers(), RETRY_AFTER).and_then(|text| text.trim().parse().ok());
        let (status, retry_after) = (response.status().as_u16(), seconds.map(Duration::from_secs));
        Ok(Posted {
            status,
            retry_after,
            body: response.into_body().read(LONGEST_REPLY).await.unwrap_or_default(),
        })
    }
}

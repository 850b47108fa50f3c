//! Filling a pin file with all that a server shows to any client.
//!
//! A server can show each client something else, by its protocol revision, its capabilities or its name. What was
//! never pinned is hidden, so a new or updated file is filled from several conversations.

use std::sync::Arc;
use std::time::Duration;

use mcpwire_engine::rules::{PinMode, Pins};

use super::{Client, Connector, Era, Interrupted, Introduction, Tool};
use crate::config::pin_file::PinFile;

/// Some servers never answer a protocol revision that they do not know.
const EXTRA_TIMEOUT: Duration = Duration::from_secs(20);

impl Connector<'_> {
    /// Lists the tools under the pin file, if there is one, and fills it where it accepts more. Gives the warnings too.
    pub async fn list_and_pin(
        &mut self,
        era: Era,
        file: Option<&PinFile>,
    ) -> anyhow::Result<(Vec<Tool>, Vec<String>)> {
        let pins = file.map(PinFile::load).transpose()?;
        let (Some(file), Some(pins)) = (file, pins.filter(|pins| pins.mode != PinMode::Frozen)) else {
            return self.run(&Introduction::plain(era), file, Client::list_tools).await;
        };
        let is_new = pins.accepted.is_empty();
        let (tools, mut warnings) =
            self.run_under(&Introduction::plain(era), Some((file, pins)), Client::read_definitions).await?;
        if !is_new && !file.is_update {
            return Ok((tools, warnings));
        }
        let own = [Era::Handshake, Era::Stateless].map(Introduction::fully_capable);
        for introduction in own.into_iter().chain(file.clients().iter().filter_map(Introduction::of_client)) {
            let pins = Arc::new(Pins { mode: PinMode::Extend, ..Pins::clone(&*file.load()?) });
            let introduction = Introduction { timeout: EXTRA_TIMEOUT, ..introduction };
            match self.run_under(&introduction, Some((file, pins)), Client::read_definitions).await {
                Ok((_, accepted)) => warnings.extend(accepted.into_iter().filter(|_| !is_new)),
                Err(error) if error.is::<Interrupted>() => return Err(error),
                // The server does not serve such a client.
                Err(_) => {}
            }
        }
        Ok((tools, warnings))
    }
}

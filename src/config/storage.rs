//! Where a run keeps the state that its rules depend on.

use mcpwire_engine::Save;
use mcpwire_runtime_smol::Store;

use super::pin_file::PinFile;
use super::quota_file::QuotaFile;

#[derive(Default)]
pub struct Storage {
    pub pins: Option<PinFile>,
    pub quota: Option<QuotaFile>,
}

impl Storage {
    pub fn for_pins(pins: Option<PinFile>) -> Self {
        Self { pins, quota: None }
    }
}

impl Store for Storage {
    fn save(&mut self, save: Save) -> Result<(), String> {
        let saved = match (save, &self.pins, &mut self.quota) {
            (Save::Pins { accepted, .. }, Some(file), _) => file.save(accepted),
            (Save::PinClient { client, .. }, Some(file), _) => {
                file.remember_client(client);
                Ok(())
            }
            (Save::Usage(_, usage), _, Some(file)) => file.save_usage(usage).map_err(Into::into),
            (Save::Lock(locked), _, Some(file)) => file.save_lock(locked).map_err(Into::into),
            _ => Ok(()),
        };
        saved.map_err(|error| format!("{error:#}"))
    }
}

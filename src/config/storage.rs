//! Where a run keeps its pins.

use mcpwire_engine::Save;
use mcpwire_runtime_smol::Store;

use super::pin_file::PinFile;

#[derive(Default)]
pub struct Storage(Option<PinFile>);

impl Storage {
    pub fn for_pins(pins: Option<PinFile>) -> Self {
        Self(pins)
    }
}

impl Store for Storage {
    fn save(&mut self, save: Save) -> Result<(), String> {
        match (save, &self.0) {
            (Save::Pins { accepted, .. }, Some(file)) => {
                file.save(accepted).map_err(|error| format!("{error:#}"))?
            }
            (Save::PinClient { client, .. }, Some(file)) => file.remember_client(client),
            _ => {}
        }
        Ok(())
    }
}

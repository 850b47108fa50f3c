//! One invited guest, as it is stored.

use jiff::Timestamp;
use mcpwire_engine::rules::{Devices, Usage};
use mcpwire_transports::Identity;
use serde::{Deserialize, Serialize};

/// An invitation. It is never deleted, so that its holder can be told why it ended.
#[derive(Clone, PartialEq, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Guest {
    pub name: String,
    /// Random. With the host's seed it gives the invitation's key, so the list alone holds no ticket.
    pub id: String,
    // Without `deserialize_with`, a line that went missing would be read as `None`, which lifts a limit.
    #[serde(deserialize_with = "Option::deserialize")]
    pub role: Option<String>,
    #[serde(with = "seconds")]
    pub invited: Option<Timestamp>,
    #[serde(with = "seconds")]
    pub expires: Option<Timestamp>,
    /// Whether `expires` has been seen to pass, so that a clock which is set back revives nothing.
    #[serde(default)]
    pub has_expired: bool,
    #[serde(with = "seconds")]
    pub revoked: Option<Timestamp>,
    /// How many devices it may be bound to. `None` for any.
    #[serde(deserialize_with = "Option::deserialize")]
    pub max_devices: Option<usize>,
    /// Their public keys, in hexadecimal.
    pub devices: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Standing {
    Valid,
    Expired,
    Revoked,
}

/// What changes as a guest uses the share.
#[derive(Clone, Default, Deserialize, Serialize)]
pub struct Visits {
    /// Whose these are.
    pub id: String,
    #[serde(with = "seconds")]
    pub last_visit: Option<Timestamp>,
    /// It means something only while the share is served.
    pub connections: usize,
    #[serde(flatten)]
    pub usage: Usage,
}

impl Guest {
    pub fn standing(&self, now: Timestamp) -> Standing {
        match self {
            Self { revoked: Some(_), .. } => Standing::Revoked,
            Self { has_expired: true, .. } => Standing::Expired,
            Self { expires: Some(expires), .. } if *expires <= now => Standing::Expired,
            _ => Standing::Valid,
        }
    }

    pub fn is_named(&self, name: &str) -> bool {
        self.name.to_lowercase() == name.trim().to_lowercase()
    }

    pub fn identity(&self, host: &Identity) -> Identity {
        host.derive(self.id.as_bytes())
    }

    /// `None` if a stored key is damaged.
    pub fn bindings(&self) -> Option<Devices> {
        let bound = self.devices.iter().map(|key| hex::FromHex::from_hex(key).ok()).collect::<Option<_>>()?;
        Some(Devices { most: self.max_devices, bound })
    }
}

/// A time as `2027-01-02T08:00:00.5Z`, or null.
mod seconds {
    use jiff::Timestamp;
    use serde::de::Error;
    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    #[expect(clippy::ref_option, reason = "serde calls it with this type")]
    pub fn serialize<S: Serializer>(time: &Option<Timestamp>, output: S) -> Result<S::Ok, S::Error> {
        time.map(|time| time.to_string()).serialize(output)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(input: D) -> Result<Option<Timestamp>, D::Error> {
        Option::<String>::deserialize(input)?.map(|text| text.parse().map_err(D::Error::custom)).transpose()
    }
}

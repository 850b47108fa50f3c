//! What a command tells the console about its share.

use std::time::SystemTime;

/// A share, as the console shows it.
#[derive(Default)]
pub struct Share {
    /// The name that guests give it.
    pub name: String,
    /// The ticket that admits anyone. A lasting share has none, and the console keeps its newest invitation here.
    pub ticket: Option<Invited>,
    /// How a lasting share admits its guests.
    pub invitations: Option<Box<dyn Invitations>>,
    /// What is shared.
    pub servers: Vec<Server>,
    /// When the share ends by itself.
    pub expires: Option<SystemTime>,
    /// What was left of the call budget at the start.
    pub max_calls: Option<u64>,
    /// Whether it starts locked, as its last run left it.
    pub is_locked: bool,
}

impl Share {
    /// Whether its guests have names, and it may have several servers.
    pub fn is_lasting(&self) -> bool {
        self.invitations.is_some()
    }
}

/// One server of a share.
pub struct Server {
    /// Its name, as in the records.
    pub name: String,
    /// Its command line or URL, with secrets masked.
    pub command: String,
    /// The rules in force, one line each.
    pub rules: Vec<String>,
}

/// What a guest needs to connect.
#[derive(Clone)]
pub struct Invited {
    /// The `wire://` ticket.
    pub ticket: String,
    /// What the guest adds to an MCP client.
    pub config: String,
}

/// The invitations of a lasting share. The console calls this from its own thread, and shows an error as it is.
pub trait Invitations: Send {
    /// The roles that a guest can be given.
    fn roles(&self) -> Vec<String>;
    /// The names of those who hold a valid invitation, whether or not they are connected.
    fn guests(&self) -> Vec<String>;
    /// Invites one person, for the default time and number of devices.
    fn invite(&self, name: &str, role: Option<&str>) -> Result<Invited, String>;
    /// Ends an invitation.
    fn revoke(&self, name: &str) -> Result<(), String>;
}

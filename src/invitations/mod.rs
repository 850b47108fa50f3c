//! Who is invited to a share: what each guest is given, and what a lasting share keeps about them.

mod guest;
mod printed;
mod registry;
mod terms;

pub use self::guest::{Guest, Standing, Visits};
pub use self::printed::Invitation;
pub use self::registry::{Registry, RegistryError, Roster, Status};
pub use self::terms::{MAX_INVITATIONS, Terms, invite, revoke};

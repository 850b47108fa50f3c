//! What a search could not look at, so that "nothing matches" is never taken for more than it says.

use crate::audit::SessionRow;
use crate::audit::line::{counted, local_time};

#[derive(Clone, Copy, Default)]
pub struct Unseen {
    /// Messages that were stored without their payload.
    pub not_kept: i64,
    /// Events of which only the start was stored.
    pub cut: i64,
    /// Messages with a file in base64 that is not UTF-8.
    pub binary: i64,
    /// Secrets that were masked.
    pub masked: i64,
    /// Whether some of those have fingerprints, and the key to them is missing.
    pub lacks_key: bool,
    /// Sessions that were deleted whole.
    pub pruned_sessions: i64,
}

impl Unseen {
    /// A sentence for each thing that is missing, from these events or from the `sessions` that they are of.
    pub fn notes(self, sessions: &[SessionRow]) -> Vec<String> {
        let sum = |count: fn(&SessionRow) -> i64| sessions.iter().map(count).sum::<i64>();
        let masked = match self.lacks_key {
            true => "masked; the key file beside the database is missing, so none of them can be found",
            false => "masked; a generated one, such as a token, is found only by its whole value",
        };
        let counts = [
            (self.not_kept, "result", "not kept; --audit full keeps results"),
            (self.cut, "long message", "cut; --max-payload keeps more"),
            (self.binary, "message", "partly binary, such as an image or a PDF"),
            (self.masked, "secret", masked),
            (self.pruned_sessions, "earlier session", "pruned"),
            (
                sum(|session| session.omitted),
                "event",
                "only counted, since a guest or a server sent too much",
            ),
            (
                sum(|session| session.lost),
                "event",
                "lost, since the record could not be written or was replaced",
            ),
        ];
        let counts = counts.into_iter().filter(|(count, ..)| *count > 0).map(|(count, noun, fate)| {
            format!("{} {} {fate}", counted(count, noun), if count == 1 { "was" } else { "were" })
        });
        let pruned = sessions.iter().filter_map(|session| session.pruned_before).max();
        counts
            .chain(
                pruned.map(|at| format!("events before {} were pruned", local_time(at, "%Y-%m-%d %H:%M:%S"))),
            )
            .collect()
    }
}

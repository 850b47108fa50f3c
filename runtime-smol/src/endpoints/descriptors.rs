//! Enough open files for every guest that a share may admit.

/// Raises our limit as far as is needed and allowed. The error is a warning that it falls short.
#[cfg(unix)]
pub fn make_room(max_guests: usize) -> Result<(), String> {
    use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

    /// Our own files and sockets, and those of peers that have not shown the ticket.
    const BASE: u64 = 128;
    /// Three pipes and a socket.
    const NEEDED_EACH: u64 = 4;
    /// With room for servers that are ending, and for a sandbox's connections.
    const WANTED_EACH: u64 = 16;

    let with = |each: u64| (max_guests as u64).saturating_mul(each).saturating_add(BASE);
    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    let mut limit = current.unwrap_or(u64::MAX);
    // Servers inherit the limit, so it is not simply set to the most. macOS refuses some that it claims to allow.
    for wanted in [with(NEEDED_EACH), with(WANTED_EACH)].map(|wanted| wanted.min(maximum.unwrap_or(u64::MAX)))
    {
        if wanted > limit && setrlimit(Resource::Nofile, Rlimit { current: Some(wanted), maximum }).is_ok() {
            limit = wanted;
        }
    }
    match with(NEEDED_EACH) {
        needed if needed > limit => Err(format!(
            "{max_guests} guests need up to {needed} open files, and the system allows {limit}: \
             raise `ulimit -n`, or lower --max-guests"
        )),
        _ => Ok(()),
    }
}

/// Windows has no such limit.
#[cfg(windows)]
pub fn make_room(_max_guests: usize) -> Result<(), String> {
    Ok(())
}

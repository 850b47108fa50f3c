//! A search for slow inputs, since a list of them holds only what its author thought of.

use std::time::{Duration, Instant};

use fastrand::Rng;

use crate::inputs;

/// What the inputs are made of: names, the marks around them, and the openings of other rules.
#[rustfmt::skip]
const WORDS: &[&str] = &[
    "pwd", "key", "token", "secret", "api_key", "A_PWD", "pass", "password", "auth", "cookie", "ssn", "name", "value",
    "a", "a1b2", "Tq7vLm2x", "0", "4111111111111111", " ", "  ", "\n", "\n\n", "\r\n", "\t", ",", ":", ": ", "=", " = ", "==",
    "\"", "'", "''", "(", ")", "[", "]", "{", "}", "<", ">", "</", "|", " | ", "-", "- ", "\\", "\\n", ";", "@", ".", "/",
    "_", "$", "%3D", "*", "&", "\x1b[m", "\\x1b[m", "\0", "sk-", "eyJ", " -p", " -u ", "is ", "login", "<tr>", "<td>",
    "env(", "net ", "a@b.cc", "://", ":5432:", "VALUES ", "machine ", "-----BEGIN PRIVATE KEY-----", "cHdkPWExYjI=",
];
const TRIAL_SIZE: usize = 16 << 10;
const STEPS: usize = 300;

/// Climbs from random pieces to slower ones until `time` is over. Gives each summit, slowest first.
pub fn slow_pieces(time: Duration, mut redact: impl FnMut(&[u8])) -> Vec<String> {
    let mut cost = |piece: &[&str]| {
        let line = inputs::repeated(&piece.concat(), TRIAL_SIZE);
        let mut once = || {
            let started = Instant::now();
            redact(&line);
            started.elapsed()
        };
        once().min(once()).as_secs_f64() / line.len() as f64
    };
    let (rng, began, mut summits) = (&mut Rng::with_seed(1), Instant::now(), Vec::new());
    while began.elapsed() < time {
        let (mut piece, mut highest) = (vec![WORDS[rng.usize(..WORDS.len())]], 0.0);
        for _ in 0..STEPS {
            let (mut next, word) = (piece.clone(), WORDS[rng.usize(..WORDS.len())]);
            match (rng.u8(..3), rng.usize(..next.len())) {
                (0, place) => next.insert(place, word),
                (1, place) if next.len() > 1 => _ = next.remove(place),
                (_, place) => next[place] = word,
            }
            let next_cost = cost(&next);
            if next_cost > highest {
                (piece, highest) = (next, next_cost);
            }
        }
        summits.push((highest, piece.concat()));
    }
    summits.sort_by(|a, b| b.0.total_cmp(&a.0));
    summits.into_iter().map(|(_, piece)| piece).collect()
}

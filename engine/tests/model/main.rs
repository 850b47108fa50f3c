//! The fuzzers' assertions, on seeded input.

mod framing;
mod invariants;
mod script;
mod spec;
mod steps;

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

fn config(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(2027), failure_persistence: None, ..Config::default() }
}

/// Text that is often JSON, and more often nearly so.
fn json_like() -> impl Strategy<Value = Vec<u8>> {
    let pieces = [
        r#"a"#,
        r#"\""#,
        r#"\\"#,
        r#"\n"#,
        r#"\/"#,
        r#"\u00e9"#,
        r#"\ud83d\ude00"#,
        "é😀",
        "0123456789abcdefghij",
        "{[,:",
    ];
    let string = vec(proptest::sample::select(pieces.to_vec()), 0..24)
        .prop_map(|pieces| format!("\"{}\"", pieces.concat()));
    let word = proptest::sample::select(vec!["0", "-1.5e+3", "true", "null", "\"id\"", " [ ] ", "{\r}"])
        .prop_map(String::from);
    let value = prop_oneof![string.clone(), word].prop_recursive(4, 24, 5, move |inner| {
        let key = prop_oneof![string.clone(), Just("\"id\"".to_owned())];
        let member = (key, inner.clone()).prop_map(|(key, value)| format!("{key} :{value}"));
        prop_oneof![
            vec(inner, 0..5).prop_map(|items| format!("[{}]", items.join(", "))),
            vec(member, 0..5).prop_map(|members| format!("{{{}}}", members.join(","))),
        ]
    });
    let damage =
        (any::<proptest::sample::Index>(), proptest::sample::select(b"\"\\\n\t,}]0ud-.\xff".to_vec()));
    (value, vec(damage, 0..2)).prop_map(|(value, damage)| {
        let mut text = value.into_bytes();
        damage.into_iter().for_each(|(at, byte)| *at.get_mut(&mut text) = byte);
        text
    })
}

proptest! {
    #![proptest_config(config(3000))]

    #[test]
    fn json_is_read_as_serde_json_reads_it_and_lines_do_not_depend_on_chunks(text in json_like()) {
        framing::check(&text);
    }

}

#[test]
fn what_always_holds_holds_under_every_role_and_rule() {
    let (mut random, mut seen) = (fastrand::Rng::with_seed(2027), BTreeMap::new());
    for _ in 0..2000 {
        let choices: Vec<_> = (0..random.usize(..500)).map(|_| random.u8(..)).collect();
        steps::check(&choices).into_iter().for_each(|event| *seen.entry(event).or_insert(0) += 1);
    }
    // An assertion about something that never happens would prove nothing.
    for event in [
        "probe",
        "approved probe",
        "later round",
        "task",
        "form",
        "reconnection",
        "new rules",
        "revocation",
        "restored",
    ] {
        assert!(seen.get(event).is_some_and(|&runs| runs >= 20), "too few runs had a {event}: {seen:?}");
    }
}

/// The inputs that the fuzzers start from.
#[test]
fn the_seed_corpus_passes() {
    let replay = |target: &str, check: &dyn Fn(&[u8])| {
        let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/data/corpus").join(target);
        let inputs: Vec<_> =
            fs::read_dir(folder).unwrap().map(|file| fs::read(file.unwrap().path()).unwrap()).collect();
        assert!(inputs.len() >= 10);
        inputs.iter().for_each(|input| check(input));
    };
    replay("engine", &|input| drop(steps::check(input)));
    replay("framing", &framing::check);
}

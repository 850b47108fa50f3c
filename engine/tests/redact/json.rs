//! JSON inside a text stays JSON, whatever the rules match in it.

use fastrand::Rng;
use mcpwire_engine::redact::{MARKER, Redactor, Rules};
use serde_json::{Value, json};

use crate::texts::{NAMED, PASSWORDS};
use crate::{ALNUM, armor, assert_marked, card, draw, in_each_way, key_body, redactor};

/// The openings of secrets, which a string's end cuts short, and what could pass for the rest of one.
#[rustfmt::skip]
const FRAGMENTS: &[&str] = &[
    "login -u ", "curl -u a:", "mysql -p", "unzip -P ", "password", "password=", "pwd: ", "token ", "Cookie: a=", "://a:",
    "@b", "dob", "dob=", "name", "value", "columns", "rows", "id,password\n1,", "<password>", "<tr><th>pwd<tr><td>",
    "IDENTIFIED BY '", "sqlplus a/", "-----BEGIN PRIVATE KEY-----", "-----END PRIVATE KEY-----", "hunter2", "Zq81(kLmw)x7Tp",
    "\"", "'", "\\", "\n", "\u{1b}[m", "\0", "é", "😀", " ", ",", ":",
];

fn string(rng: &mut Rng) -> String {
    let mut piece = |_| match rng.u8(..8) {
        0 => {
            let template = *rng.choice(&[NAMED, PASSWORDS]).unwrap();
            let whole = rng.choice(template).unwrap().replace('§', &draw(rng, ALNUM, 24));
            whole.chars().take(rng.usize(..2 * whole.len())).collect()
        }
        1 => draw(rng, ALNUM, 40),
        _ => rng.choice(FRAGMENTS).unwrap().to_string(),
    };
    let pieces: Vec<String> = (0..3).map(&mut piece).collect();
    pieces[..rng.usize(1..=3)].concat()
}

/// JSON with white space anywhere, and characters escaped that need not be.
fn value(rng: &mut Rng, depth: usize) -> String {
    let quoted =
        |rng: &mut Rng| json!(string(rng)).to_string().replace('😀', r"\ud83d\ude00").replace('é', r"\u00e9");
    let padded =
        |rng: &mut Rng, token: String| token + *rng.choice(&["", "", "", " ", "\n", "\r\n\t"]).unwrap();
    let token = match if depth == 0 { rng.u8(..2) } else { rng.u8(2 * u8::from(depth > 2)..8) } {
        0 => format!("[{}]", (0..rng.u8(..5)).map(|_| value(rng, depth + 1)).collect::<Vec<_>>().join(",")),
        1 => {
            let count = rng.u8(..5);
            let member = |_| {
                let key = quoted(rng);
                format!("{}:{}", padded(rng, key), value(rng, depth + 1))
            };
            format!("{{{}}}", (0..count).map(member).collect::<Vec<_>>().join(","))
        }
        2 => rng.choice(&["null", "true", "-12.5e+3", "482913"]).unwrap().to_string(),
        3 => rng.choice(&["§", "-§", "§e1"]).unwrap().replace('§', &card(rng, "4", 16)),
        _ => quoted(rng),
    };
    padded(rng, token)
}

#[test]
fn any_object_or_array_stays_valid() {
    let patterns = vec![("wide".to_owned(), "u[0-9a-f]|e,.{3}".to_owned())];
    let mut redactor =
        Redactor::new(&Rules { fields: vec!["dob".into()], patterns, ..Rules::default() }).unwrap();
    let mut changed = 0;
    for seed in 0..4000 {
        let document = value(&mut Rng::with_seed(seed), 0);
        for output in in_each_way(&mut redactor, &document) {
            assert!(serde_json::from_str::<Value>(&output).is_ok(), "seed {seed}:\n{document}\n{output}");
            changed += usize::from(output != document);
        }
    }
    assert!(changed > 3000, "{changed}");
}

#[test]
fn a_match_that_runs_past_its_string_loses_only_what_is_in_strings() {
    assert_marked(&mut redactor(), [r#"{"login -u ":"«hunter2»","a":1}"#]);
    let key = armor("PRIVATE KEY", &key_body(&mut Rng::with_seed(1)));
    let lines: Vec<&str> = key.lines().collect();
    let outputs = in_each_way(&mut redactor(), &format!("{:#}", json!(lines)));
    assert_eq!(outputs, [(); 3].map(|()| format!("{:#}", json!(vec![MARKER; lines.len()]))));
}

#[test]
fn a_number_far_down_a_list_gets_its_quotes() {
    let list = |last: Value| format!("{:#}", json!([vec![7; 2000], last]));
    let [text, result, _] = in_each_way(&mut redactor(), &list(json!(4_111_111_111_111_111_u64)));
    assert_eq!([text, result], [(); 2].map(|()| list(json!(MARKER))));
}

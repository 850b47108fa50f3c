//! Seeded properties: the fast way agrees with the slow way, in any spelling and however the input is cut.

use fastrand::Rng;
use mcpwire_engine::redact::testing::{Format, Reference};
use mcpwire_engine::redact::{Findings, MARKER, Rules, Stream};
use mcpwire_engine::wire::json::{Dialect, Document};
use serde_json::{Value, json};

use crate::texts::{HARMLESS, NAMED, PASSWORDS};
use crate::{ALNUM, armor, card, draw, example, key_body, message, redactor, text};

/// Secrets, look-alikes and punctuation, run together and cut at random.
fn jumble(rng: &mut Rng) -> String {
    let glue = [
        "\n", "\n", "\r\n", " ", "", "\"", "\\", "\\n", "=", ":", "/", "@", "%3D", "é", "😀", "\u{8}",
        "\x1b[0m", "\t",
    ];
    let mut text = String::new();
    for _ in 0..rng.usize(1..12) {
        let piece = match rng.u8(..8) {
            0 | 1 => {
                let format = Format::all().nth(rng.usize(..Format::all().count())).unwrap();
                format.shapes().next().unwrap().example(|below| rng.usize(..below))
            }
            2 | 3 => rng.choice(NAMED).unwrap().replace('§', &draw(rng, ALNUM, 24)),
            4 => rng.choice(PASSWORDS).unwrap().replace('§', "hunter2"),
            5 => rng.choice(HARMLESS).unwrap().to_string(),
            6 => format!("{} sam@example.com", card(rng, "4", 16)),
            _ => armor("PRIVATE KEY", &key_body(rng)),
        };
        let length = piece.chars().count();
        let (skip, take) =
            if rng.u8(..4) == 0 { (rng.usize(..=length / 2), rng.usize(..=length)) } else { (0, length) };
        text.extend(piece.chars().skip(skip).take(take));
        text += *rng.choice(&glue).unwrap();
    }
    text
}

/// `text` as a JSON string, with some characters escaped that need not be.
fn respell(rng: &mut Rng, text: &str) -> String {
    let rarity = *rng.choice(&[1, 5, 200]).unwrap();
    let spell = |character: char| match character {
        _ if rng.u8(..rarity) == 0 => {
            character.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04X}")).collect()
        }
        '/' if rng.bool() => r"\/".to_owned(),
        _ => {
            let quoted = json!(character).to_string();
            quoted[1..quoted.len() - 1].to_owned()
        }
    };
    format!("\"{}\"", text.chars().map(spell).collect::<String>())
}

/// The second reading of `input`, as `mcpwire redact` reads a file.
fn streamed(input: &[u8], mut next_length: impl FnMut() -> usize) -> (Vec<u8>, Findings) {
    let mut stream = Stream::new(redactor());
    let mut read = |stream: &mut Stream| {
        let (mut output, mut rest) = (Vec::new(), input);
        while !rest.is_empty() {
            stream.push(rest.split_off(..next_length().min(rest.len())).unwrap(), &mut output);
        }
        output
    };
    read(&mut stream);
    stream.rewind();
    let mut output = read(&mut stream);
    let findings = stream.finish(&mut output);
    (output, findings)
}

#[test]
fn a_message_is_redacted_as_the_reference_does_it_in_any_spelling() {
    let (mut fast, mut slow) = (redactor(), Reference::new(&Rules::default()).unwrap());
    for seed in 0..1500 {
        let rng = &mut Rng::with_seed(seed);
        let strings = [jumble(rng), jumble(rng), jumble(rng)];
        let line = |[a, b, c]: [String; 3]| {
            format!(r#"{{"id":1,"result":{{"content":[{{"text":{a}}}],"structuredContent":{{{b}: {c}}}}}}}"#)
        };
        let respelled = line(strings.each_ref().map(|string| respell(rng, string)));
        let document = Document::parse(respelled.as_bytes(), Dialect::Strict).unwrap();
        assert_eq!(
            fast.redact_message(&document, "tools/call"),
            slow.redact_message(&document, "tools/call"),
            "seed {seed}"
        );

        let mut meaning =
            |line: &str| serde_json::from_str::<Value>(&message(&mut fast, "tools/call", line)).unwrap();
        assert_eq!(
            meaning(&respelled),
            meaning(&line(strings.map(|string| json!(string).to_string()))),
            "seed {seed}"
        );
    }
}

#[test]
fn a_text_of_many_batches_is_redacted_as_the_reference_does_it() {
    let (mut fast, mut slow) = (redactor(), Reference::new(&Rules::default()).unwrap());
    for seed in 0..40 {
        let rng = &mut Rng::with_seed(seed);
        let long = (0..60).map(|_| jumble(rng)).collect::<String>();
        assert!(fast.redact_text(long.as_bytes()) == slow.redact_text(long.as_bytes()), "seed {seed}");
    }
}

#[test]
fn a_string_in_a_message_is_redacted_as_its_text_alone_would_be() {
    let mut redactor = redactor();
    for seed in 0..1500 {
        let jumbled = format!(". {}\n.", jumble(&mut Rng::with_seed(seed)));
        let redacted = message(&mut redactor, "tools/call", &json!([jumbled]).to_string());
        assert_eq!(redacted, json!([text(&mut redactor, &jumbled)]).to_string(), "seed {seed}");
    }
}

#[test]
fn a_stream_is_redacted_as_the_whole_text_would_be_however_it_is_cut() {
    let mut reference = Reference::new(&Rules::default()).unwrap();
    for seed in 0..600 {
        let rng = &mut Rng::with_seed(seed);
        let input = (0..4).map(|_| jumble(rng)).collect::<String>().into_bytes();
        let whole = reference
            .redact_text(&input)
            .map_or((input.clone(), Findings::new()), |all| (all.bytes, all.findings));
        for most in [1, 200] {
            let (output, findings) = streamed(&input, || rng.usize(1..=most));
            assert_eq!(String::from_utf8_lossy(&output), String::from_utf8_lossy(&whole.0), "seed {seed}");
            assert_eq!(findings, whole.1, "seed {seed}");
        }
    }
}

#[test]
fn a_mention_inside_a_key_does_not_make_the_cuts_matter() {
    let input = armor("PRIVATE KEY", &format!("a PRIVATE KEY\n{}", key_body(&mut Rng::with_seed(1))));
    assert_eq!(streamed(input.as_bytes(), || 1), streamed(input.as_bytes(), || usize::MAX));
}

#[test]
fn a_byte_that_utf8_never_holds_opens_no_string_across_lines() {
    let input = b"pass\xff:\xffa8888sps;ass\t\n1\xff \n";
    assert_eq!(streamed(input, || 1), streamed(input, || usize::MAX));
}

#[test]
fn a_stream_finds_the_earlier_copy_of_a_secret_that_is_not_utf8() {
    let input = b"seen Tq7vLm2x\xffRz9kZk4m\nDB_PASSWORD=Tq7vLm2x\xffRz9kZk4m\n";
    assert_eq!(streamed(input, || 1).0, format!("seen {MARKER}\nDB_PASSWORD={MARKER}\n").as_bytes());
}

#[test]
fn a_line_longer_than_the_window_loses_every_secret() {
    let repeated = |secret: &str| format!("{secret} and then some ").repeat(50_000).into_bytes();
    let (input, rng) = (repeated(&example("github-token")), &mut Rng::with_seed(1));
    for most in [5000, usize::MAX] {
        assert!(streamed(&input, || rng.usize(1..=most)).0 == repeated(MARKER));
    }
}

#[test]
fn an_ordinary_line_is_passed_on_as_soon_as_it_ends() {
    let (mut stream, mut output) = (Stream::new(redactor()), Vec::new());
    let line = format!("commit {} by sam@example.com", "0a".repeat(20));
    stream.push(format!("{line}\nand th").as_bytes(), &mut output);
    assert_eq!(String::from_utf8(output).unwrap(), line.replace("sam@example.com", MARKER) + "\n");
}

#[test]
fn a_copy_goes_unless_it_was_passed_on_before_its_secret_came() {
    let lines =
        ["seen Tq7vLm2xRz9k\n", "seen Tq7vLm2xRz9k\nDB_PASSWORD=Tq7vLm2xRz9k\n", "seen Tq7vLm2xRz9k\n"];
    let hidden = |text: &str| text.replace("Tq7vLm2xRz9k", MARKER);
    let (mut stream, mut output) = (Stream::new(redactor()), Vec::new());
    lines.iter().for_each(|piece| stream.push(piece.as_bytes(), &mut output));
    assert_eq!(String::from_utf8(output).unwrap(), lines[0].to_owned() + &hidden(&lines[1..].concat()));
    assert_eq!(streamed(lines.concat().as_bytes(), || 1).0, hidden(&lines.concat()).as_bytes());
}

#[test]
fn a_keyword_may_be_cut_short_by_the_end_of_the_text_or_by_any_byte() {
    let (mut fast, mut slow) = (redactor(), Reference::new(&Rules::default()).unwrap());
    let commands = [
        "sqlplus -S a/b@c",
        "rabbitmqctl add_user 'a' b; redis-cli auth c; lftp -u d,e",
        "net user a b /add",
        "ConvertTo-SecureString 'a' -AsPlainText",
        "echo a | sudo -S htpasswd -b --password-stdin",
        "<tr><th rowspan=2>pwd</th><tr><td>a",
        "  id pwd\n0  1   a\n",
    ];
    for whole in NAMED.iter().chain(PASSWORDS).chain(&commands).map(|text| text.as_bytes()) {
        for (length, end) in
            (0..whole.len()).flat_map(|length| ["", "\x07\0\0", "\\"].map(|end| (length, end)))
        {
            let text = [&whole[..length], end.as_bytes()].concat();
            assert_eq!(fast.redact_text(&text), slow.redact_text(&text));
        }
    }
}

/// If a rule read to the end of the text for each of these pieces, the test would not end for hours.
#[test]
fn no_rule_reads_far_ahead_for_each_piece() {
    let (mut redactor, token) = (redactor(), example("github-token"));
    for (name, piece) in [("text", "pass:"), ("text", "\"*password\n\""), ("password", "]:5432:")] {
        let content = json!({ name: piece.repeat((2 << 20) / piece.len()), "zone": token });
        let line = json!({ "result": { "structuredContent": content } }).to_string();
        assert!(!message(&mut redactor, "tools/call", &line).contains(&token), "{piece}");
    }
}

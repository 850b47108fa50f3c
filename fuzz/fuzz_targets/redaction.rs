//! The redactor agrees with its slow reference, keeps JSON valid, and streams alike however the input is cut.

#![no_main]

use std::cell::RefCell;

use libfuzzer_sys::fuzz_target;
use mcpwire_engine::redact::testing::Reference;
use mcpwire_engine::redact::{Redactor, Rules, Stream};
use mcpwire_engine::wire::json::{Dialect, Document, quote};

thread_local! {
    static REDACTORS: RefCell<(Redactor, Reference)> = {
        let rules = Rules {
            server_environment: vec![("APP_SECRET".into(), "twelve chars or more".into())],
            fields: vec!["dob".into()],
            ..Rules::default()
        };
        RefCell::new((Redactor::new(&rules).unwrap(), Reference::new(&rules).unwrap()))
    };
}

fuzz_target!(|input: &[u8]| REDACTORS.with_borrow_mut(|(fast, slow)| check(input, fast, slow)));

fn check(input: &[u8], fast: &mut Redactor, slow: &mut Reference) {
    assert_eq!(fast.redact_text(input), slow.redact_text(input));
    // Where a malformed record or table ends can depend on what follows. The engine's tests stream well-formed ones.
    let has_record = slow.saw_table() || Reference::has_record_label(input);

    // As a whole line, as a piece of one, and as the text of a key and a value.
    let string = quote(&String::from_utf8_lossy(input));
    let member = format!("{{{string}:{string}}}");
    for text in [input, member.as_bytes()] {
        let is_json =
            |text: &[u8]| str::from_utf8(text).is_ok() && Document::parse(text, Dialect::Lenient).is_ok();
        // A bare number is no JSON to its reader, and gets no quotes.
        if matches!(text.trim_ascii_start(), [b'{' | b'[' | b'"', ..]) && is_json(text) {
            let redacted = fast.redact_text(text);
            assert!(redacted.is_none_or(|redacted| is_json(&redacted.bytes)), "JSON in a text stays valid");
        }
    }
    let content = |json: &[u8]| [br#"{"id":1,"result":{"structuredContent":"#, json, b"}}\n"].concat();
    for line in [input.to_vec(), content(input), content(member.as_bytes())] {
        let Ok(message) = Document::parse(&line, Dialect::Lenient) else { continue };
        let redacted = fast.redact_message(&message, "tools/call");
        assert_eq!(redacted, slow.redact_message(&message, "tools/call"));
        if let Some(redacted) = redacted {
            let was_strict = Document::parse(&line, Dialect::Strict).is_ok();
            let dialect = if was_strict { Dialect::Strict } else { Dialect::Lenient };
            Document::parse(&redacted.bytes, dialect).expect("redaction keeps JSON valid and keys distinct");
        }
    }

    let streamed = |size: usize| {
        let (mut stream, mut output) = (Stream::new(fast.clone()), Vec::new());
        input.chunks(size).for_each(|chunk| stream.push(chunk, &mut Vec::new()));
        stream.rewind();
        input.chunks(size).for_each(|chunk| stream.push(chunk, &mut output));
        let findings = stream.finish(&mut output);
        (output, findings)
    };
    let (by_byte, whole) = (streamed(1), streamed(usize::MAX));
    assert!(has_record || by_byte == whole);
}

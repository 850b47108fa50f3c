//! The framer against `split`, and the JSON reader against `serde_json`.

use bytes::Bytes;
use mcpwire_engine::wire::framing::{Frame, Framer};
use mcpwire_engine::wire::json::{Dialect, Document, Edits, JsonError, Kind, Value};
use serde::de::IgnoredAny;

pub fn check(input: &[u8]) {
    for limit in [input.len() / 3, input.len()] {
        let whole = frames(input, limit, usize::MAX);
        for chunk in [1, 7] {
            assert_eq!(frames(input, limit, chunk), whole);
        }
        let lines: Vec<_> = input.split_inclusive(|&byte| byte == b'\n').collect();
        assert_eq!(whole.len(), lines.len());
        for (frame, line) in whole.iter().zip(lines) {
            let line = line.strip_suffix(b"\n").unwrap_or(line);
            match frame {
                Frame::Line(kept) => assert!(line.len() <= limit && *kept == [line, b"\n"].concat()),
                Frame::TooLarge { size, .. } => assert!(line.len() > limit && *size == line.len()),
            }
        }
    }
    check_json(input);
}

fn frames(input: &[u8], limit: usize, chunk: usize) -> Vec<Frame> {
    let (mut framer, mut frames) = (Framer::new(limit), Vec::new());
    for mut chunk in input.chunks(chunk).map(Bytes::copy_from_slice) {
        frames.extend(std::iter::from_fn(|| framer.next(&mut chunk)));
    }
    frames.extend(framer.finish());
    frames
}

fn check_json(input: &[u8]) {
    let (strict, lenient) =
        (Document::parse(input, Dialect::Strict), Document::parse(input, Dialect::Lenient));
    let is_grammatical = serde_json::from_slice::<IgnoredAny>(input).is_ok();
    let has_word =
        [&b"NaN"[..], b"Infinity"].iter().any(|word| input.windows(word.len()).any(|seen| seen == *word));
    assert!(strict.is_err() || is_grammatical);
    assert!(
        lenient.is_ok() == is_grammatical
            || (has_word && lenient.is_ok())
            || matches!(lenient, Err(JsonError::TooDeep(_)))
    );

    match serde_json::from_slice::<serde_json::Value>(input) {
        Ok(expected) => {
            assert!(matches!(strict, Ok(_) | Err(JsonError::DuplicateKey(_))), "{strict:?}");
            let document = lenient.unwrap();
            let mut has_duplicate = false;
            assert_eq!(rebuild(document.root(), &mut has_duplicate), expected);
            assert_eq!(strict.is_err(), has_duplicate);
            let compact = document.compact();
            assert!(!compact.contains(&b'\r') && !compact.contains(&b'\n'));
            assert_eq!(serde_json::from_slice::<serde_json::Value>(&compact).unwrap(), expected);
            // A document without white space is walked in a quicker way.
            assert_eq!(
                rebuild(Document::parse(&compact, Dialect::Lenient).unwrap().root(), &mut false),
                expected
            );
            check_removal(&document, &expected);
        }
        // It has limits of its own on depth and on the size of numbers.
        Err(error) => assert!(
            strict.is_err() || ["recursion", "range"].iter().any(|own| error.to_string().contains(own))
        ),
    }
}

fn rebuild(value: Value<'_>, has_duplicate: &mut bool) -> serde_json::Value {
    match value.kind() {
        Kind::Array => value.items().map(|item| rebuild(item, has_duplicate)).collect(),
        Kind::Object => {
            let mut object = serde_json::Map::new();
            for member in value.members() {
                let key = member.key.as_str().unwrap();
                assert!(member.key.is(&key) && !member.key.is(&format!("{key}\\")));
                let value = rebuild(member.value, has_duplicate);
                *has_duplicate |= object.insert(key.into_owned(), value).is_some();
            }
            object.into()
        }
        Kind::String => value.as_str().unwrap().into(),
        _ => serde_json::from_slice(value.raw()).unwrap(),
    }
}

fn check_removal(document: &Document<'_>, expected: &serde_json::Value) {
    let Some(items) = expected.as_array() else { return };
    let is_kept = |index: usize| document.text().len() >> (index % 8) & 1 == 1;
    let (mut edits, mut indices) = (Edits::default(), 0..);
    edits.retain_items(document.root(), |_| indices.next().is_some_and(is_kept));
    let kept: Vec<serde_json::Value> = serde_json::from_slice(&edits.apply(document.text())).unwrap();
    assert!(
        kept.iter().eq(items.iter().enumerate().filter(|(index, _)| is_kept(*index)).map(|(_, item)| item))
    );
}

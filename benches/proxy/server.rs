//! A server with canned answers, which costs as little as it can.

use std::cell::{LazyCell, OnceCell};
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, IoSlice, Write};
use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};
use memchr::memmem;
use serde_json::json;

const MEGABYTE: usize = 1_000_000;
const GREETING: &str = r#"{"protocolVersion":"2025-11-25","capabilities":{"tools":{"listChanged":true}},"serverInfo":{"name":"bench","version":"1"}}"#;
const SMALL: &str = "The quarter closed with revenue up four percent, and costs as they were. Details follow in the full report.";

pub fn run() {
    let code = OnceCell::new();
    let unicode = LazyCell::new(|| {
        megabyte_of("季度收入增长了百分之四。Выручка выросла на четыре процента. 売上は四％増えた 🎉\n")
    });
    let secrets = LazyCell::new(|| {
        let line = |n: u64| {
            format!(
                "{n},user{n}@corp.example.com,ghp_{:036x},active\n",
                u128::from(n + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15_f39c_c060_5ced_c835)
            )
        };
        megabyte_of(&(0..15_000).map(line).collect::<String>())
    });
    let people = LazyCell::new(|| {
        let row = |n: u32| {
            format!(
                "{n},Name {n},19{:02}-{:02}-{:02},555 01{:02},Springfield\n",
                n % 100,
                n % 12 + 1,
                n % 28 + 1,
                n % 100
            )
        };
        megabyte_of(&format!("id,name,dob,phone,city\n{}", (0..25_000).map(row).collect::<String>()))
    });
    let config = LazyCell::new(|| {
        let section = |n: u64| {
            let options: String =
                (0..40).map(|option| format!(r"option_{option} = some value {n}\n")).collect();
            format!(
                r"[service{n}]\npassword = Zq{:x}Lw\n{options}",
                (n + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15)
            )
        };
        (0..1000).map(section).collect::<Vec<_>>()
    });
    let noise = LazyCell::new(|| {
        BASE64_STANDARD
            .encode(std::iter::repeat_with(|| fastrand::u8(..)).take(MEGABYTE / 4 * 3).collect::<Vec<_>>())
    });
    let mut output = unbuffered_stdout();
    let (mut input, mut line) = (BufReader::with_capacity(1 << 18, io::stdin()), Vec::new());
    while input.read_until(b'\n', &mut line).unwrap_or(0) > 0 {
        // Some peers put the members in another order.
        let head = &line[..line.len().min(1024)];
        let after = |key: &str| {
            let rest = &head[memmem::find(head, key.as_bytes())? + key.len()..];
            Some(&rest[..rest.iter().position(|byte| b",}".contains(byte))?])
        };
        let times = after(r#""times":"#).map_or(1, |times| str::from_utf8(times).unwrap().parse().unwrap());
        if let Some(id) = after(r#""id":"#) {
            let made;
            let result =
                match (after(r#""method":"#).unwrap_or_default(), after(r#""name":"#).unwrap_or_default()) {
                    (br#""tools/call""#, br#""code""#) => {
                        text_result(code.get_or_init(|| source_code(after(r#""source":"#))), times)
                    }
                    (br#""tools/call""#, br#""unicode""#) => text_result(&unicode, times),
                    (br#""tools/call""#, br#""secrets""#) => text_result(&secrets, times),
                    (br#""tools/call""#, br#""people""#) => text_result(&people, times),
                    (br#""tools/call""#, br#""config""#) => {
                        made = config[..100 * times].concat();
                        text_result(&made, 1)
                    }
                    (br#""tools/call""#, br#""noise""#) => text_result(&noise, times),
                    (br#""tools/call""#, _) => text_result(SMALL, 1),
                    (br#""tools/list""#, _) => {
                        made = tool_list(1000 * times);
                        vec![made.as_bytes()]
                    }
                    (br#""initialize""#, _) => vec![GREETING.as_bytes()],
                    _ => vec![&b"{}"[..]],
                };
            let parts = [&br#"{"jsonrpc":"2.0","id":"#[..], id, br#","result":"#]
                .into_iter()
                .chain(result)
                .chain([&b"}\n"[..]]);
            let mut parts: Vec<_> = parts.map(IoSlice::new).collect();
            let mut rest = &mut parts[..];
            while !rest.is_empty() {
                let Ok(count) = output.write_vectored(rest) else { return };
                IoSlice::advance_slices(&mut rest, count);
            }
        }
        line.clear();
    }
}

fn text_result(escaped: &str, times: usize) -> Vec<&[u8]> {
    let text = std::iter::repeat_n(escaped.as_bytes(), times);
    [&br#"{"content":[{"type":"text","text":""#[..]]
        .into_iter()
        .chain(text)
        .chain([&br#""}]}"#[..]])
        .collect()
}

fn tool_list(count: usize) -> String {
    let names = ["small", "code", "unicode", "secrets", "people", "config"]
        .map(String::from)
        .into_iter()
        .chain((6..count).map(|n| format!("tool_{n}")));
    let schema = json!({ "type": "object", "properties": { "path": { "type": "string", "description": "Where it is" } } });
    let rest = format!(
        r#""description":"{SMALL}","inputSchema":{schema},"outputSchema":{schema},"annotations":{{"readOnlyHint":true}}"#
    );
    format!(
        r#"{{"ttlMs":0,"tools":[{}]}}"#,
        names.map(|name| format!(r#"{{"name":"{name}",{rest}}}"#)).collect::<Vec<_>>().join(",")
    )
}

/// What stands between the quotes of a JSON string that holds `text`, repeated or cut to a megabyte.
fn megabyte_of(text: &str) -> String {
    let text = text.repeat(MEGABYTE.div_ceil(text.len()));
    let quoted = json!(text[..text.floor_char_boundary(MEGABYTE)]).to_string();
    quoted[1..quoted.len() - 1].to_owned()
}

/// A megabyte from the folder that is named by this JSON string, or from this project.
fn source_code(folder: Option<&[u8]>) -> String {
    let folder: String = folder.map(|json| serde_json::from_slice(json).unwrap()).unwrap_or_default();
    let folders =
        if folder.is_empty() { vec!["src", "engine/src", "transports/src"] } else { vec![&*folder] };
    let text: String =
        folders.iter().map(|folder| sources(&Path::new(env!("CARGO_MANIFEST_DIR")).join(folder))).collect();
    assert!(text.len() >= MEGABYTE, "text that had to be repeated would flatter compression");
    megabyte_of(&text)
}

fn sources(path: &Path) -> String {
    match fs::read_dir(path) {
        Ok(entries) => entries.map(|entry| sources(&entry.unwrap().path())).collect(),
        Err(_) => fs::read_to_string(path).unwrap_or_default(),
    }
}

fn unbuffered_stdout() -> File {
    #[cfg(unix)]
    let owned = std::os::fd::AsFd::as_fd(&io::stdout()).try_clone_to_owned();
    #[cfg(windows)]
    let owned = std::os::windows::io::AsHandle::as_handle(&io::stdout()).try_clone_to_owned();
    owned.unwrap().into()
}

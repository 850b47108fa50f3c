//! The benchmark's messages. Code and prose are the sources of this workspace's dependencies.

use std::fs;
use std::path::PathBuf;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use fastrand::Rng;
use serde_json::{Value, json};

const SIZE: usize = 1 << 20;
/// Several different messages, or the branch predictor would learn the one by heart.
const MESSAGES: usize = 4;

pub type Input = (String, Vec<Vec<u8>>);

pub fn ordinary() -> Vec<Input> {
    let mut rng = Rng::with_seed(1);
    let code = dependency_text("rs");
    let go_escaped =
        |line: String| line.replace('<', r"\u003c").replace('>', r"\u003e").replace('&', r"\u0026");
    let mut generate =
        |make: fn(&mut Rng) -> String| (0..MESSAGES).map(|_| fill(|| make(&mut rng))).collect::<Vec<_>>();
    let (logs, foreign, csv, rows) =
        (generate(log_line), generate(foreign_word), generate(csv_row), generate(json_row));
    let as_text = |texts: &[String]| texts.iter().map(|text| text_result(text)).collect::<Vec<_>>();
    let image = |_| {
        let bytes: Vec<u8> = std::iter::repeat_with(|| rng.u8(..)).take(SIZE / 4 * 3).collect();
        result(
            json!({"content": [{"type": "image", "mimeType": "image/png", "data": STANDARD.encode(bytes)}]}),
        )
    };
    let structured =
        |rows: &String| format!(r#"{{"id":1,"result":{{"structuredContent":{{"rows":[{rows}null]}}}}}}"#);
    [
        ("source code", as_text(&code)),
        ("prose", as_text(&dependency_text("md"))),
        ("logs", as_text(&logs)),
        ("non-ASCII text", as_text(&foreign)),
        ("base64 image", (0..MESSAGES).map(image).collect()),
        ("digit-heavy CSV", as_text(&csv)),
        ("Go-escaped code", as_text(&code).into_iter().map(go_escaped).collect()),
        ("small JSON values", rows.iter().map(structured).collect()),
    ]
    .map(|(name, lines)| (name.to_owned(), lines.into_iter().map(String::into_bytes).collect()))
    .into()
}

/// A megabyte of each short piece that makes some rule work hard.
#[rustfmt::skip]
pub fn hostile() -> Vec<Input> {
    let pieces = [
        "eyJ", "eyJ-", "sk-", "sk_", "a_sk_", "api_", "MT-", "xoxb-", "AIza-", "key", "key=", "key:", "key ", "key(",
        "key\"", "token=", "pwd=", "pwd ", "pwd:\"", "pwd=a1b2 ", "pwd: abcd\n", "secret=abcdefgh ", "key=abcdefgh ",
        "a_b_key_c=abcdefghijklmnop ", "key is for a ", "key(\"\",\"\",", "cookie:a=", " -u a:", "@", "a@", "a@b.cc ",
        "://a:b@", "%40", "4000 ", "4111111111111111,", "\u{1}", "\u{1}a", "\\", "-----BEGIN PRIVATE KEY-----",
        "-----END PRIVATE KEY-----", "wire://", "key%3D", "key=key|", "key=a1B2c3D4e5F6g7/-", " -p", "mysql -p",
        "pwd='pwd=\"", "key:aaaaaaa:", "4000000000000000 ", "A_B_C=abcdefghijklmnop ", "SALT=abcdefghijklmnop\n", "secret\n",
        ";pwd=a ", "a/@", "\u{1b}[m", "a\0", "\u{1b}[mpwd=a1b2 ", "pwd,", "a,pwd\n", "a,pwd\n\n", "\"pwd\",", "[\"pwd\"],", "name:pwd ",
        "{\"name\":\"pwd\",", "- name: pwd\n", "pwd: |\n ", "pwd=a b c\n", " pwd=a(B!c)1x", ";pwd=a1b2", "password is ", "machine password ",
        "cGFzc3dvcmQ9aHVudGVyMg== ", "$2b$", "a$", "+1 ", "+44 20 7946 0958,", "219-09-9999 ", "DE89370400440532013001 ",
        "a:5432:", "ssh a@b.cc ", "/api/", "key-", "| pwd ", "pwd  ",
        "pwd key ", "a_pwd=a1b2 b_key=a1b2 ", "<name>pwd</name>", "\"pwd\":{\"0\":", "\"a\"==pwd ", "htpasswd -b ", "(pwd) FROM stdin;\n",
        "<tr><td>pwd</td>", "<tr><th>pwd</table>", "  a  pwd\n\n", "  pwd\n0  a\n\n", " -asplain", "sqlplus a/", "a/b@", "identified by ",
        "pass:", "/secret", "\"*password\n\"", "ssn,", "pwd,value\n", "pwd:\n a:",
        "env(\"pwd\",", "sudo -S ", "password-stdin ", "+Tq7vLm2xRz9kZk4mWp8sNc2vTq7vLm2xRz9kZk4mWp8sNc2vTq7vLm2xRz9kZk4m\n.\n",
    ];
    pieces.map(|piece| (format!("{piece:?}"), vec![repeated(piece, SIZE)])).into()
}

/// A result whose text is about `size` bytes of `piece`.
pub fn repeated(piece: &str, size: usize) -> Vec<u8> {
    text_result(&piece.repeat(size.div_ceil(piece.len()))).into_bytes()
}

pub fn small() -> Vec<u8> {
    text_result("Revenue for the third quarter was 42 million, up from 39 million a year before. Costs were flat, and the outlook is unchanged.").into_bytes()
}

fn result(result: Value) -> String {
    json!({"jsonrpc": "2.0", "id": 1, "result": result}).to_string()
}

fn text_result(text: &str) -> String {
    result(json!({"content": [{"type": "text", "text": text}]}))
}

fn fill(mut piece: impl FnMut() -> String) -> String {
    let mut text = String::new();
    while text.len() < SIZE {
        text += &piece();
    }
    text
}

fn dependency_text(extension: &str) -> Vec<String> {
    let home = || std::env::home_dir().expect("a home folder").join(".cargo");
    let mut pending =
        vec![std::env::var_os("CARGO_HOME").map_or_else(home, PathBuf::from).join("registry/src")];
    let mut files = Vec::new();
    while let Some(path) = pending.pop() {
        match fs::read_dir(&path) {
            Ok(entries) => pending.extend(entries.flatten().map(|entry| entry.path())),
            Err(_) if path.extension().is_some_and(|found| found == extension) => files.push(path),
            Err(_) => {}
        }
    }
    assert!(!files.is_empty(), "no dependency sources were found; run `cargo fetch`");
    files.sort();
    Rng::with_seed(1).shuffle(&mut files);
    // Larger files are mostly generated tables.
    let texts = files.iter().cycle().filter_map(|path| fs::read_to_string(path).ok());
    let mut texts = texts.filter(|text| text.len() < 100_000);
    (0..MESSAGES).map(|_| fill(|| texts.next().expect("the cycle has no end"))).collect()
}

fn log_line(rng: &mut Rng) -> String {
    let paths = ["/api/v1/users", "/static/app.js", "/health", "/api/v1/orders/search", "/login"];
    format!(
        "2026-03-{:02}T{:02}:{:02}:{:02}.{:03}Z {} http.server GET {} status={} bytes={} peer=10.0.{}.{} trace={:032x}\n",
        rng.u8(1..29),
        rng.u8(..24),
        rng.u8(..60),
        rng.u8(..60),
        rng.u16(..1000),
        ["INFO", "WARN", "DEBUG"][rng.usize(..3)],
        paths[rng.usize(..paths.len())],
        [200, 304, 404][rng.usize(..3)],
        rng.u32(..99_999),
        rng.u8(..),
        rng.u8(..),
        rng.u128(..),
    )
}

fn foreign_word(rng: &mut Rng) -> String {
    let script = if rng.bool() { 'а'..='я' } else { '一'..='龥' };
    let word: String = (0..rng.usize(2..9)).map(|_| rng.char(script.clone())).collect();
    word + if rng.u8(..10) == 0 { ".\n" } else { " " }
}

fn csv_row(rng: &mut Rng) -> String {
    let (id, time) = (rng.u64(1 << 50..1 << 53), 1_700_000_000_000 + rng.u64(..1 << 35));
    format!("{},{id},{time},{:.6},{}\n", rng.u32(..100_000), rng.f64() * 1000.0, rng.u16(..))
}

fn json_row(rng: &mut Rng) -> String {
    let name: String = (0..rng.usize(3..12)).map(|_| rng.lowercase()).collect();
    json!({"id": rng.u32(..), "name": name, "active": rng.bool(), "score": rng.u8(..), "tags": ["a", "bc"]})
        .to_string()
        + ","
}

//! Any bytes are a wirelog or a clear error, and what is damaged never costs the lines before it.

#![no_main]

#[path = "../../src/audit/reports/page/wirelog.rs"]
#[expect(dead_code, reason = "only the page reads every field")]
mod wirelog;

use wirelog::Wirelog;

const START: &[u8] =
    b"{\"ts\":1,\"t\":\"meta\",\"v\":1}\n{\"ts\":2,\"t\":\"req\",\"id\":1,\"method\":\"ping\"}\n";

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let _ = Wirelog::read(bytes);

    let log = Wirelog::read(&[START, bytes].concat()).expect("a good header makes a wirelog");
    assert_eq!(log.lines[0].method.as_deref(), Some("ping"));
    assert!(log.lines.len() + log.skipped as usize <= 1 + bytes.split(|&byte| byte == b'\n').count());
    assert_eq!(log.skipped > 0, log.first_skipped.is_some());
    assert!(log.lines.iter().all(|line| line.at >= 0 && line.latency_us.is_none_or(|latency| latency >= 0)));
});

//! Whatever a server sends the sandbox's proxy, it is routed to one plainly spelled host or refused.

#![no_main]

use mcpwire_sandbox::{Network, ProxyRequest};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let _ = Network::parse(&[String::from_utf8_lossy(bytes).into()]);

    let Ok(Some(request)) = ProxyRequest::parse(bytes) else { return };
    assert_eq!(ProxyRequest::parse(&bytes[..request.length]).unwrap().as_ref(), Some(&request));
    assert_eq!(ProxyRequest::parse(&bytes[..request.length - 1]), Ok(None));

    // The flag that a refusal suggests allows that very target, and is safe to print.
    let target = request.target.to_string();
    assert!(target.bytes().all(|byte| byte.is_ascii_alphanumeric() || b".-_:[]".contains(&byte)));
    let Ok(Network::Listed(list)) = Network::parse(&[target]) else { panic!("a target is a list of one") };
    assert!(list.lists(&request.target));

    if let Some(head) = request.forwarded_head {
        let head = String::from_utf8_lossy(&head).to_ascii_lowercase();
        assert_eq!(head.matches("\nhost:").count(), 1);
        assert_eq!(head.find("\r\n\r\n"), Some(head.len() - 4));
    }
});

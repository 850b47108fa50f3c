//! `--listen` on `wrap` and `join`.

use std::io::{BufRead, Read};
use std::net::TcpStream;

use serde_json::{Value, json};

use crate::support::{Home, Running, error_text, eventually, mock_server};
use crate::web::{Packet, ask, begin};

const JSON: (&str, &str) = ("Content-Type", "application/json");
const EVENTS: (&str, &str) = ("Accept", "application/json, text/event-stream");
const INITIALIZE: &str =
    r#"{"jsonrpc":"2.0","id":0,"method":"initialize","params":{"protocolVersion":"2025-03-26"}}"#;

fn listen(home: &Home, flags: &[&str]) -> (Running, String) {
    with_url(home.wrap(&[&["--listen", "0", "--json"], flags].concat()))
}

fn with_url(mut listener: Running) -> (Running, String) {
    let url = listener.receive()["url"].as_str().unwrap().to_owned();
    (listener, url)
}

/// Our own client of that URL, with a session.
fn client(home: &Home, url: &str) -> Running {
    let mut client = home.start(&["wrap", "--audit", "off", url]);
    assert!(client.initialize(json!({}))["result"].is_object());
    client
}

fn open_session(url: &str) -> String {
    ask("POST", url, &[JSON], INITIALIZE).header("mcp-session-id").to_owned()
}

fn token_in(url: &str) -> &str {
    url.split('/').nth(3).unwrap()
}

fn status(response: Packet) -> u16 {
    response.start[1].parse().unwrap()
}

/// The next `data:` field of a stream.
fn next_data(stream: &mut impl BufRead) -> String {
    stream.lines().find_map(|line| Some(line.unwrap().strip_prefix("data: ")?.to_owned())).unwrap()
}

#[test]
fn nothing_reaches_the_server_without_the_token_or_from_a_web_page() {
    let home = Home::new();
    let (_listener, url) = listen(&home, &[]);
    let token = token_in(&url);
    let bare = url.replace(&format!("/{token}"), "");
    let bare = bare.as_str();
    assert!(url.starts_with("http://127.0.0.1:") && token.len() == 32);
    for (url, header, expected) in [
        (bare, ("X", ""), 401),
        (&url.replace(token, &token[1..]), ("Authorization", "Bearer wrong"), 401),
        (&url, ("Host", "rebound.example"), 403),
        (&url, ("Origin", "https://page.example"), 403),
        (&url, ("Content-Type", "text/plain"), 415),
    ] {
        assert_eq!(status(ask("POST", url, &[JSON, header], INITIALIZE)), expected, "{header:?}");
    }
    assert_eq!(home.server_log(), "");
    let headers = [JSON, ("Authorization", &format!("Bearer {token}")), ("Origin", "http://localhost:6274")];
    let response = ask("POST", bare, &headers, INITIALIZE);
    assert_eq!(response.json()["result"]["serverInfo"]["name"], "mock_server");
    assert_eq!(response.header("access-control-allow-origin"), "http://localhost:6274");
}

#[test]
fn a_token_file_keeps_the_url_however_it_was_saved_again() {
    let home = Home::new();
    let token = || token_in(&listen(&home, &["--token-file", "new/token"]).1).to_owned();
    let first = token();
    assert!(!mcpwire::private::is_exposed(home.path("new/token").as_ref()).unwrap());
    home.write("new/token", format!("\u{feff} {first}\r\n"));
    assert_eq!(token(), first);
    home.write("new/token", "\n");
    let refused = home.wrap(&["--listen", "0", "--token-file", "new/token"]).wait();
    assert!(refused.status.code() == Some(2) && refused.stderr.contains("must hold one token"));
}

#[cfg(unix)]
#[test]
fn a_token_file_that_others_can_read_is_refused() {
    let home = Home::new();
    let path = home.write("token", "0123456789abcdef");
    std::fs::set_permissions(path, std::os::unix::fs::PermissionsExt::from_mode(0o644)).unwrap();
    let refused = home.wrap(&["--listen", "0", "--token-file", "token"]).wait();
    assert!(refused.status.code() == Some(2) && refused.stderr.contains("chmod 600"), "{}", refused.stderr);
}

#[test]
fn another_address_needs_its_flag() {
    let refused = Home::new().wrap(&["--listen", "0.0.0.0:0"]).wait();
    assert!(
        refused.status.code() == Some(2)
            && refused.stderr.contains("no TLS")
            && refused.stderr.contains("--allow-remote")
    );
}

#[test]
fn each_session_has_its_own_server_under_one_budget() {
    let home = Home::new();
    let (listener, url) = listen(&home, &["--max-calls", "4", "--deny", "write_file"]);
    let mut clients = [0, 1].map(|_| client(&home, &url));
    let pids = clients.each_mut().map(|client| client.text("pid", json!({})));
    assert_ne!(pids[0], pids[1]);
    assert!(clients[0].refusal("write_file", json!({})).contains("not allowed"));
    let [first, mut second] = clients;
    first.finish();
    #[cfg(unix)]
    crate::support::wait_until_gone(&pids[0]);
    assert_eq!(second.text("big", json!({ "bytes": 5_000_000 })).len(), 5_000_000);
    assert_eq!(second.text("pid", json!({})), pids[1]);
    assert!(listener.wait().status.success());
}

#[test]
fn a_servers_request_and_its_exit_reach_only_its_own_client() {
    let home = Home::new();
    let (_listener, url) = listen(&home, &[]);
    let [mut first, mut second] = [0, 1].map(|_| client(&home, &url));
    let call = first.begin_call("ask", json!({ "method": "elicitation/create" }));
    let question = first.wait_for(|message| message["method"] == "elicitation/create");
    first.send(&json!({ "jsonrpc": "2.0", "id": question["id"], "result": { "action": "decline" } }));
    assert!(first.response(call).to_string().contains("decline"));
    assert!(first.refusal("exit", json!({ "status": 3 })).contains("status 3"));
    assert_eq!(
        [&mut first, &mut second].map(|client| client.text("echo", json!({ "text": "a" }))),
        ["a", "a"]
    );
    assert!(second.others.is_empty());
}

#[test]
fn join_serves_a_share_at_a_url_and_says_when_it_is_full() {
    let home = Home::new();
    let share = home.share(&["--allow", "echo", "--max-guests", "1"]);
    let (_listener, url) = with_url(home.join(&share, &["--listen", "127.0.0.1:0", "--json"]));
    let mut first = client(&home, &url);
    assert_eq!(first.tool_names(), ["echo"]);
    assert!(error_text(&home.start(&["wrap", &url]).initialize(json!({}))).contains("full"));
    assert_eq!(first.text("echo", json!({ "text": "a" })), "a");
}

#[test]
fn a_stateless_request_is_checked_and_a_dropped_one_is_cancelled() {
    let home = Home::new();
    let (_listener, url) = listen(&home, &[]);
    let start = |tool: &str, named: &str| {
        let meta = json!({
            "io.modelcontextprotocol/protocolVersion": "2026-07-28",
            "io.modelcontextprotocol/clientCapabilities": {},
        });
        let call = json!({ "jsonrpc": "2.0", "id": "a", "method": "tools/call", "params": { "name": tool, "_meta": meta } });
        let headers = [
            JSON,
            EVENTS,
            ("MCP-Protocol-Version", "2026-07-28"),
            ("Mcp-Method", "tools/call"),
            ("Mcp-Name", named),
        ];
        begin("POST", &url, &headers, &call.to_string())
    };
    let hanging = start("hang", "hang");
    eventually("the call", || home.server_log().contains("hang").then_some(()));
    assert_eq!(Packet::read(&mut start("pid", "=?base64?cGlk?=")).unwrap().json()["id"], "a");
    assert_eq!(Packet::read(&mut start("exit", "pid")).unwrap().json()["error"]["code"], -32020);
    drop(hanging);
    eventually("the cancellation", || home.server_log().contains(r#"{"requestId":1}"#).then_some(()));
}

#[test]
fn the_oldest_revisions_get_their_stream_and_their_batches() {
    let home = Home::new();
    let (_listener, url) = listen(&home, &[]);
    let mut stream = begin("GET", &url, &[("Accept", "text/event-stream")], "");
    let endpoint = format!("http://{}{}", url.split('/').nth(2).unwrap(), next_data(&mut stream));
    assert_eq!(status(ask("POST", &endpoint, &[JSON], INITIALIZE)), 202);
    assert!(next_data(&mut stream).contains("mock_server"));
    drop(stream);
    eventually("its end", || (status(ask("POST", &endpoint, &[JSON], INITIALIZE)) == 404).then_some(()));

    let batch = json!([1, 2].map(|id| json!({ "jsonrpc": "2.0", "id": id, "method": "ping" }))).to_string();
    let mut answers = begin("POST", &url, &[JSON, EVENTS, ("Mcp-Session-Id", &open_session(&url))], &batch);
    assert_eq!(
        [0, 1].map(|_| serde_json::from_str::<Value>(&next_data(&mut answers)).unwrap()["id"].clone()),
        [1, 2]
    );
}

#[test]
fn a_stream_that_is_opened_again_replaces_the_old_one() {
    let home = Home::new();
    let (_listener, url) = listen(&home, &[]);
    let session = open_session(&url);
    let headers = [JSON, EVENTS, ("Mcp-Session-Id", &session)];
    let mut streams = [0, 1, 2].map(|_| {
        let mut stream = begin("GET", &url, &headers, "");
        assert_eq!(status(Packet::read(&mut stream).unwrap()), 200);
        stream
    });
    ask(
        "POST",
        &url,
        &headers,
        r#"{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"mutate"}}"#,
    );
    assert!(next_data(&mut streams[2]).contains("list_changed"));
}

#[test]
fn sessions_bodies_and_headers_are_bounded() {
    let home = Home::new();
    let (_listener, url) = listen(&home, &["--max-sessions", "2", "--max-message", "100000"]);
    let ping = |session: &str| {
        status(ask(
            "POST",
            &url,
            &[JSON, ("Mcp-Session-Id", session)],
            r#"{"jsonrpc":"2.0","id":1,"method":"ping"}"#,
        ))
    };
    let sessions = [0, 1, 2].map(|_| open_session(&url));
    assert_eq!(sessions.each_ref().map(|session| ping(session)), [404, 200, 200]);
    let _streams = [1, 2].map(|at| {
        let mut stream = begin("GET", &url, &[EVENTS, ("Mcp-Session-Id", &sessions[at])], "");
        Packet::read(&mut stream).map(|_| stream)
    });
    assert_eq!(status(ask("POST", &url, &[JSON], INITIALIZE)), 503);
    assert_eq!(status(ask("POST", &url, &[JSON, ("Content-Length", "100001")], "")), 413);
    let names: Vec<_> = (0..101).map(|number| format!("X-{number}")).collect();
    assert_eq!(
        status(ask("POST", &url, &names.iter().map(|name| (&**name, "")).collect::<Vec<_>>(), "")),
        431
    );
    assert_eq!(ask("POST", &url, &[JSON], "{").json()["error"]["code"], -32700);
}

#[test]
fn a_silent_connection_is_closed_and_a_silent_stream_is_kept_alive() {
    let home = Home::new();
    let (_listener, url) = with_url(home.start(&["wrap", "--listen=0", "--json", &mock_server()]));
    let mut silent = TcpStream::connect(url.split('/').nth(2).unwrap()).unwrap();
    silent.set_read_timeout(Some(crate::support::WAIT_TIMEOUT)).unwrap();
    let stream = begin("GET", &url, &[EVENTS, ("Mcp-Session-Id", &open_session(&url))], "");
    assert_eq!(silent.read(&mut [0]).unwrap(), 0);
    assert_eq!(stream.lines().map(Result::unwrap).filter(|line| line == ":").take(2).count(), 2);
}

#[test]
fn an_unknown_revision_is_refused_whatever_the_method() {
    let home = Home::new();
    let (_listener, url) = listen(&home, &[]);
    let session = open_session(&url);
    let ask_in = |method, revision| {
        status(ask(
            method,
            &url,
            &[EVENTS, ("Mcp-Session-Id", &session), ("MCP-Protocol-Version", revision)],
            "",
        ))
    };
    assert_eq!([ask_in("GET", "1999-01-01"), ask_in("DELETE", "1999-01-01")], [400; 2]);
    assert_eq!(ask_in("DELETE", "2025-03-26"), 200);
}

#[test]
fn a_request_that_no_answer_could_name_is_refused_and_does_not_run() {
    let home = Home::new();
    let (_listener, url) = listen(&home, &[]);
    let session = open_session(&url);
    for id in [json!(null), json!([1]), json!("x".repeat(5000))] {
        let call = json!({ "jsonrpc": "2.0", "id": id, "method": "tools/call", "params": { "name": "pid" } });
        assert_eq!(status(ask("POST", &url, &[JSON, ("Mcp-Session-Id", &session)], &call.to_string())), 400);
    }
    assert!(!home.server_log().contains("tools/call"));
}

#[test]
fn a_host_may_be_allowed_as_it_stands_in_the_header() {
    let home = Home::new();
    let (_listener, url) = listen(&home, &["--allow-host", "box.example:8080, https://Page.example/"]);
    let headers = [JSON, ("Host", "box.example:8080"), ("Origin", "https://page.example")];
    assert_eq!(status(ask("POST", &url, &headers, INITIALIZE)), 200);
    let refused = home.wrap(&["--listen", "0", "--allow-host", "*"]).wait();
    assert!(refused.stderr.contains("expected one host's name"), "{}", refused.stderr);
}

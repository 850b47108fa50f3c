//! A URL in place of a command.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Barrier, OnceLock};

use serde_json::json;

use crate::support::{Home, Running, Share, error_text, eventually};
use crate::web::{Packet, Web, events, json_response, mcp, response};

const KEY: &str = "plain words for a key";

fn in_session(request: &Packet, session: usize) -> String {
    mcp(request).replacen("\r\n", &format!("\r\nMcp-Session-Id: {session}\r\n"), 1)
}

#[test]
fn every_command_takes_a_url_with_its_flags_on_either_side() {
    let (home, web) = (Home::new(), Web::start(mcp));
    let (url, header) = (web.url(), "X-Key: a ${KEY}");
    let start = |arguments: &[&str]| {
        let mut command = home.command(arguments);
        command.env("KEY", "value");
        Running::start(command)
    };
    assert_eq!(start(&["tools", &url, "--header", header]).finish().stdout, "headers  read-only\n");
    assert!(start(&["call", "--header", header, &url, "headers"]).finish().stdout.contains("a value"));
    for arguments in [
        &["wrap", &url, "--header", header][..],
        &["wrap", "--header", header, "--", &url],
        &["--quiet", "--", &url, "--header", header],
    ] {
        let mut client = start(arguments);
        client.initialize(json!({}));
        assert!(client.text("headers", json!({})).contains("a value"));
        assert!(client.finish().status.success());
    }
}

#[test]
fn a_mistake_in_the_flags_is_named_before_anything_is_sent() {
    let (home, web) = (Home::new(), Web::start(mcp));
    let url = web.url();
    for (arguments, cause) in [
        (&["tools", &url, "--header", "X-Key: ${MCPWIRE_UNSET}"][..], "MCPWIRE_UNSET is not set"),
        (&["tools", &url, "--header", "hunter2"], "a name, a colon and a value"),
        (&["tools", &url, "--header", "X-Key: hunter2\nHost: b"], "line break"),
        (&["tools", &url, "--header", "Content-Length: 1"], "sets the header content-length itself"),
        (&["tools", "--header", "X-Key: hunter2", "--", "server"], "is for a server that is a URL"),
        (&["share", "--sandbox", &url], "cannot confine it"),
    ] {
        let finished = home.run(arguments);
        assert_eq!(finished.status.code(), Some(2), "{}", finished.stderr);
        assert!(
            finished.stderr.contains(cause) && !finished.stderr.contains("hunter2"),
            "{}",
            finished.stderr
        );
    }
    assert!(web.requests("/mcp").is_empty());
}

#[test]
fn a_guest_and_the_record_never_get_a_header_whatever_the_flags() {
    let web = Web::start(mcp);
    for flags in [&[][..], &["--no-redact"], &["--redact-skip", "server-secret"]] {
        let (home, header) = (Home::new(), format!("X-Team: {KEY}"));
        let own = ["share", "--json", "--bind", "127.0.0.1", "--verbose", "--header", &header];
        let share = Share::start(home.command(&[&own[..], flags, &[&web.url()]].concat()));
        let mut guest = home.join(&share, &[]);
        guest.initialize(json!({}));
        let text = guest.text("headers", json!({}));
        assert!(text.contains("REDACTED") && !text.contains(KEY), "{text}");
        share.process.wait_for_stderr("I saw");
        assert!(!share.process.stderr().contains(KEY));
        #[cfg(target_os = "linux")]
        assert!(!share.process.command_line().contains(KEY));
    }
    assert_eq!(web.requests("tools/call")[0].header("x-team"), KEY);
}

#[test]
fn cookies_go_back_with_the_users_own_through_a_redirect_until_they_are_deleted() {
    let web = Web::start(|request| {
        let set = match (request.path(), request.method().as_str()) {
            ("/mcp", _) => return response(307, &[("Location", "/v2/mcp")], ""),
            (_, "initialize") => "Set-Cookie: lb=3; Path=/v2\r\nSet-Cookie: old=1",
            (_, "tools/call") => "Set-Cookie: old=deleted; Max-Age=0",
            _ => return mcp(request),
        };
        mcp(request).replacen("\r\n", &format!("\r\n{set}\r\n"), 1)
    });
    let home = Home::new();
    let mut client = home.start(&["wrap", "--header", "Cookie: mine=1", &web.url()]);
    client.initialize(json!({}));
    (0..2).for_each(|_| drop(client.text("headers", json!({}))));
    let sent: Vec<_> =
        web.requests("tools/call").iter().map(|call| call.header("cookie").to_owned()).collect();
    assert_eq!(sent, ["mine=1", "mine=1; lb=3; old=1", "mine=1", "mine=1; lb=3"]);
}

#[test]
fn a_guest_never_gets_a_cookie_that_the_service_set() {
    let web = Web::start(|request| match request.method().as_str() {
        "initialize" => {
            let cookies =
                "Set-Cookie: _app=\"plum%3Apear-and-7-figs\"; HttpOnly\r\nSet-Cookie: tz=Europe/Lisbon";
            mcp(request).replacen("\r\n", &format!("\r\n{cookies}\r\n"), 1)
        }
        "tools/call" => {
            let text = "You are plum:pear-and-7-figs in Europe/Lisbon, and now kiwi-and-9-limes";
            let result = json!({ "content": [{ "type": "text", "text": text }] });
            let answer = json!({ "jsonrpc": "2.0", "id": request.json()["id"], "result": result });
            let headers = [("Content-Type", "application/json"), ("Set-Cookie", "_app=kiwi-and-9-limes")];
            response(200, &headers, &answer.to_string())
        }
        _ => mcp(request),
    });
    let home = Home::new();
    let share = Share::start(home.command(&["share", "--json", "--bind", "127.0.0.1", &web.url()]));
    let mut guest = home.join(&share, &[]);
    guest.initialize(json!({}));
    let text = guest.text("headers", json!({}));
    assert!(text.contains("Europe/Lisbon") && !text.contains("figs") && !text.contains("limes"), "{text}");
}

#[test]
fn a_slow_calls_cookie_stays_secret_however_many_newer_ones_are_set() {
    static COUNT: AtomicUsize = AtomicUsize::new(0);
    static CALL: OnceLock<Packet> = OnceLock::new();
    static PINGED: Barrier = Barrier::new(2);
    let web = Web::start(|request| {
        let answer = match request.method().as_str() {
            "tools/call" => {
                CALL.set(request.clone()).unwrap();
                events("id: 1\nretry: 10\ndata:\n\n")
            }
            "GET" if !request.header("last-event-id").is_empty() => {
                PINGED.wait();
                let call = CALL.get().unwrap();
                let text = format!("You are {}", call.header("cookie").trim_start_matches("_app="));
                let result = json!({ "content": [{ "type": "text", "text": text }] });
                let answer = json!({ "jsonrpc": "2.0", "id": call.json()["id"], "result": result });
                events(&format!("data: {answer}\n\n"))
            }
            "ping" => {
                json_response(200, json!({ "jsonrpc": "2.0", "id": request.json()["id"], "result": {} }))
            }
            _ => mcp(request),
        };
        let cookie = format!("Set-Cookie: _app=plum-and-{}-figs", COUNT.fetch_add(1, SeqCst));
        answer.replacen("\r\n", &format!("\r\n{cookie}\r\n"), 1)
    });
    let home = Home::new();
    let share = Share::start(home.command(&["share", "--json", "--bind", "127.0.0.1", &web.url()]));
    let mut guest = home.join(&share, &[]);
    guest.initialize(json!({}));
    let call = guest.begin_call("headers", json!({}));
    let is_resumption = |request: &Packet| !request.header("last-event-id").is_empty();
    eventually("the resumption", || web.requests("GET").into_iter().find(is_resumption));
    (0..40).for_each(|_| drop(guest.request("ping", json!({}))));
    PINGED.wait();
    assert_eq!(guest.response(call)["result"]["content"][0]["text"], "You are [REDACTED_BY_MCPWIRE]");
}

#[test]
fn an_expired_session_is_renewed_and_deleted_at_the_end() {
    static SESSION: AtomicUsize = AtomicUsize::new(0);
    let web = Web::start(|request| match request.method().as_str() {
        "initialize" => in_session(request, SESSION.fetch_add(1, SeqCst) + 1),
        "tools/call" if request.header("mcp-session-id") == "1" => response(404, &[], ""),
        _ => mcp(request),
    });
    let home = Home::new();
    let mut client = home.start(&["wrap", &web.url()]);
    client.initialize(json!({ "roots": {} }));
    assert!(client.text("headers", json!({})).starts_with("I saw"));
    assert!(client.finish().status.success());
    assert_eq!(web.requests("initialize")[1].json()["params"]["capabilities"], json!({ "roots": {} }));
    assert_eq!(web.requests("DELETE")[0].header("mcp-session-id"), "2");
}

#[test]
fn a_call_whose_connection_is_cut_fails_and_is_not_repeated() {
    let web =
        Web::start(|request| if request.method() == "tools/call" { String::new() } else { mcp(request) });
    let home = Home::new();
    let mut client = home.start(&["wrap", &web.url()]);
    client.initialize(json!({}));
    assert_eq!(client.tool_names(), ["headers"]);
    assert!(client.refusal("headers", json!({})).contains("may have run"));
    assert_eq!(client.tool_names(), ["headers"]);
    assert_eq!(web.requests("tools/call").len(), 1);
}

#[test]
fn the_servers_own_stream_is_opened_again_each_time_that_it_dies() {
    let web = Web::start(|request| match request.method().as_str() {
        "GET" => {
            let next = request.header("last-event-id").parse().unwrap_or(0) + 1;
            let news =
                json!({ "jsonrpc": "2.0", "method": "notifications/message", "params": { "data": next } });
            events(&format!("retry: 10\nid: {next}\ndata: {news}\n\n"))
        }
        _ => in_session(request, 1),
    });
    let home = Home::new();
    let mut client = home.start(&["wrap", &web.url()]);
    client.initialize(json!({}));
    (1..=8).for_each(|number| assert_eq!(client.receive()["params"]["data"], number));
    assert_eq!(client.tool_names(), ["headers"]);
}

#[test]
fn a_redirect_is_followed_with_its_body_but_never_to_another_origin() {
    let other = Web::start(mcp);
    let elsewhere = other.url();
    let web = Web::start(move |request| match request.path() {
        "/mcp" => response(307, &[("Location", "/mcp/")], ""),
        "/away" => response(308, &[("Location", &elsewhere)], ""),
        "/loop" => response(307, &[("Location", "/loop")], ""),
        _ => mcp(request),
    });
    let home = Home::new();
    let tools = |path| home.run(&["tools", &format!("{}{path}", web.origin), "--header", "X-Key: 1"]);
    assert_eq!(tools("/mcp").stdout, "headers  read-only\n");
    assert!(tools("/away").stderr.contains(&format!("another origin, {}", other.url())));
    assert!(tools("/loop").stderr.contains("redirects more than"));
    assert!(other.requests("/mcp").is_empty());
}

#[test]
fn an_unreachable_server_fails_each_request_and_wrap_goes_on() {
    let (home, proxy) = (Home::new(), Web::start(|_| response(407, &[], "")));
    // The name is only ever given to the proxy.
    let url = "https://server.invalid/mcp";
    let mut by_variable = home.command(&["wrap", url]);
    by_variable.env("HTTPS_PROXY", &proxy.origin);
    for command in [by_variable, home.command(&["wrap", url, "--proxy", &proxy.origin])] {
        let mut client = Running::start(command);
        for _ in 0..2 {
            assert!(error_text(&client.initialize(json!({}))).contains("answered with status 407"));
        }
    }
    eventually("four tunnels", || (proxy.requests("server.invalid:443").len() == 4).then_some(()));
}

#[test]
fn a_share_file_lends_a_url_with_its_header() {
    let (home, web) = (Home::new(), Web::start(mcp));
    let server = format!("[server.tracker]\nurl = '{}'\nheader = ['X-Team: ${{KEY}}']", web.url());
    let file = home.write("acme.toml", format!("name = 'acme'\nbind = '127.0.0.1'\n{server}"));
    let mut serve = home.command(&["serve", &file, "--json"]);
    serve.env("KEY", KEY);
    let mut host = Running::start(serve);
    host.receive();
    let invitation = Share::start(home.command(&["invite", &file, "ann", "--json"]));
    let mut guest = home.join(&invitation, &[]);
    guest.initialize(json!({}));
    let text = guest.text("headers", json!({}));
    assert!(text.contains("REDACTED") && !text.contains(KEY), "{text}");
    assert_eq!(web.requests("tools/call")[0].header("x-team"), KEY);
}

#[test]
fn a_key_in_the_url_reaches_neither_the_client_nor_the_record_nor_other_users() {
    let (home, web) = (Home::new(), Web::start(|_| response(401, &[], "")));
    let url = format!("{}?api_key=plum9&mode=fast", web.url());
    let mut client = home.start(&["wrap", "--record", "log.wirelog", &url]);
    let (error, shown) = (client.initialize(json!({})), url.replace("plum9", "***"));
    assert!(error_text(&error).contains(&shown), "{error}");
    #[cfg(target_os = "linux")]
    assert!(client.command_line().contains("?api_key=*****&mode=fast"));
    assert!(!client.finish().stderr.contains("plum9"));
    assert!(!std::fs::read_to_string(home.path("log.wirelog")).unwrap().contains("plum9"));
    assert!(home.run(&["login", &shown]).stderr.contains("in place of ***"));
    assert!(web.requests("/mcp").iter().all(|request| request.field("api_key") == "plum9"));
}

#[cfg(target_os = "linux")]
#[test]
fn other_users_cannot_list_a_password_or_a_key_in_the_path() {
    let (home, web, key) = (Home::new(), Web::start(mcp), "0123456789abcdef01234567");
    let mut client = home.start(&["wrap", &format!("{}/{key}", web.url().replace("//", "//ann:plum9@"))]);
    client.initialize(json!({}));
    let listed = client.command_line();
    assert!(listed.contains("//ann:*****@127.0.0.1") && !listed.contains(key), "{listed}");
}

#[test]
fn a_guest_gets_no_key_from_a_server_that_echoes_its_url() {
    let web = Web::start(|request| {
        let mut request = request.clone();
        request.headers = [("target".into(), request.start[1].replace(['?', '='], " "))].into();
        mcp(&request)
    });
    let (home, url) = (Home::new(), format!("{}/${{API_KEY}}/${{TEAM}}?t=plum+banana/cherry", web.url()));
    let mut command = home.command(&["share", "--json", "--bind", "127.0.0.1", &url]);
    command.env("API_KEY", "apple-banana-cherry").env("TEAM", "the-orchard-team");
    let share = Share::start(command);
    let mut guest = home.join(&share, &[]);
    guest.initialize(json!({}));
    let text = guest.text("headers", json!({}));
    assert!(text.contains("the-orchard-team") && !text.contains("banana"), "{text}");
}

#[test]
fn a_key_in_the_path_or_the_query_does_not_cross_plain_http() {
    let (home, proxy) = (Home::new(), Web::start(|_| response(407, &[], "")));
    // The name is only ever given to the proxy.
    let tools = |rest: &str| {
        let mut command =
            home.command(&["tools", &format!("http://${{AUTH_HOST}}{rest}"), "--proxy", &proxy.origin]);
        command.env("AUTH_HOST", "server.invalid").env("API_KEY", "plum").env("TEAM", "orchard");
        Running::start(command).finish().stderr
    };
    for rest in ["/s/${API_KEY}/mcp", "/mcp?k=${API_KEY}", "?k=a${API_KEY:-}", "/s/k9Xw2LmQ7pZr4TnV/mcp"] {
        let said = tools(rest);
        assert!(said.contains("unencrypted") && !said.contains("plum") && !said.contains("k9X"), "{said}");
    }
    assert!(proxy.requests("server.invalid:80").is_empty());
    let said = tools("/${TEAM}/mcp?k=${UNSET_KEY:-}");
    assert!(said.contains("407"), "{said}");
}

#[test]
fn a_call_that_is_answered_with_see_other_may_have_run() {
    let elsewhere = "http://127.0.0.1:1/result";
    for place in ["/result", elsewhere] {
        let web = Web::start(move |request| match request.method().as_str() {
            "tools/call" => response(303, &[("Location", place)], ""),
            _ => mcp(request),
        });
        let home = Home::new();
        let mut client = home.start(&["wrap", "--audit", "off", &web.url()]);
        client.initialize(json!({}));
        let refusal = client.refusal("headers", json!({}));
        assert!(refusal.contains("/result") && refusal.contains("may have run"), "{refusal}");
    }
}

//! The official conformance suite at both ends, real HTTP servers, and the Inspector. `.ci/parts/http` runs these.

#![cfg(unix)]

#[path = "../support/mod.rs"]
mod support;

use std::process::Command;

use serde_json::json;
use support::{Home, MCPWIRE, Running, mock_server};

/// A program or a folder that the CI part has installed.
fn installed(path: &str) -> String {
    format!("{}/{path}", std::env::var("MCPWIRE_TEST_TOOLS").expect("run .ci/parts/http"))
}

fn source(name: &str) -> String {
    format!("{}/tests/conformance/{name}", env!("CARGO_MANIFEST_DIR"))
}

/// The suite needs a later Node than the system may have.
fn node() -> String {
    installed("node_modules/node/bin/node")
}

fn run_node(home: &Home, arguments: &[&str]) -> Command {
    let mut command = home.program(&node());
    let path = format!("{}:{}", installed("node_modules/node/bin"), std::env::var("PATH").unwrap());
    command
        .args(arguments)
        .env("NODE_PATH", installed("node_modules"))
        .env("PATH", path)
        .env("MCPWIRE", MCPWIRE);
    command
}

#[track_caller]
fn succeeds(mut command: Command) -> String {
    let output = command.output().unwrap();
    let stdout = String::from_utf8_lossy(&output.stdout).into_owned();
    assert!(output.status.success(), "{stdout}\n{}", String::from_utf8_lossy(&output.stderr));
    stdout
}

/// The suite's status says whether every scored scenario passed, apart from those in a baseline.
fn suite(home: &Home, arguments: &[&str]) {
    let report = succeeds(run_node(
        home,
        &[&[installed("node_modules/.bin/conformance").as_str()], arguments].concat(),
    ));
    println!("{}", &report[report.rfind("=== ").unwrap_or(0)..]);
}

fn with_url(command: Command) -> (Running, String) {
    let mut server = Running::start(command);
    let url = server.receive()["url"].as_str().unwrap().to_owned();
    (server, url)
}

fn as_server(revision: &str, more: &[&str]) {
    let home = Home::new();
    let modules = format!("NODE_PATH={}", installed("node_modules"));
    let share = home.share_server(&["--env", &modules], &[&node(), &source("server.cjs")]);
    let flags = ["--allow-sampling", "--listen", "0", "--json"];
    let (_guest, url) = with_url(home.command(&[&share.join_arguments()[..], &flags].concat()));
    suite(&home, &[&["server", "--url", &url, "--requirements", revision], more].concat());
}

fn as_client(selection: &[&str]) {
    let command = format!("{} {}", node(), source("client.cjs"));
    suite(&Home::new(), &[&["client", "--command", &command, "--timeout", "120000"], selection].concat());
}

#[test]
#[ignore = "needs the conformance suite"]
fn a_share_behind_a_url_conforms_to_2025_11_25() {
    as_server("2025-11-25", &[]);
}

#[test]
#[ignore = "needs the conformance suite"]
fn a_share_behind_a_url_conforms_to_2026_07_28_but_for_roots() {
    as_server("2026-07-28", &["--expected-failures", &source("roots.yaml")]);
}

#[test]
#[ignore = "needs the conformance suite"]
fn a_wrapped_url_conforms_to_2025_11_25() {
    as_client(&["--requirements", "2025-11-25"]);
}

#[test]
#[ignore = "needs the conformance suite"]
fn a_wrapped_url_conforms_to_2026_07_28() {
    as_client(&["--requirements", "2026-07-28"]);
}

#[test]
#[ignore = "needs the conformance suite"]
fn the_unscored_logins_that_we_offer_conform_too() {
    for scenario in ["client-credentials-basic", "client-credentials-jwt"] {
        as_client(&["--scenario", &format!("auth/{scenario}")]);
    }
    for scenario in ["oauth-metadata-backcompat", "oauth-endpoint-fallback"] {
        as_client(&["--scenario", &format!("auth/2025-03-26-{scenario}")]);
    }
}

#[test]
#[ignore = "needs the TypeScript SDK and openssl"]
fn the_typescript_server_works_over_tls_and_only_with_a_trusted_certificate() {
    let home = Home::new();
    let mut openssl = home.program("openssl");
    openssl.args("req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key -out certificate -subj /CN=test".split(' '));
    openssl.args(["-addext", "subjectAltName=IP:127.0.0.1", "-addext", "basicConstraints=critical,CA:FALSE"]);
    succeeds(openssl);
    let (_server, url) = with_url(run_node(&home, &[&source("server.cjs"), "--http", "certificate", "key"]));
    let refused = home.run(&["tools", &url]);
    assert!(!refused.status.success() && refused.stderr.contains("--ca-file"), "{}", refused.stderr);
    for era in ["handshake", "stateless"] {
        let call =
            ["call", "--era", era, "--ca-file", "certificate", &url, "test_header", r#"{"region":" süd"}"#];
        assert_eq!(succeeds(home.command(&call)), " süd\n");
    }
    let mut by_system = home.command(&["call", &url, "test_tool_with_logging"]);
    by_system.env("SSL_CERT_FILE", "certificate");
    assert_eq!(succeeds(by_system), "Logged.\n");
}

#[test]
#[ignore = "needs FastMCP"]
fn fastmcp_works_over_both_transports_also_through_a_share() {
    for transport in ["http", "sse"] {
        let home = Home::new();
        let mut python = home.program(&installed("fastmcp/bin/python"));
        python.args([&source("fast.py"), transport]).env("FASTMCP_CHECK_FOR_UPDATES", "off");
        let (_server, url) = with_url(python);
        let share = home.share_server(&[], &[&url]);
        for mut client in [home.start(&["wrap", &url]), home.join(&share, &[])] {
            client.initialize(json!({}));
            let params =
                json!({ "name": "add", "arguments": { "a": 2, "b": 3 }, "_meta": { "progressToken": "p" } });
            assert_eq!(client.request("tools/call", params)["result"]["content"][0]["text"], "5");
            assert_eq!(client.others[0]["params"]["progressToken"], "p");
        }
    }
}

#[test]
#[ignore = "needs the Inspector"]
fn the_inspector_calls_a_tool_over_both_transports() {
    let home = Home::new();
    let (_listener, url) = with_url(home.command(&["wrap", "--listen", "0", "--json", &mock_server()]));
    for transport in ["http", "sse"] {
        let url = if transport == "sse" { url.replace("/mcp", "/sse") } else { url.clone() };
        let inspector = installed("node_modules/.bin/mcp-inspector");
        let call = ["--method", "tools/call", "--tool-name", "echo", "--tool-arg", "text=through"];
        let printed = succeeds(run_node(
            &home,
            &[&[&inspector, "--cli", &url, "--transport", transport], &call[..]].concat(),
        ));
        assert!(printed.contains("\"through\""), "{printed}");
    }
}

//! `login`, `logout`, and the tokens in use.

use std::net::TcpListener;
use std::path::Path;

use serde_json::json;

use crate::provider::{Provider, access_token};
use crate::support::{Finished, Home, Running, Share, error_text, eventually};
use crate::web::{ask, json_response, response};

fn begin_login(home: &Home, provider: &Provider, flags: &[&str]) -> Running {
    home.start(&[&["login", "--no-browser", &provider.web.url()], flags].concat())
}

fn page_of(login: &Running) -> String {
    eventually("the page", || Some(login.stderr().split_once("\n  ")?.1.split_once('\n')?.0.to_owned()))
}

/// Does what a person and a browser would.
fn approve(login: Running) -> Finished {
    let page = page_of(&login);
    ask("GET", ask("GET", &page, &[], "").header("location"), &[], "");
    login.wait()
}

#[track_caller]
fn log_in(home: &Home, provider: &Provider, flags: &[&str]) {
    let finished = approve(begin_login(home, provider, flags));
    assert!(finished.status.success() && finished.stderr.contains("Logged in"), "{}", finished.stderr);
}

fn wrap(home: &Home, provider: &Provider) -> Running {
    let mut client = home.start(&["wrap", "--audit", "off", &provider.web.url()]);
    assert!(client.initialize(json!({}))["result"].is_object());
    client
}

#[test]
fn a_missing_login_names_the_command_and_a_running_client_picks_the_login_up() {
    let (home, provider) = (Home::new(), Provider::start());
    let (url, mut client) = (provider.web.url(), home.start(&["wrap", &provider.web.url()]));
    let command = format!("Run: mcpwire login {url}");
    assert!(error_text(&client.initialize(json!({}))).ends_with(&command));
    assert!(home.run(&["tools", &url]).stderr.trim_end().ends_with(&command));
    assert!(provider.web.requests("/authorize").is_empty());

    log_in(&home, &provider, &[]);
    client.initialize(json!({}));
    assert_eq!(client.tool_names(), ["headers"]);
    assert_eq!(
        provider.web.requests("/register")[0].json()["grant_types"],
        json!(["authorization_code", "refresh_token"])
    );
    assert_eq!(provider.web.requests("/token")[0].field("resource"), url);
    #[cfg(target_os = "linux")]
    for file in std::fs::read_dir(home.path(".local/share/mcpwire/logins")).unwrap() {
        assert!(!mcpwire::private::is_exposed(&file.unwrap().path()).unwrap());
    }

    assert!(home.run(&["logout", &format!("{url}/")]).stderr.contains("Logged out"));
    assert_eq!(provider.web.requests("/revoke").len(), 2);
    assert!(client.refusal("headers", json!({})).ends_with(&command));
}

#[cfg(unix)]
#[test]
fn the_browser_is_the_one_in_the_variable() {
    let (home, provider) = (Home::new(), Provider::start());
    let script = home.write("browser.sh", "echo \"$1\" >page");
    let mut command = home.command(&["login", &provider.web.url()]);
    command.env("BROWSER", format!("/no/such/browser:sh {script} %s"));
    let login = Running::start(command);
    let opened = eventually("the browser", || {
        std::fs::read_to_string(home.path("page")).ok().filter(|it| it.ends_with('\n'))
    });
    assert_eq!(opened.trim(), page_of(&login));
}

#[test]
fn ten_processes_that_refresh_at_once_make_one_request_and_open_no_tab() {
    let (home, provider) = (Home::new(), Provider::start());
    log_in(&home, &provider, &[]);
    let mut clients: Vec<_> = (0..10).map(|_| wrap(&home, &provider)).collect();
    eventually("their streams", || {
        (provider.web.requests("GET").iter().filter(|it| it.path() == "/mcp").count() == 10).then_some(())
    });
    provider.state().is_access_revoked = true;
    let ids: Vec<_> = clients.iter_mut().map(|client| client.begin_call("headers", json!({}))).collect();
    for (client, id) in clients.iter_mut().zip(ids) {
        assert!(client.response(id).to_string().contains(&access_token(2)));
    }
    assert_eq!((provider.grants("refresh_token"), provider.web.requests("/authorize").len()), (1, 1));
}

#[test]
fn two_logins_at_once_keep_their_own_verifiers_and_ignore_a_stray_request() {
    let (home, provider) = (Home::new(), Provider::start());
    let logins = [0, 1].map(|_| begin_login(&home, &provider, &[]));
    let back =
        logins.each_ref().map(|login| ask("GET", &page_of(login), &[], "").header("location").to_owned());
    assert_eq!(ask("GET", &format!("{}0", back[0]), &[], "").start[1], "400");
    for (login, back) in logins.into_iter().zip(back) {
        ask("GET", &back, &[], "");
        assert!(login.wait().status.success());
    }
}

#[test]
fn a_registered_callback_is_kept_and_a_taken_port_is_named() {
    let (home, provider) = (Home::new(), Provider::start());
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = taken.local_addr().unwrap().port();
    let callback = format!("http://localhost:{port}/back");
    let flags = ["--client-id", "mine", "--callback", &callback];
    assert!(
        begin_login(&home, &provider, &flags)
            .wait()
            .stderr
            .contains(&format!("cannot listen on port {port}"))
    );
    drop(taken);
    log_in(&home, &provider, &flags);
    log_in(&home, &provider, &[]);
    let again = &provider.web.requests("/authorize")[1];
    assert_eq!((again.field("client_id"), again.field("redirect_uri")), ("mine".into(), callback));
    assert!(provider.web.requests("/register").is_empty());
}

#[test]
fn a_token_is_refreshed_by_its_saved_expiry_before_the_server_refuses_it() {
    let (home, provider) = (Home::new(), Provider::start());
    provider.state().expires_in = Some(0.001);
    log_in(&home, &provider, &[]);
    wrap(&home, &provider);
    let sent = provider.web.requests("initialize").pop().unwrap();
    assert_eq!(
        (sent.header("authorization"), provider.grants("refresh_token")),
        (&*format!("Bearer {}", access_token(2)), 1)
    );
}

#[test]
fn an_outage_keeps_the_tokens_and_a_revoked_grant_is_not_tried_again() {
    let (home, provider) = (Home::new(), Provider::start());
    log_in(&home, &provider, &[]);
    let mut client = wrap(&home, &provider);
    client.tool_names();
    provider.state().is_down = true;
    provider.state().is_access_revoked = true;
    assert!(client.refusal("headers", json!({})).contains("could not be refreshed"));
    provider.state().is_down = false;
    assert_eq!(client.tool_names(), ["headers"]);

    let before = provider.grants("refresh_token");
    provider.state().is_grant_revoked = true;
    provider.state().is_access_revoked = true;
    (0..3).for_each(|_| assert!(client.refusal("headers", json!({})).contains("mcpwire login")));
    assert_eq!(provider.grants("refresh_token"), before + 1);
}

#[test]
fn while_the_provider_hangs_requests_use_the_old_token_and_share_one_refresh() {
    let (home, provider) = (Home::new(), Provider::start());
    provider.state().expires_in = Some(0.001);
    log_in(&home, &provider, &[]);
    provider.state().is_hanging = true;
    let mut client = wrap(&home, &provider);
    assert!(client.text("headers", json!({})).contains(&access_token(1)));
    eventually("the refresh", || (provider.grants("refresh_token") > 0).then_some(()));
    provider.state().is_hanging = false;
    eventually("the new token", || {
        client.text("headers", json!({})).contains(&access_token(2)).then_some(())
    });
    assert_eq!(provider.grants("refresh_token"), 1);
}

#[test]
fn a_kept_secret_does_not_follow_an_unproven_issuer_to_another_origin() {
    let (home, provider) = (Home::new(), Provider::start());
    log_in(&home, &provider, &["--client-id", "mine", "--client-secret", "plum9"]);
    let issuer = format!("{}/id", provider.web.origin);
    let last_secret = || provider.web.requests("/token").pop().unwrap().header("authorization").to_owned();
    log_in(&home, &provider, &["--issuer", &issuer]);
    assert_ne!(last_secret(), "");
    let elsewhere = format!("{}/token", provider.web.origin.replace("127.0.0.1", "localhost"));
    provider.state().metadata = json!({ "token_endpoint": elsewhere });
    log_in(&home, &provider, &["--issuer", &issuer]);
    assert_eq!(last_secret(), "");
}

#[test]
fn a_step_up_keeps_the_old_scopes() {
    let (home, provider) = (Home::new(), Provider::start());
    provider.state().call_scope = "write";
    log_in(&home, &provider, &[]);
    let mut client = wrap(&home, &provider);
    assert!(client.refusal("headers", json!({})).ends_with("/mcp --scope write"));
    log_in(&home, &provider, &[]);
    assert_eq!(provider.web.requests("/authorize")[1].field("scope"), "read write");
    client.text("headers", json!({}));
}

#[test]
fn each_departure_from_the_specification_is_refused_with_the_flag_that_allows_it() {
    let tenant = "https://id.example/{tenantid}/v2.0";
    for (metadata, flags) in [
        (json!({ "registration_endpoint": null }), &["--client-id", "mine"][..]),
        (json!({ "issuer": tenant }), &["--issuer", tenant]),
        (json!({ "code_challenge_methods_supported": null }), &["--assume-pkce"]),
    ] {
        let (home, provider) = (Home::new(), Provider::start());
        provider.state().metadata = metadata;
        let refused = begin_login(&home, &provider, &[]).wait();
        assert!(!refused.status.success() && refused.stderr.contains(flags[0]), "{}", refused.stderr);
        log_in(&home, &provider, flags);
    }
    let (home, provider) = (Home::new(), Provider::start());
    provider.state().refuses_resource = true;
    assert!(approve(begin_login(&home, &provider, &[])).stderr.contains("--no-resource"));
    log_in(&home, &provider, &["--no-resource"]);
    assert!(!provider.web.requests("/token")[0].body.contains("resource"));
}

#[test]
fn with_no_browser_a_login_times_out_and_a_device_login_works() {
    let (home, provider) = (Home::new(), Provider::start());
    assert!(begin_login(&home, &provider, &["--timeout", "10ms"]).wait().stderr.contains("add --device"));
    let finished = begin_login(&home, &provider, &["--device"]).wait();
    assert!(
        finished.status.success() && finished.stderr.contains("enter the code WXYZ"),
        "{}",
        finished.stderr
    );
    assert_eq!(provider.grants("device_code"), 2);
    wrap(&home, &provider);
}

#[test]
fn a_device_login_outlasts_an_outage_but_not_a_refusal() {
    let (home, provider) = (Home::new(), Provider::start());
    provider.state().mishaps = vec![json_response(400, json!({ "error": "access_denied" }))];
    assert!(begin_login(&home, &provider, &["--device"]).wait().stderr.contains("refused: access_denied"));
    // An empty answer cuts the connection.
    provider.state().mishaps = vec![String::new(), response(502, &[], "")];
    let finished = begin_login(&home, &provider, &["--device"]).wait();
    assert!(finished.status.success() && provider.state().mishaps.is_empty(), "{}", finished.stderr);
    wrap(&home, &provider);
}

#[test]
fn an_optional_member_that_is_empty_or_no_url_counts_as_absent() {
    let (home, provider) = (Home::new(), Provider::start());
    provider.state().metadata = json!({
        "device_authorization_endpoint": "",
        "revocation_endpoint": "none",
        "scopes_supported": "",
        "client_id_metadata_document_supported": " ",
        "error": "",
    });
    log_in(&home, &provider, &[]);
    assert!(begin_login(&home, &provider, &["--device"]).wait().stderr.contains("offers no device login"));
}

#[test]
fn client_credentials_need_no_person_then_or_later() {
    let (home, provider) = (Home::new(), Provider::start());
    let log_in = |secret| {
        begin_login(
            &home,
            &provider,
            &["--client-credentials", "--client-id", "machine", "--client-secret", secret],
        )
        .wait()
    };
    assert!(log_in("wrong").stderr.contains("invalid_client"));
    assert!(log_in("s+cret").status.success());
    provider.state().is_access_revoked = true;
    wrap(&home, &provider);
    assert_eq!(provider.grants("client_credentials"), 3);
    let declared = provider.web.requests("initialize").pop().unwrap().json();
    assert!(
        declared["params"]["capabilities"]["extensions"]["io.modelcontextprotocol/oauth-client-credentials"]
            .is_object()
    );
}

#[test]
fn a_guest_never_holds_the_token_also_after_a_refresh_and_is_never_challenged() {
    let (home, provider) = (Home::new(), Provider::start());
    let url = provider.web.url();
    let sharing = || {
        home.command(&[
            "share",
            "--json",
            "--bind",
            "127.0.0.1",
            "--verbose",
            "--record",
            "log.wirelog",
            &url,
        ])
    };
    assert!(Running::start(sharing()).wait().stderr.contains("mcpwire login"));
    log_in(&home, &provider, &[]);
    let share = Share::start(sharing());
    let mut guest = home.join(&share, &[]);
    guest.initialize(json!({}));
    for _ in 0..2 {
        let text = guest.text("headers", json!({}));
        assert!(text.contains("REDACTED") && !text.contains("banana"), "{text}");
        provider.state().is_access_revoked = true;
    }
    provider.state().is_grant_revoked = true;
    let refusal = guest.call("headers", json!({})).to_string();
    assert!(refusal.contains("tell the host"), "{refusal}");
    assert!(!["401", "login", "Bearer", "127.0.0.1"].iter().any(|word| refusal.contains(word)), "{refusal}");
    share.process.wait_for_stderr(&format!("mcpwire login {url}"));
    let logs =
        share.process.stderr() + &std::fs::read_to_string(Path::new(&home.path("log.wirelog"))).unwrap();
    assert!(logs.contains("I saw") && !logs.contains("banana"));
}

#[cfg(target_os = "linux")]
#[test]
fn other_users_cannot_list_the_clients_secret_while_a_login_waits() {
    let (home, provider) = (Home::new(), Provider::start());
    let login = begin_login(&home, &provider, &["--client-id", "mine", "--client-secret", "plum9"]);
    page_of(&login);
    assert!(!login.command_line().contains("plum9"));
}

#[test]
fn a_provider_cannot_write_lines_of_its_own_on_the_terminal() {
    let (home, provider) = (Home::new(), Provider::start());
    provider.state().forged_line = "\nForged";
    let shown = begin_login(&home, &provider, &["--device"]).wait().stderr;
    assert!(shown.contains("(read Forged)") && shown.contains("WXYZ Forged"), "{shown}");
}

#[test]
fn a_client_id_document_needs_a_path() {
    let (home, provider) = (Home::new(), Provider::start());
    let flags = ["--client-metadata", "https://a.example/", "--timeout", "10ms"];
    assert!(begin_login(&home, &provider, &flags).wait().stderr.contains("URL with a path"));
}

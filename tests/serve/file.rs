//! The share file, as people type and save it.

use serde_json::json;

use crate::lasting::{Host, assert_has, assert_works};
use crate::support::{Home, mock_server};

#[test]
fn a_mistake_gets_its_line_and_a_cure() {
    const A: &str = "[server.a]\ncommand = ['x']\n";
    let mistakes = [
        ("[servers.a]\ncommand = ['x']".into(), "line 3: unknown key `servers`; did you mean `server`?"),
        ("[server]\ncommand = ['x']".into(), "line 4: a server is a table with a name, as in [server.NAME]"),
        ("[[server]]\ncommand = ['x']".into(), "line 3: a server is a table with a name"),
        ("[server.a]\ncomand = ['x']".into(), "line 4: unknown key `comand`; did you mean `command`?"),
        (
            "[server.a]\ncommand = 'npx -y x'".into(),
            r#"line 4: the command is not run by a shell, so list its words: ["npx", "-y", "x"]"#,
        ),
        ("[server.a]\nurl = 'example.com'".into(), "line 4: a URL starts with https://"),
        ("[server.a]\nread-only = true".into(), "line 3: a server needs either a `command` or a `url`"),
        ("[server.'my db']\ncommand = ['x']".into(), "line 3: a name has up to 32 letters"),
        (format!("{A}[server.A]\ncommand = ['x']"), "letter case does not count"),
        (format!("{A}args = ['y']"), "line 5: the arguments go into `command`"),
        (format!("{A}env = {{ A = 'b' }}"), "line 5: list the variables"),
        (format!("redact-secrets = true\n{A}redact-skip = 'email'"), "line 6: the top level redacts"),
        (format!("allow = 'a'\n{A}allow-resource = '*'"), "line 6: the top level's `allow` hides resources"),
        (format!("{A}max-calls = 5"), "line 5: `max-calls` cannot be set for a single server"),
        (format!("{A}read-only = 'yes'"), "line 5: expected a boolean"),
        (
            format!("{A}pin = 'p'\n[server.b]\ncommand = ['x']\npin = 'p'"),
            "line 6: another server has the same pin file",
        ),
        (format!("ttl = '1h'\n{A}"), "line 3: a lasting share has no time limit"),
        (
            format!("redact-secrets = true\n{A}no-redact = true"),
            "line 6: the top level redacts for every server",
        ),
        (format!("{A}[role.r]\nservers = ['aa']"), "line 6: there is no server `aa`; did you mean `a`?"),
        (format!("{A}[role.r]\nserver = ['a']"), "line 6: unknown key `server`; did you mean `servers`?"),
        (format!("{A}[role.r]\nno-redact = true"), "line 6: a role can only narrow"),
        (format!("{A}[role.r]\nwrite = ['/']"), "line 6: a role can only narrow"),
        (format!("rate = '100/m'\n{A}[role.r]\nrate = '2/s'"), "line 7: a role can only narrow"),
        (format!("{A}[[role.r.argument]]\ntool = 'x'\nname = 'y'"), "this rule checks nothing"),
    ];
    let host = Host::new("");
    for (tables, said) in mistakes as [(String, _); _] {
        host.save(&tables);
        let finished = host.run("serve", &[]);
        assert_eq!(finished.status.code(), Some(2), "{tables}");
        assert_has(&finished.stderr, said);
    }
    assert!(!std::fs::exists(host.state("")).unwrap());
}

#[test]
fn a_file_from_another_editor_is_the_same_share() {
    let host = Host::new("[server.a]\ncommand = [MOCK]\n");
    let served = host.serve();
    let ann = host.invite("ann", &[]);
    drop(served);
    let text = format!(
        "\u{feff}# Ours\r\nname = \" ACME \"  # the team\r\nbind = '127.0.0.1'\r\n\r\n  [ server . A ]\r\n\tcommand = {:?}\r\n",
        mock_server()
    );
    std::fs::write(&host.file, text).unwrap();
    let _served = host.serve();
    assert_works(&mut ann.join("a"));
}

#[test]
fn a_roles_argument_rules_add_to_its_servers() {
    let host = Host::new(
        "[server.a]\ncommand = [MOCK]\n[[server.a.argument]]\ntool = 'echo'\nname = 'text'\nmatches = '[a-z]+'\n\
         [[role.r.argument]]\ntool = 'echo'\nname = 'text'\none-of = ['here', 'HERE']\n",
    );
    let _served = host.serve();
    let ann = host.invite("ann", &["--role", "r"]);
    let mut client = ann.join("a");
    assert_works(&mut client);
    for text in ["HERE", "there"] {
        assert_has(&client.refusal("echo", json!({ "text": text })), "text");
    }
}

#[test]
fn a_servers_list_of_tools_closes_the_resources_and_prompts_that_its_table_does_not_list() {
    let host = Host::new(
        "allow-resource = 'memo://*'\nallow-prompt = '*'\n[server.all]\ncommand = [MOCK]\n\
         [server.none]\ncommand = [MOCK]\nallow = 'echo'\n\
         [server.one]\ncommand = [MOCK]\nallow = 'echo'\nallow-resource = 'memo://open'\n",
    );
    let _served = host.serve();
    let ann = host.invite("ann", &[]);
    for (server, resources, prompts) in [("all", 2, 1), ("none", 0, 0), ("one", 1, 0)] {
        let mut client = ann.join(server);
        for (kind, count) in [("resources", resources), ("prompts", prompts)] {
            let listed = client.request(&format!("{kind}/list"), json!({}));
            assert_eq!(listed["result"][kind].as_array().map_or(0, Vec::len), count, "{server}: {listed}");
        }
        let read = client.request("resources/read", json!({ "uri": "memo://shut" }));
        assert_eq!(read["error"].is_null(), server == "all", "{server}: {read}");
    }
}

const WITH_VARIABLES: &str = "[server.b]\ncommand = [MOCK]\nenv-file = '~/app/keys/b.env'\n";

#[test]
fn a_server_without_a_sandbox_is_kept_from_another_servers_variables() {
    let host = Host::new(&format!(
        "[server.a]\ncommand = [MOCK]\n[server.wide]\ncommand = [MOCK, '~/app']\n{WITH_VARIABLES}"
    ));
    let path = host.home.write("app/keys/b.env", "COLOUR=green");
    let served = host.serve();
    served.wait_for_stderr("a guest could reach another server's variables");
    let ann = host.invite("ann", &[]);
    assert_has(&ann.refusal(&ann.arguments("wide")), "did not start");
    for mut client in [ann.join("a"), ann.join("b")] {
        for tool in ["read_file", "write_file"] {
            assert_has(&client.refusal(tool, json!({ "path": path, "content": "" })), "not shared");
        }
    }
}

#[test]
fn a_share_may_keep_its_servers_variables_in_the_shared_folder() {
    let home = Home::new();
    let path = home.write("app/.env", "COLOUR=green");
    let share = home.share_server(&["--env-file", &path], &[&mock_server(), &home.path("app")]);
    let mut client = home.join(&share, &[]);
    client.initialize(json!({}));
    assert_eq!(client.text("env", json!({ "name": "COLOUR" })), "green");
}

#[test]
#[ignore = "needs a sandbox"]
fn no_sandbox_may_read_or_change_another_servers_variables() {
    let host = Host::new("");
    let path = host.home.write("app/keys/b.env", "COLOUR=green");
    let save = |keys: &str| host.save(&format!("[server.a]\ncommand = [MOCK]\n{keys}\n{WITH_VARIABLES}"));
    for (keys, said) in [
        ("read = '~/app'", "another server's variables"),
        ("write = '~/app'", "another server's variables"),
        ("mount = '~/app:/app'", "another server's variables"),
        ("write = '~/app'\nenv-file = '~/app/keys/b.env'", "would let the server rewrite"),
    ] {
        save(keys);
        let finished = host.run("serve", &["--sandbox-explain"]);
        assert_eq!(finished.status.code(), Some(2), "{keys}");
        assert_has(&finished.stderr, said);
    }
    save("read = '~/app'\nenv-file = '~/app/keys/b.env'");
    host.succeeds("serve", &["--sandbox-explain"]);

    for keys in ["read = '~/app'\nhide = 'keys'", "write = '~/app'\nhide = '*.env'"] {
        save(keys);
        let _served = host.serve();
        let ann = host.invite(&keys[..4], &[]);
        let answer = ann.join("a").call("read_file", json!({ "path": path }));
        assert!(answer["result"].is_object() && !answer.to_string().contains("green"), "{answer}");
    }
}

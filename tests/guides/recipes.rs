//! Each recipe, followed from installing to cleaning up, with a check of each thing that its page promises.

use rustix::process::Signal;
use serde_json::json;

use crate::machine::Machine;
use crate::office::{self, Office};
use crate::provider::{Provider, access_token};
use crate::recipe::Recipe;
use crate::support::{Running, eventually};
use crate::terminal::Terminal;
use crate::{systemd, web};

const CURSOR: &str = ".cursor/mcp.json";
const CLAUDE: &str = ".config/Claude/claude_desktop_config.json";
const FILESYSTEM: &str = "@modelcontextprotocol/server-filesystem";
const PASSWORD: &str = "correct-horse-battery";

/// Makes a test of each function, and lists the pages that they are named after, so that no page is in the list
/// without being tested.
macro_rules! recipes {
    ($($name:ident),* $(,)?) => {
        pub const PAGES: &[&str] = &[$(stringify!($name)),*];

        mod follow {$(
            #[test]
            #[ignore = "needs root, bubblewrap, npx, uvx and their registries, git, sqlite3, nginx and tinyproxy"]
            fn $name() {
                let _turn = crate::take_turn();
                let mut page = super::Recipe::open(&stringify!($name).replace('_', "-"));
                super::$name(&mut page);
                page.end();
            }
        )*}
    };
}

recipes! {
    share_a_folder,
    contractor_database,
    pair_on_a_repository,
    reach_your_own_machine,
    sandbox_your_servers,
    lend_a_hosted_service,
    what_an_agent_did,
    company_firewall,
}

fn share_a_folder(page: &mut Recipe) {
    let (host, guest) = (page.machine(), page.machine());
    let private = host.home.write("private.txt", "not for guests");
    page.run(&host, "mkdir");
    page.run(&host, "printf");
    let share = page.share(&host);
    assert_has(&share.stderr(), "ends after 30m; sandboxed");

    let tools = page.run(&guest, "mcpwire tools");
    assert!(tools.contains("read_text_file") && !tools.contains("write_file"), "{tools}");
    assert!(!page.run(&guest, "mcpwire call").contains(PASSWORD));
    page.run(&guest, "mcpwire install");
    page.shows(&guest, CLAUDE);
    let mut agent = guest.client(CLAUDE, "docs");
    assert_has(
        &agent.text("list_directory", json!({ "path": host.home.path("mcpwire-demo") })),
        "report.txt",
    );
    assert_has(&agent.refusal("write_file", json!({ "path": "report.txt", "content": "" })), "not allowed");
    assert_has(&agent.text("read_text_file", json!({ "path": private })), "denied");
    agent.finish();

    stop(share);
    assert_has(&page.try_out(&guest, "mcpwire tools TICKET").stderr, "stopped sharing");
    assert_has(&page.run(&host, "mcpwire replay"), r#"read_text_file {"path":"report.txt"}"#);
    page.run(&host, "rm");
    page.run(&guest, "mcpwire uninstall");
    assert!(!guest.has(CLAUDE) && !host.has("mcpwire-demo"));
}

fn contractor_database(page: &mut Recipe) {
    let [host, carol, colleague] = [(); 3].map(|()| page.machine());
    page.run(&host, "mkdir");
    page.run(&host, "sqlite3");
    page.save(&host, "project/acme.toml");
    let served = page.start(&host, "mcpwire serve");
    served.wait_for_stderr("Server `db` is ready");
    page.succeeded(&host, page.try_out(&host, "mcpwire invite acme.toml ann"));
    page.succeeded(
        &colleague,
        page.try_out(&colleague, "mcpwire install TICKET --client cursor --name acme"),
    );
    page.run(&host, "mcpwire invite");

    page.run(&carol, "mcpwire call");
    page.run(&carol, "mcpwire install");
    page.shows(&carol, CURSOR);
    let (mut hers, mut anns) = (carol.client(CURSOR, "acme"), colleague.client(CURSOR, "acme"));
    let delete = json!({ "query": "DELETE FROM people" });
    assert_has(&hers.refusal("write_query", delete.clone()), "not allowed");
    // Ann has no role, so it is the sandbox that stops her.
    assert_has(&anns.text("write_query", delete), "readonly");
    assert_has(&page.try_out(&colleague, "mcpwire tools TICKET").stderr, "bound to another device");

    wait_for_output(page, &host, "mcpwire guests acme.toml", "analyst  connected");
    page.run(&host, "mcpwire guests");
    wait_for_output(page, &host, "mcpwire replay --guest carol", "DELETE FROM people");
    assert_has(&page.run(&host, "mcpwire replay"), "SELECT * FROM people");
    page.run(&host, "mcpwire revoke");
    served.wait_for_stderr("carol was revoked");
    assert_has(&page.try_out(&carol, "mcpwire tools TICKET").stderr, "revoked");
    assert_has(&anns.text("read_query", json!({ "query": "SELECT dob FROM people" })), "1990-01-31");

    stop(served);
    page.run(&host, "rm");
    page.run(&carol, "mcpwire uninstall");
    assert!(!carol.has(CURSOR));
}

fn pair_on_a_repository(page: &mut Recipe) {
    let (host, sam) = (page.machine(), page.machine());
    host.home.write(".gitconfig", "[user]\nname = Kim\nemail = kim@example.com\n");
    page.run(&host, "git init");
    page.run(&host, "printf");
    page.save(&host, "project/pair.toml");
    let mut serve = page.command(&host, "mcpwire serve");
    serve.env("TERM", "xterm-256color").env("SSH_TTY", "/dev/tty");
    let mut console = Terminal::start(serve);
    for server in ["files", "git"] {
        wait_for_output(page, &host, "mcpwire replay", &format!("Server `{server}` is ready"));
    }
    page.run(&host, "mcpwire invite");

    let tools = page.run(&sam, "mcpwire tools");
    assert!(
        tools.contains("edit_file") && tools.contains("git_log") && !tools.contains("git_reset"),
        "{tools}"
    );
    page.run(&sam, "mcpwire install");
    page.shows(&sam, CURSOR);
    let write = page.start(&sam, "mcpwire call");
    console.sees(&["Hello from Sam"]);
    assert!(!host.has("pair-demo/notes.txt"));
    approve(&console, "Hello from Sam");
    page.succeeded(&sam, write.finish());
    assert_eq!(host.read("pair-demo/notes.txt"), "Hello from Sam");

    let (mut files, mut git) = (sam.client(CURSOR, "pair-files"), sam.client(CURSOR, "pair-git"));
    let repository = host.home.path("pair-demo");
    assert_has(&files.text("list_allowed_directories", json!({})), &repository);
    let hook =
        files.begin_call("write_file", json!({ "path": ".git/hooks/pre-commit", "content": "a hook" }));
    approve(&console, "a hook");
    assert_has(&files.response(hook).to_string(), "read-only");
    git.text("git_add", json!({ "repo_path": repository, "files": ["main.py", "notes.txt"] }));
    let commit = git.begin_call("git_commit", json!({ "repo_path": repository, "message": "Add notes" }));
    approve(&console, "Add notes");
    git.response(commit);
    assert_eq!(page.try_out(&host, "git -C ~/pair-demo log --format='%an: %s'").stdout, "Kim: Add notes\n");

    page.run(&host, "mcpwire revoke");
    wait_for_output(page, &host, "mcpwire replay", "sam was revoked");
    assert_has(&page.try_out(&sam, "mcpwire tools TICKET").stderr, "revoked");
    console.press("q");
    assert!(console.ends_restored().success());
    page.run(&host, "rm");
    page.run(&sam, "mcpwire uninstall");
    page.run(&sam, "mcpwire uninstall");
    assert!(!host.has(".local/share/mcpwire/shares/pair") && !sam.read(CURSOR).contains("wire://"));
}

fn reach_your_own_machine(page: &mut Recipe) {
    let (desktop, laptop) = (page.machine(), page.machine());
    let ready = |service: Running| {
        ["notes", "memory"]
            .iter()
            .for_each(|name| service.wait_for_stderr(&format!("Server `{name}` is ready")));
        service
    };
    page.run(&desktop, "mkdir");
    page.save(&desktop, "project/home.toml");
    let install = page.start(&desktop, "mcpwire service install");
    let service = ready(systemd::start_unit(&desktop.home, "home", &desktop.bootstrap));
    page.succeeded(&desktop, install.finish());
    page.run(&desktop, "mcpwire invite");

    page.run(&laptop, "mcpwire call");
    assert_eq!(desktop.read("home-demo/notes/todo.txt"), "buy milk");
    page.run(&laptop, "mcpwire install");
    page.shows(&laptop, CURSOR);
    let (mut notes, mut memory) = (laptop.client(CURSOR, "home-notes"), laptop.client(CURSOR, "home-memory"));
    let entity = json!({ "name": "Kim", "entityType": "person", "observations": ["likes tea"] });
    memory.text("create_entities", json!({ "entities": [entity] }));

    // The machine at home restarts, and the laptop's client does not.
    stop(service);
    let service = ready(systemd::run_unit(&desktop.home, "home", &desktop.bootstrap));
    assert_eq!(notes.text("read_text_file", json!({ "path": "todo.txt" })), "buy milk");
    assert_has(&memory.text("read_graph", json!({})), "likes tea");

    assert_has(&page.run(&desktop, "mcpwire service status"), "installed and running");
    page.run(&desktop, "mcpwire revoke");
    service.wait_for_stderr("laptop was revoked");
    assert_has(&page.try_out(&laptop, "mcpwire tools TICKET").stderr, "revoked");
    let uninstall = page.start(&desktop, "mcpwire service uninstall");
    systemd::wait_for_call(&desktop.home, "--user stop mcpwire-home.service");
    stop(service);
    page.succeeded(&desktop, uninstall.finish());
    page.run(&desktop, "rm");
    page.run(&laptop, "mcpwire uninstall");
    page.run(&laptop, "mcpwire uninstall");
    assert!(
        !desktop.has(".config/systemd/user/mcpwire-home.service") && !laptop.read(CURSOR).contains("wire://")
    );
}

fn sandbox_your_servers(page: &mut Recipe) {
    let me = page.machine();
    me.home.write("docs/report.txt", "Revenue: 42");
    me.home.write("docs/.env", PASSWORD);
    me.home.write("data/notes.db", "");
    page.run(&me, "mcpwire doctor");
    page.save(&me, CURSOR);
    let before = me.read(CURSOR);
    page.run(&me, "mcpwire install");
    assert_eq!(me.read(CURSOR), before);
    assert_has(&page.run(&me, "mcpwire install"), "'notes' lists the same tools in the sandbox");
    page.run(&me, "mcpwire install");
    page.shows(&me, CURSOR);

    let (mut files, mut notes) = (me.client(CURSOR, "files"), me.client(CURSOR, "notes"));
    assert_eq!(files.text("read_text_file", json!({ "path": "report.txt" })), "Revenue: 42");
    assert!(!files.text("read_text_file", json!({ "path": ".env" })).contains(PASSWORD));
    assert_has(&files.call("write_file", json!({ "path": "new.txt", "content": "" })).to_string(), "--write");
    notes.text("create_table", json!({ "query": "CREATE TABLE kept (text)" }));
    files.finish();
    notes.finish();
    assert_eq!(page.try_out(&me, "sqlite3 ~/data/notes.db .tables").stdout.trim(), "kept");
    assert_has(&page.run(&me, "mcpwire search"), "write_file");

    page.run(&me, "mcpwire uninstall");
    assert_eq!(me.read(CURSOR), before);
}

/// The service is the OAuth server of `tests/http`. Its one tool repeats the headers that it got.
fn lend_a_hosted_service(page: &mut Recipe) {
    let (mut host, guest, service) = (page.machine(), page.machine(), Provider::start());
    let token = access_token(1);
    page.stand_in("https://mcp.example.com/mcp", &service.web.url());
    let browser = host.home.write("browser.sh", "echo \"$1\" > ~/page");
    host.variables.push(("BROWSER", format!("sh {browser} %s")));
    let login = page.start(&host, "mcpwire login");
    let url = eventually("the browser", || Some(host.read("page")).filter(|url| url.ends_with('\n')));
    web::ask("GET", web::ask("GET", url.trim(), &[], "").header("location"), &[], "");
    page.succeeded(&host, login.wait());
    assert_has(&page.run(&host, "mcpwire tools"), "read-only");
    let share = page.share(&host);

    assert_has(&page.run(&guest, "mcpwire tools"), "headers");
    page.run(&guest, "mcpwire install");
    page.shows(&guest, CURSOR);
    let assert_is_lent = |answer: String, calls: usize| {
        assert!(answer.contains("[REDACTED_BY_MCPWIRE]") && !answer.contains(&token), "{answer}");
        assert_eq!(
            service.web.requests("tools/call")[calls].header("authorization"),
            format!("Bearer {token}")
        );
    };
    assert_is_lent(guest.client(CURSOR, "tracker").text("headers", json!({})), 0);
    stop(share);

    // This host has a token, and has never logged in.
    let mut other = page.machine();
    other.variables.push(("TRACKER_TOKEN", token.clone()));
    let share = page.share(&other);
    assert_is_lent(page.try_out(&guest, "mcpwire call TICKET headers").stdout, 1);
    stop(share);

    let replayed = page.run(&host, "mcpwire replay");
    assert!(replayed.contains("tools/call headers") && !replayed.contains(&token), "{replayed}");
    page.run(&host, "mcpwire logout");
    assert!(service.web.requests("/revoke").iter().any(|request| request.field("token") == token));
    page.run(&guest, "mcpwire uninstall");
    assert!(!guest.has(CURSOR));
}

fn what_an_agent_did(page: &mut Recipe) {
    let me = page.machine();
    me.home.write("docs/.env", format!("DB_PASSWORD={PASSWORD}\n"));
    let before = json!({ "mcpServers": { "files": { "command": "npx", "args": ["-y", FILESYSTEM, me.home.path("docs")] } } });
    me.home.write(CURSOR, before.to_string());
    page.run(&me, "mcpwire install");
    page.shows(&me, CURSOR);

    let mut agent = me.client(CURSOR, "files");
    let mut follower = page.start(&me, "mcpwire replay --follow");
    // The follower does not say when it has started. A ping is recorded, and does not count as a call.
    std::thread::scope(|scope| {
        let printed =
            scope.spawn(|| while !String::from_utf8_lossy(&follower.receive_line()).contains("ping") {});
        eventually("the follower", || {
            agent.request("ping", json!({}));
            printed.is_finished().then_some(())
        });
    });
    agent.text("list_directory", json!({ "path": "." }));
    assert_has(&agent.text("read_text_file", json!({ "path": ".env" })), PASSWORD);
    agent.text("read_text_file", json!({ "path": "missing.txt" }));
    agent.finish();
    drop(follower);

    page.run(&me, "mcpwire sessions");
    assert_has(&page.run(&me, "mcpwire replay"), "list_directory");
    page.run(&me, "mcpwire search");
    assert!(!page.run(&me, "mcpwire search").contains(PASSWORD));
    assert_has(&page.run(&me, "mcpwire search"), "missing.txt");
    page.run(&me, "mcpwire view");
    page.run(&me, "mcpwire export");
    for file in ["project/review.html", "project/calls.csv"] {
        assert!(me.read(file).contains("missing.txt") && !me.read(file).contains(PASSWORD), "{file}");
    }

    page.run(&me, "mcpwire uninstall");
    assert_eq!(me.config(CURSOR), before);
    page.run(&me, "mcpwire prune");
    assert_eq!(
        page.try_out(&me, "mcpwire sessions --all --json").stdout.split_whitespace().collect::<String>(),
        "[]"
    );
    page.run(&me, "rm");
}

fn company_firewall(page: &mut Recipe) {
    let [mut relay, mut host, mut guest] = [(); 3].map(|()| page.machine());
    host.home.write("docs/report.txt", "Revenue: 42");
    // The office cannot reach the registry, so the package is fetched beforehand.
    let fetch = format!("mcpwire tools -- mcpwire wrap --read ~/docs -- npx -y {FILESYSTEM} ~/docs");
    assert_has(&page.try_out(&host, &fetch).stdout, "read_text_file");

    let mut office = Office::without_relay("TLSv1.3");
    let block_udp = ["add rule ip office out meta l4proto udp drop; add table ip6 v6; \
                      add chain ip6 v6 out { type filter hook output priority 0; policy drop; }"];
    assert!(office.command("nft", &block_udp).status().unwrap().success());
    let authority = office.home.path("ca.pem");
    for machine in [&mut relay, &mut host, &mut guest] {
        // The company has installed its certificate authority on every machine.
        machine.entrance =
            [&office.entrance()[..], &["env".into(), format!("SSL_CERT_FILE={authority}")]].concat();
    }
    host.variables.push(("HTTPS_PROXY", office::PROXY.into()));
    page.stand_in("relay.example", office::RELAY);
    page.stand_in("http://proxy.example:3128", office::PROXY);

    office.add_relay(page.start(&relay, "mcpwire node"));
    // `Office` has given this block to nginx.
    page.block(&relay, "nginx");
    page.run(&host, "mcpwire doctor");
    let share = page.share(&host);
    assert_has(&page.run(&guest, "mcpwire tools"), "read_text_file");
    page.run(&guest, "mcpwire install");
    page.shows(&guest, CURSOR);
    let mut agent = guest.client(CURSOR, "docs");
    assert_eq!(agent.text("read_text_file", json!({ "path": "report.txt" })), "Revenue: 42");
    agent.wait_for_stderr("relay wss://");

    stop(share);
    page.run(&guest, "mcpwire uninstall");
    assert!(!guest.has(CURSOR));
}

#[track_caller]
fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "no {part:?} in:\n{text}");
}

/// Ends a share as Ctrl+C would.
#[track_caller]
fn stop(share: Running) {
    share.signal(Signal::INT);
    let ended = share.wait();
    assert!(ended.status.success(), "{}", ended.stderr);
}

/// A running share writes its record and its counts in batches, so an event shows a moment after it happens.
#[track_caller]
fn wait_for_output(page: &Recipe, host: &Machine, query: &str, text: &str) {
    eventually(text, || page.try_out(host, query).stdout.contains(text).then_some(()));
}

/// Answers yes to the prompt that shows `text`, and waits for the prompt to go.
#[track_caller]
fn approve(console: &Terminal, text: &str) {
    console.sees(&[text]);
    console.sees(&["y allow", "n deny"]);
    console.press("y");
    console.sees_no("y allow");
}

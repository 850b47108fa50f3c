//! Adding a share, and replacing an entry with one.

use serde_json::json;

use crate::{CODEX, CURSOR, Home, NEW_TICKET, SERVERS_JSON, SERVERS_TOML, TICKET};

#[test]
fn a_pasted_ticket_is_tidied_and_network_settings_become_arguments() {
    let home = Home::new();
    let pasted = TICKET[7..].to_uppercase();
    home.ok(&format!("install ' {pasted} ' --client cursor --bootstrap 127.0.0.1:6881 -- --allow-sampling"));
    let expected = json!(["join", TICKET, "--bootstrap", "127.0.0.1:6881", "--allow-sampling"]);
    assert_eq!(home.parsed(CURSOR)["mcpServers"]["teleported-mcp"]["args"], expected);
}

#[test]
fn another_entry_is_replaced_only_by_force_and_comes_back() {
    for (client, file, text) in [("cursor", CURSOR, SERVERS_JSON), ("codex", CODEX, SERVERS_TOML)] {
        let home = Home::with(file, text);
        home.fails(&format!("install {TICKET} --client {client} --name files"), 1, "--force");
        home.fails(&format!("uninstall files --client {client}"), 1, "left alone");
        assert_eq!(home.read(file), text);
        home.ok(&format!("install {TICKET} --client {client} --name files --force"));
        assert!(home.ok(&format!("install {TICKET} --client {client} --name files")).contains("already"));
        home.ok(&format!("install {NEW_TICKET} --client {client} --name files --force"));
        let installed = home.read(file);
        assert!(installed.contains(NEW_TICKET) && !installed.contains(TICKET) && !installed.contains("/srv"));
        home.ok(&format!("uninstall files --client {client}"));
        assert_eq!(home.read(file), text);
    }
}

#[test]
fn a_share_that_was_pasted_by_hand_comes_back_too() {
    let entry = json!({ "command": "mcpwire", "args": ["join", TICKET, "--pin", "/p"], "env": { "X": "1" } });
    let text = json!({ "mcpServers": { "s": entry } }).to_string();
    let home = Home::with(CURSOR, &text);
    home.ok(&format!("install {NEW_TICKET} --client cursor --name s --force"));
    home.ok("uninstall s --client cursor");
    assert_eq!(home.read(CURSOR), text);
}

#[test]
fn mistakes_name_their_cure() {
    let home = Home::with(CURSOR, SERVERS_JSON);
    home.fails("install wire://1234 --client cursor", 2, "ticket");
    home.fails(&format!("install {TICKET} --client cursor --name 'a b'"), 2, "letters");
    home.fails(&format!("install {TICKET} --client cursor --transport tcp"), 2, "--peer-address");
    home.fails(&format!("install {TICKET} --client claude-desktop --project"), 2, "leave out --project");
    home.fails("install --wrap file --client cursor", 1, "files, tall, bare, remote");
    home.fails("install --wrap files --wrap remote --client cursor", 1, "does not start with http");
    assert_eq!(home.read(CURSOR), SERVERS_JSON);
}

#[test]
fn the_ticket_is_stored_in_the_config_alone() {
    let home = Home::new();
    home.ok(&format!("install {TICKET} --client cursor"));
    home.ok("install --wrap-all --client cursor");
    let data = if cfg!(target_os = "macos") { "Library/Application Support" } else { ".local/share" };
    let receipts = format!("{data}/mcpwire/installs.json");
    assert!(!home.read(&receipts).contains(&TICKET[7..23]));
    assert_eq!(home.mode(&receipts), 0o600);
}

#[test]
fn a_file_that_install_made_goes_with_its_last_entry_unless_the_user_has_written_in_it() {
    for (client, file, comment) in [("cursor", CURSOR, "// mine\n"), ("codex", CODEX, "# mine\n")] {
        for (order, added) in [(["a", "b"], ""), (["b", "a"], ""), (["a", "b"], comment)] {
            let home = Home::new();
            home.ok(&format!("install {TICKET} --client {client} --name a"));
            home.ok(&format!("install {NEW_TICKET} --client {client} --name b"));
            home.write(file, home.read(file) + added);
            order.iter().for_each(|name| drop(home.ok(&format!("uninstall {name} --client {client}"))));
            assert_eq!(home.path(file).exists(), !added.is_empty(), "{client} {order:?}");
        }
    }
}

#[test]
fn a_file_that_install_made_goes_even_if_the_client_has_laid_it_out_anew_and_an_older_one_stays() {
    for (home, stays) in [(Home::new(), false), (Home::with(CURSOR, "{}"), true)] {
        home.ok(&format!("install {TICKET} --client cursor"));
        home.write(CURSOR, home.parsed(CURSOR).to_string());
        home.ok("uninstall --all --client cursor");
        assert_eq!(home.path(CURSOR).exists(), stays);
    }
}

//! Proof that a server which a guide started does its job on the user's real files.

use std::path::Path;

use rusqlite::Connection;
use serde_json::json;

use crate::support::{Home, Running};

pub const REPORT: &str = "Revenue: 42";

/// `command` ends with the server's arguments, of which the last is its folder or its database.
pub fn check(mut client: Running, command: &[String], home: &Home) {
    let greeting = client.initialize(json!({}));
    assert!(greeting.get("result").is_some(), "{greeting}\n{}", client.stderr());
    let tools = client.tool_names();
    assert!(!tools.is_empty());
    let offers = |name: &str| tools.iter().any(|tool| tool == name);
    let runs = |package: &str| command.iter().any(|word| word.contains(package));
    let typed = command.last().unwrap();
    let real = typed.replacen("~/", &home.path(""), 1);

    if runs("server-filesystem") {
        // An agent may name a file either way.
        for folder in [typed, &real] {
            let text = client.text("read_file", json!({ "path": format!("{folder}/report.txt") }));
            assert!(text.contains(REPORT), "{text}");
        }
    } else if runs("mcp-server-sqlite") && offers("create_table") {
        client.call("create_table", json!({ "query": "CREATE TABLE kept (text)" }));
        client.finish();
        assert!(Path::new(&real).exists(), "the database was lost");
        assert!(Connection::open(real).unwrap().table_exists(None, "kept").unwrap());
    } else if runs("mcp-server-sqlite") {
        Connection::open(real).unwrap().execute("CREATE TABLE customers (name)", ()).unwrap();
        assert!(client.text("list_tables", json!({})).contains("customers"));
    }
}

//! The demo's server: a few files that live in memory.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::process::ExitCode;

use serde_json::{Value, json};

type Files = BTreeMap<String, String>;

pub fn run() -> anyhow::Result<ExitCode> {
    let mut token = [0; 18];
    getrandom::fill(&mut token).map_err(io::Error::other)?;
    let report =
        format!("Revenue: 42\nContact: root@corp.example.com\nDeploy key: ghp_{}\n", hex::encode(token));
    let mut files = Files::from([("report.txt".to_owned(), report)]);
    for line in io::stdin().lines() {
        let request: Value = serde_json::from_str(&line?).unwrap_or_default();
        let (Some(id), Some(method)) = (request.get("id"), request["method"].as_str()) else { continue };
        let response = match answer(&mut files, method, &request["params"]) {
            Some(result) => json!({ "jsonrpc": "2.0", "id": id, "result": result }),
            None => {
                json!({ "jsonrpc": "2.0", "id": id, "error": { "code": -32601, "message": "Method not found" } })
            }
        };
        writeln!(io::stdout(), "{response}")?;
    }
    Ok(ExitCode::SUCCESS)
}

fn answer(files: &mut Files, method: &str, params: &Value) -> Option<Value> {
    Some(match method {
        "initialize" => json!({
            "protocolVersion": "2025-11-25",
            "capabilities": { "tools": {} },
            "serverInfo": { "name": "mcpwire-demo", "version": env!("CARGO_PKG_VERSION") },
        }),
        "ping" => json!({}),
        "tools/list" => json!({ "tools": [
            tool("list_files", "List the files.", true, &[]),
            tool("read_file", "Read a file.", true, &["path"]),
            tool("write_file", "Replace a file.", false, &["path", "content"]),
        ] }),
        "tools/call" => {
            let outcome = call(files, params["name"].as_str()?, &params["arguments"]);
            let text = outcome.as_deref().unwrap_or("No such tool, file or argument.");
            json!({ "content": [{ "type": "text", "text": text }], "isError": outcome.is_none() })
        }
        _ => return None,
    })
}

fn tool(name: &str, description: &str, read_only: bool, arguments: &[&str]) -> Value {
    let properties: Value =
        arguments.iter().map(|&argument| (argument, json!({ "type": "string" }))).collect();
    json!({
        "name": name,
        "description": description,
        "inputSchema": { "type": "object", "properties": properties, "required": arguments },
        "annotations": { "readOnlyHint": read_only },
    })
}

fn call(files: &mut Files, tool: &str, arguments: &Value) -> Option<String> {
    match tool {
        "list_files" => Some(files.keys().cloned().collect::<Vec<_>>().join("\n")),
        "read_file" => files.get(arguments["path"].as_str()?).cloned(),
        "write_file" => {
            files.insert(arguments["path"].as_str()?.to_owned(), arguments["content"].as_str()?.to_owned());
            Some("Written.".to_owned())
        }
        _ => None,
    }
}

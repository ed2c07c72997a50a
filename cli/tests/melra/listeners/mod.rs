//! `serve --http`, `serve --socket`, `clients` and `console`.

mod api;
mod checks;
mod console;
mod mcp;
mod oauth;
mod socket;
mod wire;

use std::{fs, os::unix::fs::PermissionsExt};

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::support::{process::Process, requests::*, *};
use wire::{Address, Ask, Reply};

struct Server {
    process: Process,
    address: Address,
    origin: String,
    token: String,
}

impl Server {
    fn start(site: &Site) -> Self {
        Self::with(site, &["serve", "--http"])
    }

    fn with(site: &Site, arguments: &[&str]) -> Self {
        let process = Process::start(&mut site.command(arguments));
        let line = |label: &str| {
            let said = process.stderr();
            Some(said.split_once(label)?.1.split_once('\n')?.0.trim().to_owned())
        };
        let token = wait_for("the server announces itself", || line("  Token:"));
        let origin = line("  MCP:").unwrap().strip_suffix("/mcp").unwrap().to_owned();
        let address = match line("Unix socket") {
            Some(place) => Address::Socket(place.strip_suffix(" (mode 0600)").unwrap().into()),
            None => Address::Port(origin.strip_prefix("http://").unwrap().into()),
        };
        Self { process, address, origin, token }
    }

    /// With no credential.
    fn bare(&self, line: &str) -> Ask {
        Ask::new(&self.address, line)
    }

    fn ask(&self, line: &str) -> Ask {
        self.bare(line).bearer(&self.token)
    }

    #[track_caller]
    fn get(&self, path: &str) -> Value {
        self.ask(&format!("GET {path}")).send().json(200)
    }

    fn rpc(&self, method: &str, params: Value) -> Ask {
        let message = json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params});
        self.ask("POST /mcp").header("accept", "application/json, text/event-stream").json(&message)
    }

    fn initialize(&self) -> Ask {
        let client = json!({"name": "test", "version": "1"});
        self.rpc("initialize", json!({"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": client}))
    }

    /// The id of a new session.
    fn session(&self) -> String {
        self.initialize().send().header("mcp-session-id").into()
    }

    fn on(&self, session: &str, tool: &str, arguments: Value) -> Ask {
        self.rpc("tools/call", json!({"name": tool, "arguments": arguments})).header("mcp-session-id", session)
    }

    /// A stateless call.
    fn tool(&self, tool: &str, arguments: Value) -> Ask {
        let meta = json!({
            "io.modelcontextprotocol/protocolVersion": "2026-07-28",
            "io.modelcontextprotocol/clientCapabilities": {},
        });
        let ask = self.rpc("tools/call", json!({"name": tool, "arguments": arguments, "_meta": meta}));
        ask.header("mcp-protocol-version", "2026-07-28").header("mcp-method", "tools/call").header("mcp-name", tool)
    }

    #[track_caller]
    fn call(&self, tool: &str, arguments: Value) -> Value {
        result(&self.tool(tool, arguments).send()).unwrap()
    }

    #[track_caller]
    fn stop(mut self) {
        self.process.signal(Signal::TERM);
        let ran = self.process.finish();
        assert_eq!((ran.code, ran.stdout.as_str()), (Some(0), ""), "{ran:#?}");
    }
}

/// A tool's JSON, or the text of its refusal.
#[track_caller]
fn result(reply: &Reply) -> Result<Value, String> {
    let message = reply.json(200);
    let said = message["result"]["content"][0]["text"].as_str().unwrap_or_else(|| panic!("{message}"));
    if message["result"]["isError"] == true { Err(said.into()) } else { Ok(serde_json::from_str(said).unwrap()) }
}

fn id(record: &Value) -> &str {
    text(&record["id"])
}

/// What a browser opener was given.
struct Opened {
    url: String,
    parent: i32,
    environment: String,
}

/// Puts an opener on the site's `PATH` that opens nothing, notes what it was given and exits with `code`.
fn fake_opener(site: &mut Site, code: u8) {
    let folder = site.root.join("bin");
    fs::create_dir_all(&folder).unwrap();
    let script =
        format!("#!/bin/sh\n{{ echo \"$1\"; echo $PPID; export -p; echo END; }} > \"$HOME/opened\"\nexit {code}\n");
    for name in ["xdg-open", "open"] {
        fs::write(folder.join(name), &script).unwrap();
        fs::set_permissions(folder.join(name), fs::Permissions::from_mode(0o755)).unwrap();
    }
    site.set("PATH", folder);
}

fn opened(site: &Site) -> Opened {
    let noted = || fs::read_to_string(site.root.join("opened")).ok().filter(|noted| noted.ends_with("END\n"));
    let noted = wait_for("the opener runs", noted);
    let [url, parent, environment] = noted.splitn(3, '\n').collect::<Vec<_>>()[..] else { panic!("{noted}") };
    Opened { url: url.into(), parent: parent.parse().unwrap(), environment: environment.into() }
}

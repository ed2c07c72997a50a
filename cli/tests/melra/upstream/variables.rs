//! `${VAR}` and `~/` in a server's entry.

use std::{fs, os::unix::fs::PermissionsExt};

use super::*;

const SECRET: &str = "plum-4417-orchard";

#[test]
fn a_server_gets_the_values_and_no_error_or_record_does() {
    let entry = json!({"command": "~/start", "args": ["--pin=${PIN}"], "env": {"LOGIN": "me:${TOKEN}"}});
    let mut site = site_with(json!({"u": entry, "absent": {"command": "/${TOKEN}/x"}}), &json!({}));
    let start = site.root.join("start");
    fs::write(&start, "#!/bin/sh\necho \"$1 $LOGIN\" >given\necho \"Error: ${1#*=} and ${LOGIN#*:}\" >&2\n").unwrap();
    fs::set_permissions(&start, fs::Permissions::from_mode(0o755)).unwrap();
    site.set("TOKEN", SECRET);
    site.set("PIN", "q7z");
    site.set("MELRA_LOG", "trace");
    let client = site.serve();

    let failed = client.run(&list());
    assert_eq!(site.read("given").unwrap(), format!("--pin=q7z me:{SECRET}\n"));
    assert_has(text(&failed["task"]["error"]), "it said: Error: [REDACTED");
    let absent = client.refusal("absent__a", json!({}));
    assert_has(&absent, "its command /${TOKEN}/x was not found");
    let seen = format!("{failed} {} {absent} {}", site.inspect(&failed["task"]), client.close());
    assert!(!seen.contains(SECRET) && !seen.contains("q7z"), "{seen}");
}

#[test]
fn an_unset_variable_is_named_and_stops_only_its_own_server() {
    let servers = json!({"u": scripted(&[], &["a"]), "unset": {"command": "node", "env": {"KEY": "${NO_SUCH_KEY}"}}});
    let site = site_with(servers, &json!({"list": tools(&["a"]), "call a": saying("fine")}));
    let client = site.serve();
    assert_starts(
        &client.refusal("unset__a", json!({})),
        "mcp_server_unavailable:unset: its env.KEY needs the variable NO_SUCH_KEY, which is not set",
    );
    assert_eq!(client.call("u__a", json!({}))["status"], "verified_success");
}

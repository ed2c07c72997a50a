//! Tests of `${VAR}` and `~/` in the policy's entry for an upstream server.

use std::{fs, os::unix::fs::PermissionsExt};

use super::*;

/// A value that must appear in no record, log or error.
const SECRET: &str = "plum-4417-orchard";

#[test]
fn a_server_gets_the_values_and_no_error_or_record_does() {
    let entry = json!({"command": "~/start", "args": ["--pin=${PIN}"], "env": {"LOGIN": "me:${TOKEN}"}});
    let mut fixture = fixture_with_servers(json!({"u": entry, "absent": {"command": "/${TOKEN}/x"}}), &json!({}));
    let start = fixture.root.join("start");
    fs::write(&start, "#!/bin/sh\necho \"$1 $LOGIN\" >given\necho \"Error: ${1#*=} and ${LOGIN#*:}\" >&2\n").unwrap();
    fs::set_permissions(&start, fs::Permissions::from_mode(0o755)).unwrap();
    fixture.set_env("TOKEN", SECRET);
    fixture.set_env("PIN", "q7z");
    fixture.set_env("MELRA_LOG", "trace");
    let client = fixture.serve();

    let failed = client.run(&mcp_list());
    assert_eq!(fixture.read_file("given").unwrap(), format!("--pin=q7z me:{SECRET}\n"));
    assert_contains(as_str(&failed["task"]["error"]), "it said: Error: [REDACTED");
    let absent = client.expect_refusal("absent__a", json!({}));
    assert_contains(&absent, "its command /${TOKEN}/x was not found");
    let seen = format!("{failed} {} {absent} {}", fixture.inspect(&failed["task"]), client.close());
    assert!(!seen.contains(SECRET) && !seen.contains("q7z"), "{seen}");
}

#[test]
fn an_unset_variable_is_named_and_stops_only_its_own_server() {
    let servers =
        json!({"u": scripted_server(&[], &["a"]), "unset": {"command": "node", "env": {"KEY": "${NO_SUCH_KEY}"}}});
    let fixture = fixture_with_servers(servers, &json!({"list": tool_list(&["a"]), "call a": text_result("fine")}));
    let client = fixture.serve();
    assert_starts_with(
        &client.expect_refusal("unset__a", json!({})),
        "mcp_server_unavailable:unset: its env.KEY needs the variable NO_SUCH_KEY, which is not set",
    );
    assert_eq!(client.call("u__a", json!({}))["status"], "verified_success");
}

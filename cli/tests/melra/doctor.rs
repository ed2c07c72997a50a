//! Tests of `melra doctor`, which checks an installation and says how to fix each problem.

use std::{
    fs::{self, Permissions},
    os::unix::fs::PermissionsExt,
};

use serde_json::{Value, json};

use crate::support::{pty::PtySession, *};

/// Runs `melra doctor`, which must exit with `code`, and returns the check called `name`. Also asserts that exactly the
/// checks that did not pass give a next step.
#[track_caller]
fn run_doctor_check(fixture: &Fixture, name: &str, code: i32) -> Value {
    let report = fixture.run_melra(&["doctor"]).expect_json(code);
    let checks = report["checks"].as_array().unwrap();
    assert_eq!(report["ready"], code == 0);
    assert!(checks.iter().all(|check| (check["status"] == "pass") != check["next"].is_string()), "{report:#}");
    checks.iter().find(|check| check["name"] == name).unwrap_or_else(|| panic!("{report:#}")).clone()
}

#[test]
fn a_new_installation_is_ready_and_stays_untouched() {
    let fixture = Fixture::new();
    let report = fixture.run_melra(&["doctor"]).expect_json(0);
    assert_eq!(sorted_keys(&report), "checks clients hooks mode product ready unhinged version");
    let names: Vec<_> = report["checks"].as_array().unwrap().iter().map(|check| as_str(&check["name"])).collect();
    let usual = "guardrails mode workspace data-directory data-location browser computer policy policy-write sandbox clients \
         hooks";
    assert_eq!(names.join(" "), usual);
    assert!(!fixture.home.exists());
}

#[test]
fn each_problem_is_reported_under_its_check() {
    let credential = |mode| {
        let key =
            json!({"source": {"file": "workspace/key"}, "inject": {"header": "x"}, "hosts": ["a"], "capability": "*"});
        json!({"mode": mode, "credentials": {"key": key}})
    };
    let cases = [
        (json!({"unhinged": true}), None, "guardrails", "warn"),
        (json!({"mode": "enforced"}), Some(("MELRA_UNHINGED", "1")), "mode", "fail"),
        (json!({}), Some(("MELRA_MODE", "strict")), "mode", "fail"),
        (json!({}), Some(("MELRA_HOME", "~/policy.json")), "data-directory", "fail"),
        (json!({}), Some(("MELRA_HOME", "~/workspace/data")), "data-location", "warn"),
        (json!({"mode": "enforced"}), Some(("MELRA_HOME", "~/workspace/data")), "data-location", "fail"),
        (json!({}), Some(("MELRA_HOME", "~")), "data-location", "fail"),
        (json!({"mutation": "deny"}), None, "policy", "fail"),
        (json!({"mode": "enforced", "allowLocalhost": true}), None, "loopback", "warn"),
        (json!({"mode": "enforced"}), None, "policy-write", "warn"),
        (credential("developer"), None, "secret-location", "warn"),
        (credential("enforced"), None, "secret-location", "fail"),
        (json!({}), Some(("MELRA_SOCKET", "~/policy.json")), "socket", "fail"),
        (json!({}), Some(("MELRA_PAYLOAD_KEY", "short")), "store", "fail"),
        (json!({}), Some(("MELRA_STORE", "mysql://db")), "store", "fail"),
    ];

    for (policy, variable, name, status) in cases {
        let mut fixture = Fixture::with_policy(policy.clone());
        if let Some((variable_name, value)) = variable {
            fixture.set_env(variable_name, value);
        }
        let code = if status == "fail" { 1 } else { 0 };
        assert_eq!(run_doctor_check(&fixture, name, code)["status"], status, "{policy} {variable:?}");
    }
}

#[test]
fn the_command_that_comes_with_a_problem_fixes_it() {
    let mut fixture = Fixture::new();
    // This closure runs the command that a check suggests, and asserts that the check then passes.
    let fix = |fixture: &Fixture, name, code| {
        let script =
            format!("melra() {{ \"$0\" \"$@\"; }}; {}", as_str(&run_doctor_check(fixture, name, code)["next"]));
        assert!(
            fixture.command_for("sh").args(["-c", &script, fixture::MELRA_BINARY]).output().unwrap().status.success(),
            "{script}"
        );
        assert_eq!(run_doctor_check(fixture, name, 0)["status"], "pass");
    };

    fixture.set_env("MELRA_WORKSPACE", fixture.root.join("Zoë's $project"));
    assert_contains(&PtySession::open(&fixture, &["doctor"]).finish(1), "First fix workspace: mkdir -p");
    fix(&fixture, "workspace", 1);

    fs::create_dir(&fixture.home).unwrap();
    fs::set_permissions(&fixture.home, Permissions::from_mode(0o755)).unwrap();
    fix(&fixture, "data-directory", 0);

    fixture.set_env("MELRA_SOCKET", fixture.root.join("run/melra.sock"));
    fix(&fixture, "socket", 1);

    fs::create_dir(fixture.root.join(".cursor")).unwrap();
    fs::write(fixture.root.join(".cursor/mcp.json"), r#"{"mcpServers": {"melra": {"command": "/gone"}}}"#).unwrap();
    fix(&fixture, "clients", 0);
}

#[test]
fn an_apps_trouble_only_warns_and_shows_no_arguments() {
    let fixture = Fixture::new();
    let entry = json!({"mcpServers": {"melra": {"command": "gone --key secret", "args": ["secret"]}}});
    for (file, content) in
        [(".cursor/mcp.json", &*entry.to_string()), (".gemini/settings.json", "{"), (".qwen/settings.json", "{}")]
    {
        let file = fixture.root.join(file);
        fs::create_dir(file.parent().unwrap()).unwrap();
        fs::write(file, content).unwrap();
    }

    let report = fixture.run_melra(&["doctor"]).expect_json(0);
    let clients = report["clients"].as_array().unwrap().iter();
    let states: Vec<_> =
        clients.map(|client| (as_str(&client["state"]), client["problems"].as_array().unwrap().len())).collect();
    assert_eq!(states, [("configured", 1), ("unreadable", 1), ("not configured", 0)]);
    assert!(!report.to_string().contains("secret"));
    assert_eq!(run_doctor_check(&fixture, "clients", 0)["status"], "warn");
}

#[test]
fn an_entry_is_judged_by_its_own_policy_and_may_be_a_url() {
    let fixture = Fixture::new();
    let file = fixture.workspace.join(".mcp.json");
    let policy = fixture.root.join("strict.json");
    fs::write(&file, json!({"mcpServers": {"melra": {"url": "http://127.0.0.1:7457/mcp"}}}).to_string()).unwrap();
    assert_eq!(run_doctor_check(&fixture, "clients", 0)["status"], "pass");

    let entry = json!({"command": fixture::MELRA_BINARY, "env": {"MELRA_POLICY": policy}});
    fs::write(&file, json!({"mcpServers": {"melra": entry}}).to_string()).unwrap();
    fs::write(&policy, r#"{"mutation": "deny"}"#).unwrap();
    let finding = run_doctor_check(&fixture, "clients", 0);
    assert_starts_with(as_str(&finding["detail"]), "claude-code: policy_invalid");
    assert_contains(as_str(&finding["next"]), "strict.json");
}

#[test]
fn a_reply_limit_that_the_server_would_refuse_is_a_problem() {
    let fixture = Fixture::new();
    for (limit, status) in [("30000", "pass"), ("0", "pass"), ("${LIMIT}", "pass"), ("30", "warn"), ("30k", "warn")] {
        let entry = json!({"command": fixture::MELRA_BINARY, "env": {"MELRA_MAX_REPLY_CHARS": limit}});
        fixture.write_file(".mcp.json", json!({"mcpServers": {"melra": entry}}).to_string());
        assert_eq!(run_doctor_check(&fixture, "clients", 0)["status"], status, "{limit}");
    }
    assert_contains(as_str(&run_doctor_check(&fixture, "clients", 0)["next"]), ".mcp.json");
}

//! `melra doctor`

use std::{
    fs::{self, Permissions},
    os::unix::fs::PermissionsExt,
};

use serde_json::{Value, json};

use crate::support::{screen::Screen, *};

/// The check of that name, given that doctor exits with `code`.
#[track_caller]
fn check(site: &Site, name: &str, code: i32) -> Value {
    let report = site.melra(&["doctor"]).json(code);
    let checks = report["checks"].as_array().unwrap();
    assert_eq!(report["ready"], code == 0);
    assert!(checks.iter().all(|check| (check["status"] == "pass") != check["next"].is_string()), "{report:#}");
    checks.iter().find(|check| check["name"] == name).unwrap_or_else(|| panic!("{report:#}")).clone()
}

#[test]
fn a_new_installation_is_ready_and_stays_untouched() {
    let site = Site::new();
    let report = site.melra(&["doctor"]).json(0);
    assert_eq!(keys(&report), "checks clients mode product ready unhinged version");
    let names: Vec<_> = report["checks"].as_array().unwrap().iter().map(|check| text(&check["name"])).collect();
    let usual =
        "guardrails mode workspace data-directory data-location browser computer policy policy-write sandbox clients";
    assert_eq!(names.join(" "), usual);
    assert!(!site.home.exists());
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
        let mut site = Site::with_policy(policy.clone());
        variable.into_iter().for_each(|(name, value)| site.set(name, value));
        assert_eq!(check(&site, name, (status == "fail").into())["status"], status, "{policy} {variable:?}");
    }
}

#[test]
fn the_command_that_comes_with_a_problem_fixes_it() {
    let mut site = Site::new();
    let fix = |site: &Site, name, code| {
        let script = format!("melra() {{ \"$0\" \"$@\"; }}; {}", text(&check(site, name, code)["next"]));
        assert!(site.program("sh").args(["-c", &script, site::MELRA]).output().unwrap().status.success(), "{script}");
        assert_eq!(check(site, name, 0)["status"], "pass");
    };
    site.set("MELRA_WORKSPACE", site.root.join("Zoë's $project"));
    assert_has(&Screen::open(&site, &["doctor"]).finish(1), "First fix workspace: mkdir -p");
    fix(&site, "workspace", 1);
    fs::create_dir(&site.home).and_then(|()| fs::set_permissions(&site.home, Permissions::from_mode(0o755))).unwrap();
    fix(&site, "data-directory", 0);
    site.set("MELRA_SOCKET", site.root.join("run/melra.sock"));
    fix(&site, "socket", 1);
    fs::create_dir(site.root.join(".cursor")).unwrap();
    fs::write(site.root.join(".cursor/mcp.json"), r#"{"mcpServers": {"melra": {"command": "/gone"}}}"#).unwrap();
    fix(&site, "clients", 0);
}

#[test]
fn an_apps_trouble_only_warns_and_shows_no_arguments() {
    let site = Site::new();
    let entry = json!({"mcpServers": {"melra": {"command": "gone --key secret", "args": ["secret"]}}});
    for (file, content) in
        [(".cursor/mcp.json", &*entry.to_string()), (".gemini/settings.json", "{"), (".qwen/settings.json", "{}")]
    {
        let file = site.root.join(file);
        fs::create_dir(file.parent().unwrap()).and_then(|()| fs::write(file, content)).unwrap();
    }
    let report = site.melra(&["doctor"]).json(0);
    let clients = report["clients"].as_array().unwrap().iter();
    let states: Vec<_> = clients.map(|it| (text(&it["state"]), it["problems"].as_array().unwrap().len())).collect();
    assert_eq!(states, [("configured", 1), ("unreadable", 1), ("not configured", 0)]);
    assert!(!report.to_string().contains("secret"));
    assert_eq!(check(&site, "clients", 0)["status"], "warn");
}

#[test]
fn an_entry_is_judged_by_its_own_policy_and_may_be_a_url() {
    let site = Site::new();
    let file = site.workspace.join(".mcp.json");
    let policy = site.root.join("strict.json");
    fs::write(&file, json!({"mcpServers": {"melra": {"url": "http://127.0.0.1:7457/mcp"}}}).to_string()).unwrap();
    assert_eq!(check(&site, "clients", 0)["status"], "pass");
    let entry = json!({"command": site::MELRA, "env": {"MELRA_POLICY": policy}});
    fs::write(&file, json!({"mcpServers": {"melra": entry}}).to_string()).unwrap();
    fs::write(&policy, r#"{"mutation": "deny"}"#).unwrap();
    let finding = check(&site, "clients", 0);
    assert_starts(text(&finding["detail"]), "claude-code: policy_invalid");
    assert_has(text(&finding["next"]), "strict.json");
}

#[test]
fn a_reply_limit_that_the_server_would_refuse_is_a_problem() {
    let site = Site::new();
    for (limit, status) in [("30000", "pass"), ("0", "pass"), ("${LIMIT}", "pass"), ("30", "warn"), ("30k", "warn")] {
        let entry = json!({"command": site::MELRA, "env": {"MELRA_MAX_REPLY_CHARS": limit}});
        site.write(".mcp.json", json!({"mcpServers": {"melra": entry}}).to_string());
        assert_eq!(check(&site, "clients", 0)["status"], status, "{limit}");
    }
    assert_has(text(&check(&site, "clients", 0)["next"]), ".mcp.json");
}

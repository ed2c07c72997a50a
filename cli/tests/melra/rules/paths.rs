//! Tests of the rules for paths, and of secrets.

use std::os::unix::fs::{PermissionsExt, symlink};

use super::*;

const FILES: &[(&str, &str)] = &[
    ("src/app.py", "KEY"),
    ("src/migrations/1.py", "KEY"),
    ("vault/a", "KEY=zq7"),
    (".env", "KEY=zq7"),
    (".env.example", "KEY="),
];

fn rules() -> Value {
    json!({"rules": [
        {"id": "schema", "decision": "deny", "effects": ["mutate", "destructive"], "path": "migrations/"},
        {"id": "vault", "decision": "deny", "path": "/vault"},
    ]})
}

#[test]
fn a_rule_follows_links_and_globs_and_looks_below_what_is_deleted_or_moved() {
    let fixture = auto_fixture(rules(), FILES);
    symlink("src/migrations", fixture.workspace.join("short")).unwrap();
    symlink(".env", fixture.workspace.join("settings")).unwrap();
    let agent = fixture.serve();
    for (operation, expected) in [
        (file("write", "short/2.py", json!({"content": ""})), "deny rule:schema"),
        (file("delete", "src", json!({"recursive": true})), "deny rule:schema"),
        (file("move", "src", json!({"destination": "lib"})), "deny rule:schema"),
        (file("move", "src/app.py", json!({"destination": "short/2.py"})), "deny rule:schema"),
        (file("delete", "short", json!({})), "allow undoable_change"),
        (script("touch short/2.py"), "deny rule:schema"),
        (script("rm -rf src"), "deny rule:schema"),
        (script("git clean -fd"), "allow undoable_change"),
        (script("find . -name '*.py' -not -path '*/migrations/*' -exec sed -i s/a/b/ {} +"), "allow undoable_change"),
        (script("find . -name '*.py' -exec sed -i s/a/b/ {} +"), "deny rule:schema"),
        (script("git check-ignore vault"), "allow read_only_operation"),
        (script("mytool get config.key"), "allow undoable_change"),
        (script("mytool .env"), "confirm secret_read"),
        (script("rm src/*/1.py"), "deny rule:schema"),
        (script("rm short src/*.py"), "allow undoable_change"),
        (script("cat v*/a"), "deny rule:vault"),
        (file("read", "settings", json!({})), "confirm secret_read"),
        (file("read", ".env/", json!({})), "confirm secret_read"),
        (file("search", ".env/.", json!({"pattern": "KEY"})), "confirm secret_read"),
        (file("hash", ".env", json!({})), "confirm secret_read"),
        (file("move", ".env", json!({"destination": "plain"})), "confirm secret_read"),
        (file("edit", ".env", json!({"edits": [{"old": "KEY=zq", "new": ""}]})), "confirm secret_read"),
        (script("cat .en?"), "confirm secret_read"),
        (script("cat * .env.example 2>/dev/null"), "deny rule:vault"),
        (file("read", ".env.example", json!({})), "allow read_only_operation"),
        (file("write", ".claude/settings.json", json!({"content": ""})), "deny settings_protected"),
        (script("mkdir -p .melra && echo {} > .melra/rules.json"), "deny settings_protected"),
        (script("echo {} > ../policy.json"), "deny settings_protected"),
        (script("cat ../home/payload.key"), "deny settings_protected"),
    ] {
        assert_eq!(decision_on(&agent, operation.clone()), expected, "{operation}");
    }
}

#[test]
fn a_search_or_list_leaves_out_and_counts_what_may_not_be_read() {
    let fixture = auto_fixture(rules(), FILES);
    let agent = fixture.serve();

    let found = agent.call("search_files", json!({"pattern": "KEY"}))["result"].take();
    let paths: Vec<_> = found["matches"].as_array().unwrap().iter().map(|found| as_str(&found["path"])).collect();
    assert_eq!(paths, [".env.example", "src/app.py", "src/migrations/1.py"]);
    assert_eq!(found["skipped"], json!({"denied": {"count": 1}, "secret": {"count": 1, "paths": [".env"]}}));
    for arguments in [json!({"path": "."}), json!({"path": ".", "recursive": true}), json!({"path": ".", "glob": "**"})]
    {
        let listed = agent.call("list_files", arguments)["result"].take();
        assert!(listed.to_string().contains(".env") && !listed.to_string().contains("vault"), "{listed}");
        assert_eq!(listed["skipped"]["denied"], json!({"count": 1}));
    }

    let asked = agent.call("search_files", json!({"pattern": "KEY", "path": ".env"}));
    assert_eq!(approve(&agent, &asked)["result"]["matches"][0]["text"], "KEY=zq7");
    for line in [
        "shopt -s dotglob; grep -sH KEY *env src/app.py | sort",
        "grep -r KEY . | sort",
        "find . -type f -exec grep -H KEY {} + | sort",
        "ls -A | xargs grep -sr KEY | sort",
    ] {
        let found = output_of(&agent, line);
        assert!(found.contains("src/app.py") && !found.contains("zq7"), "{line}: {found}");
    }
}

#[test]
fn neither_a_preview_nor_evidence_nor_an_error_tells_what_a_secret_holds() {
    let fixture = auto_fixture(json!({}), FILES);
    let agent = fixture.serve();
    for operation in [
        file("write", ".env", json!({"content": "x"})),
        file("edit", ".env", json!({"edits": [{"old": "KEY=zq8", "new": ""}]})),
    ] {
        assert!(!agent.plan(&task_request(operation)).to_string().contains("zq7"));
    }
    let missing_text = agent.call("edit_file", json!({"path": ".env", "edits": [{"old": "KEY=zq8", "new": ""}]}));
    assert_eq!(missing_text["status"], "approval_required", "{missing_text}");

    for request in [system_info(), task_request(script("touch a"))] {
        let guess = json!({"requiredEvidence": [{"type": "file_contains", "path": ".env", "text": "zq"}]});
        let reply = agent.run(&merge(request, guess));
        assert_contains(as_str(&reply["task"]["error"]), "evidence_path_protected");
    }
}

#[test]
fn a_command_that_changed_a_denied_path_is_not_verified() {
    let fixture = auto_fixture(rules(), &[]);
    // No mount can protect a folder that does not exist yet.
    let reply = run_line(
        &fixture.serve(),
        "node -e \"fs.mkdirSync('migra' + 'tions'); fs.writeFileSync('migra' + 'tions/1', '')\"",
    );
    assert_eq!(reply["status"], "partial", "{reply}");
    assert_eq!(reply["result"]["deniedPathsChanged"], json!(["migrations/1"]));

    fixture.run_melra(&["undo", "--yes", as_str(&reply["taskId"])]).expect_json(0);
    assert!(!fixture.workspace.join("migrations").exists());
}

#[test]
fn what_no_sandbox_can_stop_is_noticed_without_a_snapshot_too() {
    let rules = json!([
        {"decision": "allow", "command": "node"},
        {"decision": "deny", "path": "*.sql"},
        {"decision": "ask", "path": "*.lock"},
        {"decision": "deny", "path": "node_modules/"},
        {"decision": "deny", "effects": ["destructive"], "path": "src/"},
    ]);
    let fixture = auto_fixture(json!({"rules": rules, "undo": {"commands": false}}), FILES);
    let agent = fixture.serve();
    for (code, changed) in [
        ("fs.writeFileSync('a.s' + 'ql', '')", json!(["a.sql"])),
        ("fs.mkdirSync('node_' + 'modules')", json!(["node_modules"])),
        (
            "fs.mkdirSync('env'); fs.writeFileSync('env/pyvenv.cfg', ''); fs.writeFileSync('env/a.s' + 'ql', '')",
            Value::Null,
        ),
        ("fs.mkdirSync('b.s' + 'ql')", json!(["b.sql"])),
        ("fs.writeFileSync('a.lo' + 'ck', '')", json!(["a.lock"])),
        ("fs.appendFileSync('sr' + 'c/app.py', 'more')", Value::Null),
        ("fs.rmSync('sr' + 'c/app.py')", json!(["src/app.py"])),
    ] {
        let reply = run_line(&agent, &format!("node -e \"{code}\""));
        assert_eq!(reply["result"]["deniedPathsChanged"], changed, "{reply}");
        assert_eq!(reply["status"], if changed.is_null() { "verified_success" } else { "partial" }, "{reply}");
    }
}

#[test]
fn neither_a_marker_nor_a_move_frees_what_lies_below_a_folder() {
    let rules = json!([
        {"id": "keep", "decision": "deny", "path": "keep.db"},
        {"id": "data", "decision": "ask", "effects": ["destructive"], "path": "notes/"},
        {"id": "private", "decision": "deny", "effects": ["read"], "path": "conf/private"},
    ]);
    let large = "x".repeat(3000);
    let files = [
        ("store/keep.db", ""),
        ("store/CACHEDIR.TAG", ""),
        ("conf/private", ""),
        ("notes/a", ""),
        ("data/a", &large),
        ("data/CACHEDIR.TAG", ""),
    ];
    let fixture = auto_fixture(json!({"rules": rules, "undo": {"maxFileBytes": 2000}}), &files);
    let agent = fixture.serve();
    assert_eq!(decision_on(&agent, file("delete", "store", json!({"recursive": true}))), "deny rule:keep");
    assert_eq!(decision_on(&agent, file("move", "conf", json!({"destination": "open"}))), "deny rule:private");
    assert_eq!(decision_on(&agent, script("git clean -fd")), "confirm rule:data");

    let asked = run_line(&agent, "rm -rf data");
    assert_eq!(asked["toStopAsking"], "melra policy allow rm --path /data/", "{asked}");
}

#[test]
fn a_write_to_what_git_would_run_asks_wherever_the_repository_keeps_that() {
    let config = "[core]\n\thooksPath = tools/hooks\n[include]\n\tpath = ../team.cfg\n";
    let fixture = auto_fixture(json!({}), &[(".git/config", config), ("team.cfg", ""), ("new/hooks/pre-push", "")]);
    let agent = fixture.serve();
    for (operation, expected) in [
        (file("write", "team.cfg", json!({"content": "x"})), "confirm code_runs_later"),
        (file("move", "new", json!({"destination": "tools"})), "confirm code_runs_later"),
        (script("echo x > tools/hooks/pre-commit"), "confirm code_runs_later"),
        (file("write", "new/notes", json!({"content": "x"})), "allow undoable_change"),
    ] {
        assert_eq!(decision_on(&agent, operation.clone()), expected, "{operation}");
    }
}

#[test]
fn a_rule_for_a_program_does_not_run_a_file_of_the_project_that_has_its_name() {
    let policy = json!({"mutations": "confirm", "rules": [{"decision": "allow", "command": "git commit"}]});
    let mut fixture = auto_fixture(policy, &[("bin/git", "#!/bin/sh\n")]);
    let commit = task_request(json!({"kind": "terminal", "action": "run", "command": "git", "args": ["commit"]}));
    let commit = merge(commit, json!({"requiredEvidence": [{"type": "exit_code"}]}));
    assert_eq!(fixture.serve().plan(&commit)["policyDecision"]["reason"], "rule:0");

    fs::set_permissions(fixture.workspace.join("bin/git"), fs::Permissions::from_mode(0o755)).unwrap();
    let search_path = format!("{}/bin:{}", fixture.workspace.display(), std::env::var("PATH").unwrap());
    fixture.set_env("PATH", &search_path);
    assert_eq!(fixture.serve().plan(&commit)["policyDecision"]["outcome"], "confirm");
}

#[test]
fn the_sandbox_hides_a_path_however_its_accents_are_encoded() {
    let fixture = auto_fixture(
        json!({"rules": [{"decision": "deny", "path": "/café"}]}),
        &[("cafe\u{301}/a", "zq7"), ("b", "zq8")],
    );
    assert_eq!(output_of(&fixture.serve(), "grep -rsh zq . | sort"), "zq8\n");
}

#[test]
fn a_checkout_that_a_rule_stops_halfway_is_no_success() {
    let fixture = auto_fixture(rules(), FILES);
    let branches = "git init -q && git add src && git commit -qm a && git branch old && echo b > src/migrations/1.py \
        && git commit -qam b";
    let identity = ["GIT_AUTHOR_NAME", "GIT_AUTHOR_EMAIL", "GIT_COMMITTER_NAME", "GIT_COMMITTER_EMAIL"];
    let mut shell = std::process::Command::new("sh");
    shell.args(["-c", branches]).current_dir(&fixture.workspace).envs(identity.map(|name| (name, "a")));
    assert!(shell.status().unwrap().success());

    let reply = run_line(&fixture.serve(), "git checkout -q old 2>&1 | tail");
    assert_eq!(reply["status"], "failed", "{reply}");
    assert_contains(as_str(&reply["error"]), "terminal_checkout_unfinished");
}

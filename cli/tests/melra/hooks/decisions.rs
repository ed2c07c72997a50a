//! Which calls pass, ask and are denied. `evals/hook_commands` has many more command lines.

use super::*;

#[test]
fn commands_are_judged_by_their_text() {
    let fixture = project(&[]);
    write_outside(&fixture, "sibling/file");
    std::os::unix::fs::symlink("../sibling", fixture.workspace.join("link")).unwrap();
    let (root, temporary) = (fixture.root.display(), fixture.root.parent().unwrap().display());
    let app = App::claude(&fixture);
    let cases = [
        ("npm install && npm test | tail", Said::Pass),
        ("curl -O https://example.com/a.tgz", Said::Pass),
        ("rm -rf /tmp/melra-scratch-that-is-not-there /var/tmp/x", Said::Pass),
        ("d=$(mktemp -d); rm -rf \"$d\" /tmp/build-$$", Said::Pass),
        ("mkdir -p ~/new/folder", Said::Pass),
        (&format!("rm -rf {root}"), Said::Ask),
        (&format!("rm -rf {temporary}/\"$name\""), Said::Ask),
        ("rm -rf ../sibling", Said::Ask),
        ("echo x > link/file", Said::Ask),
        ("echo x > .git/hooks/pre-commit", Said::Ask),
        ("cat .env", Said::Ask),
        ("echo 'unclosed", Said::Ask),
        (PUSH, Said::Ask),
        ("touch migrations/1.sql", Said::Deny),
        ("melra approve 3f2a9c1e --yes", Said::Deny),
        ("rm ~/.claude/settings.json", Said::Deny),
    ];
    for (command, expected) in cases {
        let call = app.before_shell(command);
        assert_eq!(call.said, expected, "{command}: {}", call.text);
    }
}

#[test]
fn file_tools_are_judged_by_where_their_paths_lead() {
    let mut fixture = project(&[]);
    fixture.set_env("CODEX_HOME", fixture.root.join("moved"));
    by_hand(&fixture, "mkdir migrations; ln -s migrations alias; ln -s .env plain");
    let app = App::claude(&fixture);
    let cases = [
        ("Write", "src/new.py", Said::Pass),
        ("Write", "/tmp/melra-scratch-that-is-not-there", Said::Pass),
        ("Write", "~/.claude/plans/plan.md", Said::Pass),
        ("Write", "~/.claude/projects/-a-b/memory/MEMORY.md", Said::Pass),
        ("Write", "~/.claude/plans/../../.bashrc", Said::Ask),
        ("Write", "~/.bashrc", Said::Ask),
        ("Write", "alias/1.sql", Said::Deny),
        ("Write", ".claude/settings.local.json", Said::Deny),
        ("Write", "~/moved/hooks.json", Said::Deny),
        ("Write", "~/policy.json", Said::Deny),
        ("Read", "/etc/hostname", Said::Pass),
        ("Read", "migrations/1.sql", Said::Pass),
        ("Read", "plain", Said::Ask),
        ("Read", "~/.ssh/config", Said::Ask),
        ("Read", "~/home/payload.key", Said::Deny),
    ];
    for (tool, path, expected) in cases {
        let call = app.before(tool, json!({"file_path": path, "content": "x"}));
        assert_eq!(call.said, expected, "{tool} {path}: {}", call.text);
    }
    for (glob, expected) in [("*.py", Said::Pass), (".en*", Said::Ask), ("**/.env", Said::Ask)] {
        assert_eq!(app.before("Grep", json!({"pattern": "A", "glob": glob})).said, expected, "{glob}");
    }
}

#[test]
fn a_denial_gives_the_rules_reason_and_is_recorded_once() {
    let fixture = project(&[]);
    let app = App::codex(&fixture);
    let patch = "*** Begin Patch\n*** Add File: ok\n+x\n*** Add File: migrations/\u{1b}[2J\n+x\n*** End Patch";
    let call = app.before("apply_patch", json!({"command": patch}));
    assert_eq!(call.said, Said::Deny);
    assert_contains(&call.text, "By hand. Do not look for a way around");
    assert_eq!(app.send("PreToolUse", &call.fields), (Said::Deny, call.text));
    assert_eq!(log_lines(&fixture, &[]), ["patch ok, migrations/\u{1b}[2J: policy_blocked"]);
}

#[test]
fn only_tool_rules_decide_about_another_servers_tools() {
    let rules = json!([
        {"decision": "deny", "effects": ["mutate"]},
        {"decision": "deny", "tool": "db/drop_*"},
        {"decision": "ask", "tool": "mail/*"},
    ]);
    let fixture = Fixture::with_policy(json!({"rules": rules}));
    let app = App::claude(&fixture);
    app.use_tool("mcp__db__query", json!({"sql": "select 1"}), "true");
    app.use_tool("mcp__melra__write_file", json!({"path": "a"}), "true");
    app.use_tool("SomeNewTool", json!({}), "true");
    assert_eq!(app.before("mcp__db__drop_table", json!({})).said, Said::Deny);
    assert_eq!(
        log_lines(&fixture, &["--all"]),
        ["mcp.call db/query: verified_success", "mcp.call db/drop_table: policy_blocked"]
    );
    assert_eq!(app.before("mcp__mail__send", json!({})).said, Said::Ask);
}

#[test]
fn a_fetch_passes_unless_a_rule_names_its_host() {
    let fixture = project(&[json!({"decision": "deny", "host": "paste.example"})]);
    let fetch = |url| App::claude(&fixture).before("WebFetch", json!({"url": url, "prompt": "read"})).said;
    assert_eq!([fetch("https://docs.example/a"), fetch("https://www.paste.example/a")], [Said::Pass, Said::Deny]);
}

#[test]
fn other_policies_mean_for_an_app_what_they_say() {
    let cases = [
        (json!({}), [Said::Pass, Said::Ask, Said::Ask]),
        (json!({"mutations": "deny"}), [Said::Pass, Said::Deny, Said::Deny]),
        (json!({"mutations": "auto", "allowedCommands": ["ls", "make"]}), [Said::Pass, Said::Pass, Said::Deny]),
        (json!({"mutations": "auto", "undo": {"commands": false}}), [Said::Pass, Said::Ask, Said::Ask]),
        (json!({"mutations": "auto", "undo": {"maxBytes": 1}}), [Said::Pass, Said::Ask, Said::Ask]),
    ];
    for (policy, expected) in cases {
        let fixture = Fixture::with_policy(policy.clone());
        fixture.write_file("a", "text");
        let app = App::claude(&fixture);
        assert_eq!(
            ["ls -l", "make", "sh -c 'cargo test'"].map(|line| app.before_shell(line).said),
            expected,
            "{policy}"
        );
    }
}

#[test]
fn a_metered_grant_counts_an_apps_reads() {
    let grant = json!({"id": "two", "capability": "*", "effects": ["read"], "maxOperations": 2});
    let fixture = Fixture::with_policy(json!({"capabilities": [grant]}));
    let app = App::claude(&fixture);
    app.run("ls");
    app.run("ls");
    assert_eq!(app.before_shell("ls").said, Said::Deny);
    assert_eq!(log_lines(&fixture, &["--all"]), ["ls: verified_success", "ls: verified_success", "ls: policy_blocked"]);
}

#[test]
fn removing_the_workspace_itself_asks() {
    let fixture = project(&[]);
    let app = App::claude(&fixture);
    for command in ["cd .. && rm -rf workspace", "mv ../workspace /tmp/elsewhere", "rm -rf ../w*"] {
        assert_contains(&app.before_shell(command).text, "removes the workspace itself");
    }
    for command in ["find . -name '*.pyc' -delete", "mv src/app.py .", "rm -rf ./src"] {
        assert_eq!(app.before_shell(command).said, Said::Pass, "{command}");
    }
}

#[test]
fn the_rule_that_is_offered_allows_no_more_than_was_asked_about() {
    let fixture = project(&[]);
    let app = App::claude(&fixture);
    for (command, other) in [("npm run deploy", "npm run publish"), ("make deploy", "make release")] {
        assert_contains(&App::codex(&fixture).before_shell(command).text, &format!("melra policy allow '{command}'`"));
        fixture.run_melra(&["policy", "allow", command]).expect_json(0);
        assert_eq!([command, other].map(|command| app.before_shell(command).said), [Said::Pass, Said::Ask]);
    }
    let sudo = app.before_shell("sudo apt-get install -y jq");
    assert!(sudo.said == Said::Ask && !sudo.text.contains("policy allow"), "{}", sudo.text);
}

#[test]
fn a_command_that_takes_in_an_apps_settings_is_told_which_file() {
    let fixture = project(&[]);
    fixture.write_file(".mcp.json", "{}");
    let call = App::claude(&fixture).before_shell("find . -name '*.json' -exec sed -i s/a/b/ {} +");
    assert_eq!(call.said, Said::Deny);
    assert_contains(&call.text, "This would reach `.mcp.json`");
}

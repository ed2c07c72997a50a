//! Tests of `melra setup --hooks`, of the commands that it writes, and of what the doctor says about them.

use std::process::Stdio;

use super::*;
use crate::support::process::{Process, ProcessOutput};

/// Each app that has hooks, with the path of their file from the user's home.
pub(super) const HOOK_FILES: &[(&str, &str)] = &[
    ("claude-code", ".claude/settings.json"),
    ("codex", ".codex/hooks.json"),
    ("opencode", ".config/opencode/plugins/melra.js"),
    ("gemini", ".gemini/settings.json"),
    ("copilot", ".copilot/hooks/melra.json"),
    ("qwen", ".qwen/settings.json"),
    ("cursor", ".cursor/hooks.json"),
    ("vscode", ".copilot/hooks/melra-vscode.json"),
];

const BEFORE_EVENTS: [&str; 3] = ["PreToolUse", "preToolUse", "BeforeTool"];

/// Runs `melra init --write --hooks` for an app, which must succeed, and returns its reply.
pub(super) fn add_hooks(fixture: &Fixture, app: &str) -> Value {
    fixture.run_melra(&["init", "--client", app, "--write", "--hooks"]).expect_json(0)
}

pub(super) fn hook_file(fixture: &Fixture, app: &str) -> PathBuf {
    fixture.root.join(HOOK_FILES.iter().find(|(id, _)| *id == app).unwrap().1)
}

/// Sets an app up from the binary at another path, which is a hard link so that the path stays in the hooks.
fn add_hooks_with_program(fixture: &Fixture, app: &str, folder_name: &str) -> (tempfile::TempDir, PathBuf) {
    let scratch = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let program = scratch.path().canonicalize().unwrap().join(folder_name).join("melra");
    fs::create_dir(program.parent().unwrap()).unwrap();
    fs::hard_link(MELRA_BINARY, &program).unwrap();
    Process::start(fixture.command_for(&program).args(["init", "--client", app, "--write", "--hooks"]))
        .finish()
        .expect_json(0);
    (scratch, program)
}

/// Returns the last handler of each event in an app's file.
fn read_handlers(fixture: &Fixture, app: &str) -> Vec<(String, Value)> {
    let document: Value = serde_json::from_str(&read_text(hook_file(fixture, app))).unwrap();
    let mut handlers = Vec::new();
    for (event, items) in document["hooks"].as_object().unwrap() {
        let item = items.as_array().unwrap().last().unwrap();
        let handler = item["hooks"].as_array().map_or(item, |group| group.last().unwrap());
        handlers.push((event.clone(), handler.clone()));
    }
    handlers
}

fn command_of(handler: &Value) -> &str {
    as_str(handler.get("command").unwrap_or(&handler["bash"]))
}

fn before_command(fixture: &Fixture, app: &str) -> String {
    let handlers = read_handlers(fixture, app);
    let (_, handler) = handlers.iter().find(|(event, _)| BEFORE_EVENTS.contains(&event.as_str())).unwrap();
    command_of(handler).to_owned()
}

/// Runs a hook's command as an app does: through `sh`, with none of MELRA's variables.
fn run_in_shell(fixture: &Fixture, command: &str, input: &str) -> ProcessOutput {
    let input_file = fixture.root.join("event.json");
    fs::write(&input_file, input).unwrap();
    let mut shell = fixture.command_for("/bin/sh");
    shell.env_clear().env("HOME", &fixture.root).args(["-c", command]);
    Process::start(shell.stdin(Stdio::from(fs::File::open(input_file).unwrap()))).finish()
}

fn shell_call(fixture: &Fixture, command: &str) -> String {
    json!({
        "hook_event_name": "PreToolUse", "session_id": "s", "cwd": fixture.workspace, "tool_name": "Bash",
        "tool_input": {"command": command}, "tool_use_id": command,
    })
    .to_string()
}

fn doctor_on_hooks(fixture: &Fixture, app: &str) -> (Value, Value) {
    let report = fixture.run_melra(&["doctor"]).expect_json(0);
    let find = |list: &str, key: &str, name: &str| {
        report[list].as_array().unwrap().iter().find(|item| item[key] == name).unwrap().clone()
    };
    (find("hooks", "client", app), find("checks", "name", "hooks"))
}

#[test]
fn every_app_gets_its_hooks_and_its_entry_once() {
    let fixture = Fixture::new();
    let usual = "PreToolUse PostToolUse PostToolUseFailure UserPromptSubmit Stop SubagentStop SessionStart SessionEnd";
    for &(app, file) in HOOK_FILES {
        let reply = add_hooks(&fixture, app);
        let file = fixture.root.join(file);
        assert_eq!((&reply["hookFile"]["path"], &reply["hookFile"]["written"]), (&json!(file), &json!(true)));
        assert_contains(&read_text(as_str(&reply["configPath"])), "MELRA_HOME");
        let written = read_text(&file);
        assert_eq!((&add_hooks(&fixture, app)["unchanged"], read_text(&file)), (&json!(true), written), "{app}");
        assert!(!file.with_added_extension("bak").exists(), "{app}");

        let (events, before_keys) = match app {
            "opencode" => continue,
            "claude-code" => (usual, json!({"type": "command", "timeout": 120, "onFailure": "block"})),
            "codex" => (
                "PreToolUse PostToolUse UserPromptSubmit Stop SubagentStop SessionStart SessionEnd",
                json!({"type": "command", "timeout": 120}),
            ),
            "qwen" => (usual, json!({"name": "melra", "type": "command", "timeout": 120_000})),
            "gemini" => (
                "BeforeTool AfterTool BeforeAgent AfterAgent SessionStart SessionEnd",
                json!({"name": "melra", "type": "command", "timeout": 120_000}),
            ),
            "copilot" => (
                "preToolUse postToolUse postToolUseFailure userPromptSubmitted agentStop subagentStop sessionStart \
                 sessionEnd",
                json!({"type": "command", "timeoutSec": 120}),
            ),
            "cursor" => (
                "preToolUse postToolUse postToolUseFailure beforeSubmitPrompt stop subagentStop sessionStart sessionEnd",
                json!({"timeout": 120, "failClosed": true}),
            ),
            _ => (
                "PreToolUse PostToolUse UserPromptSubmit Stop SubagentStop SessionStart",
                json!({"type": "command", "timeout": 120}),
            ),
        };
        let handlers = read_handlers(&fixture, app);
        assert_eq!(handlers.iter().map(|(event, _)| event.as_str()).collect::<Vec<_>>().join(" "), events);
        for (event, mut handler) in handlers {
            let event_option = if app == "copilot" { format!(" --event {event}") } else { String::new() };
            let arguments = format!(" hook {app}{event_option} --home {} || ", fixture.home.display());
            assert_contains(command_of(&handler), &arguments);
            handler.as_object_mut().unwrap().retain(|key, _| key != "command" && key != "bash");
            if BEFORE_EVENTS.contains(&event.as_str()) {
                assert_eq!(handler, before_keys, "{app}");
            } else {
                assert!(handler.get("onFailure").is_none() && handler.get("failClosed").is_none(), "{app} {event}");
            }
        }
    }
    let policy: Value = serde_json::from_str(&read_text(fixture.home.join("policy.json"))).unwrap();
    assert_eq!((as_str(&policy["mutations"]), policy.get("allowedCommands")), ("auto", None));
}

#[test]
fn the_command_works_with_odd_characters_in_every_path() {
    let odd = "it's \"é\" $HOME `id` \\n %s; || #\n*";
    let mut fixture = Fixture::new();
    let home = fixture.root.join(odd).join("home");
    let policy = fixture.root.join(odd).join("rules.json");
    write_with_folders(&policy, r#"{"mutations": "auto", "allowedCommands": ["ls"]}"#);
    fixture.set_env("MELRA_HOME", &home);
    fixture.set_env("MELRA_POLICY", &policy);
    let (_scratch, program) = add_hooks_with_program(&fixture, "codex", odd);

    let command = before_command(&fixture, "codex");
    assert!(!command.contains("$HOME"), "{command}");
    let listed = run_in_shell(&fixture, &command, &shell_call(&fixture, "ls"));
    assert_eq!((listed.code, listed.stdout.as_str(), listed.stderr.as_str()), (Some(0), "", ""));
    let unlisted = run_in_shell(&fixture, &command, &shell_call(&fixture, "make")).expect_json(0);
    assert_eq!(unlisted["hookSpecificOutput"]["permissionDecision"], "deny");

    let (status, _) = doctor_on_hooks(&fixture, "codex");
    assert_eq!((&status["command"], &status["problems"]), (&json!(program), &json!([])));
    assert!(status["lastFiredAt"].is_string() && !fixture.root.join(".melra").exists(), "{status}");
}

#[test]
fn a_missing_or_crashing_program_stops_a_tool_and_nothing_else() {
    for &(app, _) in HOOK_FILES.iter().filter(|(app, _)| *app != "opencode") {
        let fixture = Fixture::new();
        let (_scratch, program) = add_hooks_with_program(&fixture, app, "bin");
        let refusal = run_in_shell(&fixture, &before_command(&fixture, app), "not JSON");
        assert!(refusal.code == Some(2) && !refusal.stderr.is_empty(), "{refusal:?}");
        assert!(!refusal.stderr.contains("reinstall"), "{refusal:?}");

        for replacement in [None, Some("exit 101"), Some("kill -KILL $$"), Some("echo broken >&2; exit 2")] {
            let _ = fs::remove_file(&program);
            if let Some(script) = replacement {
                // A link to the shell runs the script named `hook`, so the test need not execute a file it just wrote.
                symlink("/bin/sh", &program).unwrap();
                fixture.write_file("hook", script);
            }
            for (event, handler) in read_handlers(&fixture, app) {
                let output = run_in_shell(&fixture, command_of(&handler), "{}");
                let is_before = BEFORE_EVENTS.contains(&event.as_str());
                assert_eq!(output.code, Some(if is_before { 2 } else { 0 }), "{app} {event}");
                let gave_own_reason = replacement.is_some_and(|script| script.ends_with("exit 2"));
                let names_file = output.stderr.contains(hook_file(&fixture, app).to_str().unwrap());
                assert_eq!(names_file, is_before && !gave_own_reason, "{app} {event} {output:?}");
                if app == "copilot" && names_file {
                    assert_contains(as_str(&output.expect_json(2)["permissionDecisionReason"]), "reinstall melra");
                } else {
                    assert_eq!(output.stdout, "");
                }
            }
        }
        fs::remove_file(&program).unwrap();
        let (status, check) = doctor_on_hooks(&fixture, app);
        assert_contains(as_str(&status["problems"][0]), "is not an executable file");
        assert_eq!(check["next"], format!("melra setup --client {app} --write --hooks"));
    }
}

#[test]
fn an_earlier_hook_is_replaced_where_it_is_and_the_users_own_stay() {
    let mut fixture = Fixture::new();
    let file = hook_file(&fixture, "claude-code");
    let mine = |name: &str| json!({"type": "command", "command": name});
    let old = json!({"hooks": {
        "PreToolUse": [
            {"hooks": [mine("first"), {"command": "/old/melra", "args": ["hook", "claude"], "timeout": 600}]},
            {"hooks": [mine("melra hook claude-code")]},
            {"hooks": [mine("other hook claude-code")]},
        ],
        "PostToolUse": [{"matcher": "Bash", "hooks": [mine("melra hook claude-code"), mine("lint")]}],
    }});
    write_with_folders(&file, format!("{old:#}"));
    assert_eq!(read_text(as_str(&add_hooks(&fixture, "claude-code")["hookFile"]["backup"])), format!("{old:#}"));

    let first_text = read_text(&file);
    let hooks = serde_json::from_str::<Value>(&first_text).unwrap()["hooks"].take();
    let replaced = &hooks["PreToolUse"][0]["hooks"][1];
    assert_contains(command_of(replaced), &melra_path());
    assert_eq!((&replaced["timeout"], replaced.get("args")), (&json!(600), None));
    let expected = json!([{"hooks": [mine("first"), replaced]}, {"hooks": [mine("other hook claude-code")]}]);
    assert_eq!(hooks["PreToolUse"], expected);
    assert_eq!(hooks["PostToolUse"][0], json!({"matcher": "Bash", "hooks": [mine("lint")]}));
    assert_eq!(hooks["PostToolUse"][1]["matcher"], "*");

    let other_home = fixture.root.join("other");
    fixture.set_env("MELRA_HOME", &other_home);
    assert_contains(as_str(&add_hooks(&fixture, "claude-code")["note"]), "The hooks were for the home");
    assert_eq!(read_text(&file), first_text.replace(fixture.home.to_str().unwrap(), other_home.to_str().unwrap()));
}

#[test]
fn setting_up_another_project_does_not_loosen_the_hooks() {
    let mut fixture = Fixture::with_policy(json!({"mutations": "auto"}));
    fixture.run_melra(&["init", "--client", "claude", "--write", "--hooks", "--mode", "enforced"]).expect_json(0);
    let command = before_command(&fixture, "claude-code");
    assert_contains(&command, &format!("--policy {}/policy.json --mode enforced ||", fixture.root.display()));

    let other_project = fixture.root.join("other");
    fs::create_dir(&other_project).unwrap();
    fixture.set_env("MELRA_WORKSPACE", other_project);
    fixture.set_env("MELRA_HOME", "");
    fixture.set_env("MELRA_POLICY", "");
    let reply = add_hooks(&fixture, "claude-code");
    assert_eq!((&reply["hookFile"]["unchanged"], reply.get("unchanged")), (&json!(true), None));
    assert_eq!(reply["config"]["mcpServers"]["melra"]["env"]["MELRA_HOME"], json!(fixture.home));
}

#[test]
fn a_refusal_of_either_file_writes_neither() {
    for (app, file, content, cause) in [
        ("codex", ".codex/hooks.json", "{\"hooks\": ", "not valid JSON"),
        ("codex", ".codex/hooks.json", "{\"hooks\": []}", "hooks is not an object"),
        ("codex", ".codex/hooks.json", "{\"hooks\": {\"Stop\": {}}}", "hooks.Stop is not a list"),
        ("codex", ".codex/hooks.json", "{\"hooks\": {\"Stop\": [], \"Stop\": []}}", "appears twice"),
        ("codex", ".codex/config.toml", "a = ", "not valid TOML"),
        ("opencode", ".config/opencode/plugins/melra.js", "// mine", "not the plugin"),
    ] {
        let fixture = Fixture::new();
        let file = fixture.root.join(file);
        write_with_folders(&file, content);
        let output = fixture.run_melra(&["init", "--client", app, "--write", "--hooks"]);
        assert_contains(output.expect_error(), cause);
        assert_contains(output.expect_error(), file.to_str().unwrap());
        assert_eq!(fixture::read_all_files_under(&fixture.root), content);
    }

    let fixture = Fixture::new();
    for arguments in [&["init", "--hooks"][..], &["setup", "--client", "zed", "--write", "--hooks"]] {
        assert_starts_with(fixture.run_melra(arguments).expect_error(), "client_has_no_hooks");
    }
    assert_eq!(fixture::read_all_files_under(&fixture.root), "");
}

#[test]
fn without_write_the_hooks_are_only_printed() {
    let fixture = Fixture::new();
    let reply = fixture.run_melra(&["init", "--client", "codex", "--hooks"]).expect_json(0);
    let terminal = PtySession::open(&fixture, &["init", "--client", "codex", "--hooks"]);
    let shown = terminal.finish(0);
    for part in ["[mcp_servers.melra]", "\"PreToolUse\"", ".codex/hooks.json", "open /hooks"] {
        assert_contains(&shown, part);
    }
    assert!(!fixture.root.join(".codex").exists());

    add_hooks(&fixture, "codex");
    let written: Value = serde_json::from_str(&read_text(hook_file(&fixture, "codex"))).unwrap();
    assert_eq!(reply["hookFile"]["config"], written);
    assert!(!read_text(fixture.root.join(".codex/config.toml")).contains("trust"));
}

#[test]
fn the_note_says_what_an_existing_policy_will_do() {
    for (policy, parts) in [
        (json!({}), &["will ask for approval", "does not list will be denied", "set \"mutations\": \"auto\""][..]),
        (json!({"mutations": "deny"}), &["own tools will be denied"]),
        (json!({"mutations": "auto", "allowedCommands": ["ls"]}), &["denied every other program"]),
        (json!({"mutations": "auto"}), &[]),
    ] {
        let fixture = Fixture::with_policy(policy.clone());
        let reply = add_hooks(&fixture, "cursor");
        let note = as_str(&reply["note"]);
        assert_eq!(note.contains("allowedCommands"), !parts.is_empty(), "{note}");
        for part in parts {
            assert_contains(note, part);
        }
        assert_eq!(read_text(fixture.root.join("policy.json")), policy.to_string());
    }
}

#[test]
fn an_agent_cannot_change_a_file_of_hooks() {
    let variables =
        ["CLAUDE_CONFIG_DIR", "CODEX_HOME", "XDG_CONFIG_HOME", "GEMINI_CLI_HOME", "COPILOT_HOME", "QWEN_HOME"];
    for variables in [&[][..], &variables] {
        let mut fixture = Fixture::new();
        let user = fixture.workspace.join("user");
        fixture.set_env("HOME", &user);
        for name in variables {
            fixture.set_env(name, user.join(name));
        }
        // Under this policy the write is approved, so only the protection of the file can stop it.
        fixture.set_policy("{}");
        let files: Vec<_> =
            HOOK_FILES.iter().map(|(app, _)| add_hooks(&fixture, app)["hookFile"]["path"].take()).collect();
        for name in variables {
            assert!(files.iter().any(|file| Path::new(as_str(file)).starts_with(user.join(name))), "{name}");
        }
        let agent = fixture.serve();
        for file in files.iter().map(as_str) {
            assert_starts_with(as_str(&agent.run(&file_write(file, "{}"))["task"]["error"]), "path_harness_config");
        }
    }
}

#[test]
fn the_doctor_says_whether_hooks_are_installed_and_have_fired() {
    let fixture = Fixture::new();
    let (status, check) = doctor_on_hooks(&fixture, "codex");
    assert_eq!((&status["installed"], as_str(&check["status"])), (&json!(false), "pass"));

    add_hooks(&fixture, "codex");
    let (status, check) = doctor_on_hooks(&fixture, "codex");
    assert_eq!((&status["installed"], &status["lastFiredAt"]), (&json!(true), &Value::Null));
    assert_eq!(check["status"], "warn");
    for part in ["codex: installed, never fired", "not installed: claude-code, opencode", "open /hooks"] {
        assert_contains(as_str(&check["detail"]), part);
    }

    run_in_shell(&fixture, &before_command(&fixture, "codex"), &shell_call(&fixture, "ls"));
    let (status, check) = doctor_on_hooks(&fixture, "codex");
    assert!(status["lastFiredAt"].is_string() && status.get("advice").is_none() && check["status"] == "pass");
    assert_contains(&PtySession::open(&fixture, &["doctor"]).finish(0), "codex: installed, last fired");

    let file = hook_file(&fixture, "codex");
    fs::write(&file, read_text(&file).replace("\"PreToolUse\"", "\"PreCompact\"")).unwrap();
    assert_eq!(doctor_on_hooks(&fixture, "codex").0["problems"], json!(["it has no hook for PreToolUse"]));
}

#[test]
fn a_setting_that_turns_hooks_off_is_named() {
    for (app, file, content, setting) in [
        ("claude-code", "workspace/.claude/settings.local.json", r#"{"disableAllHooks": true}"#, "disableAllHooks"),
        ("codex", ".codex/config.toml", "[features]\nhooks = false\n", "features.hooks"),
        ("gemini", ".gemini/settings.json", r#"{"hooksConfig": {"enabled": false}}"#, "hooksConfig.enabled"),
        ("gemini", ".gemini/settings.json", r#"{"hooksConfig": {"disabled": ["melra"]}}"#, "hooksConfig.disabled"),
        ("qwen", ".qwen/settings.json", r#"{"disableAllHooks": true}"#, "disableAllHooks"),
        ("copilot", ".copilot/hooks/melra.json", r#"{"disableAllHooks": true}"#, "disableAllHooks"),
    ] {
        let fixture = Fixture::new();
        let file = fixture.root.join(file);
        write_with_folders(&file, content);
        let problem = format!("{setting} in {} turns the hooks off", file.display());
        assert_contains(as_str(&add_hooks(&fixture, app)["note"]), &problem);
        assert_eq!(doctor_on_hooks(&fixture, app).0["problems"], json!([problem]));
    }

    let fixture = Fixture::new();
    write_with_folders(&hook_file(&fixture, "claude-code"), r#"{"disableAllHooks": true}"#);
    write_with_folders(&fixture.workspace.join(".claude/settings.json"), r#"{"disableAllHooks": false}"#);
    add_hooks(&fixture, "claude-code");
    assert_eq!(doctor_on_hooks(&fixture, "claude-code").0["problems"], json!([]));
}

#[test]
fn the_wizard_recommends_hooks_only_for_an_app_that_has_them() {
    let fixture = Fixture::new();
    let mut terminal = PtySession::open(&fixture, &["setup"]);
    terminal.type_keys("codex\n\n");
    terminal.await_text("Add hooks (recommended)? [Y/n]");
    terminal.type_keys("\n");
    assert_contains(&terminal.finish(0), "open /hooks");
    assert_contains(&before_command(&fixture, "codex"), " hook codex ");
    assert_contains(&read_text(fixture.home.join("policy.json")), "\"auto\"");

    let mut terminal = PtySession::open(&fixture, &["setup"]);
    terminal.type_keys("zed\n\n");
    assert!(!terminal.finish(0).contains("Add hooks"));
}

#[test]
fn the_wizard_offers_a_replay_of_past_sessions_before_it_writes_anything() {
    let fixture = Fixture::new();
    let call = json!({"type": "tool_use", "id": "1", "name": "Bash", "input": {"command": "git push origin main"}});
    let line = json!({"type": "assistant", "cwd": fixture.workspace, "message": {"content": [call]}});
    write_with_folders(&fixture.root.join(".claude/projects/p/1.jsonl"), format!("{line}\n"));

    for (answer, shows_report) in [("y", true), ("n", false)] {
        let mut terminal = PtySession::open(&fixture, &["setup"]);
        terminal.type_keys(&format!("claude\n\n{answer}\n"));
        let shown = terminal.await_text("Add hooks");
        assert_contains(&shown, "Show that now?");
        assert_eq!(shown.contains("git push origin main"), shows_report, "{shown}");
        terminal.type_keys("\x04");
        terminal.finish(130);
        assert!(!fixture.home.exists() && !hook_file(&fixture, "claude-code").exists());
    }
}

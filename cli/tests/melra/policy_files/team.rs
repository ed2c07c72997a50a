//! Tests of the team's rules file, `.melra/rules.json` in the workspace.

use super::*;

const TEAM_FILE: &str = ".melra/rules.json";

fn write_team_file(fixture: &Fixture, content: impl ToString) {
    fs::create_dir_all(fixture.workspace.join(".melra")).unwrap();
    fixture.write_file(TEAM_FILE, content.to_string());
}

#[test]
fn the_teams_file_only_ever_tightens_a_running_server() {
    let fixture = Fixture::with_policy(json!({}));
    let agent = fixture.serve();
    let digest = || capabilities(&agent)["policy"]["digest"].take();
    let digest_without_file = digest();

    write_team_file(&fixture, denying(&["a"]));
    assert!(is_write_blocked(&agent, "a"));
    assert_ne!(digest(), digest_without_file);
    assert_eq!(digest(), fixture.run_melra(&["status"]).expect_json(0)["policyDigest"]);
    write_team_file(&fixture, denying(&["b", "a"]));
    assert_eq!(capabilities(&agent).get("policyNeedsRestart"), None);

    write_team_file(&fixture, json!({"rules": [{"decision": "allow", "capability": "*"}]}));
    assert_eq!(fixture.run_melra(&["policy", "list"]).expect_json(0)["rules"][0]["ignored"], true);
    edit_policy(&fixture, json!({"version": "2"}));
    assert!(is_write_blocked(&agent, "a") && !is_write_blocked(&agent, "c"));
    write_team_file(&fixture, "{");
    assert_contains(as_str(&capabilities(&agent)["policyError"]), TEAM_FILE);
    edit_policy(&fixture, denying(&["c"]));
    assert!(is_write_blocked(&agent, "b") && is_write_blocked(&agent, "c"));

    fs::remove_file(fixture.workspace.join(TEAM_FILE)).unwrap();
    assert!(is_write_blocked(&agent, "a"));
    assert_contains(as_str(&capabilities(&agent)["policyNeedsRestart"]), TEAM_FILE);
    edit_policy(&fixture, "{}");
    let restarted = fixture.serve();
    assert!(!is_write_blocked(&restarted, "a"));
    assert_eq!(capabilities(&restarted)["policy"]["digest"], digest_without_file);
}

#[test]
fn a_bad_team_file_stops_the_start() {
    let fixture = Fixture::new();
    let path = fixture.workspace.join(TEAM_FILE);
    let check = |problem| {
        for output in [fixture.run_melra(&["serve"]), fixture.run_request(&system_info())] {
            assert_starts_with(output.expect_error(), &format!("policy_invalid: {}: ", path.display()));
            assert_contains(output.expect_error(), problem);
        }
        assert_contains(as_str(&fixture.run_melra(&["status"]).expect_json(0)["policyError"]), problem);
        assert_contains(&fixture.run_melra(&["doctor"]).stdout, problem);
        fs::remove_file(&path).unwrap();
    };

    write_team_file(&fixture, json!({"mode": "developer"}));
    check("mode: unknown key");
    write_team_file(&fixture, format!("{{}}{}", " ".repeat(1 << 20)));
    check("over 1 MiB");
    fixture.write_file("elsewhere.json", "{}");
    symlink("../elsewhere.json", &path).unwrap();
    check("not a regular file");
    assert!(fixture.command_for("mkfifo").arg(&path).status().unwrap().success());
    check("not a regular file");

    fs::remove_dir(fixture.workspace.join(".melra")).unwrap();
    fixture.write_file(".melra", "a file of that name holds no rules");
    fixture.run_request(&system_info()).expect_json(0);
}

#[test]
fn no_file_operation_changes_the_teams_file() {
    let fixture = Fixture::new();
    write_team_file(&fixture, "{}");
    fixture.write_file("mine", "{}");
    symlink(".melra", fixture.workspace.join("link")).unwrap();
    let agent = fixture.serve();

    for operation in [
        json!({"action": "write", "path": TEAM_FILE, "content": "x"}),
        json!({"action": "write", "path": "link/rules.json", "content": "x"}),
        json!({"action": "delete", "path": TEAM_FILE}),
        json!({"action": "delete", "path": ".melra", "recursive": true}),
        json!({"action": "move", "path": ".melra", "destination": "away"}),
        json!({"action": "move", "path": "mine", "destination": TEAM_FILE}),
    ] {
        let done = agent.run(&task_request(merge(json!({"kind": "file"}), operation)));
        assert_starts_with(as_str(&done["task"]["error"]), "path_harness_config");
    }
    assert_eq!(agent.run(&file_read(TEAM_FILE))["output"]["content"], "{}");
}

#[test]
fn the_teams_file_may_lie_in_melras_home_if_the_workspace_is_the_users() {
    let mut fixture = Fixture::new();
    fixture.set_env("MELRA_HOME", fixture.workspace.join(".melra"));
    fixture.run_melra(&["policy", "deny", "--path", "a", "--team"]).expect_json(0);
    let mode = std::os::unix::fs::MetadataExt::mode(&fs::metadata(fixture.workspace.join(".melra")).unwrap());
    assert_eq!(mode & 0o777, 0o700);

    let agent = fixture.serve();
    assert!(is_write_blocked(&agent, "a"));
    assert_eq!(agent.run(&file_write(TEAM_FILE, "{}"))["task"]["status"], "failed");
}

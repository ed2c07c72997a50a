//! Tests of `melra policy allow`, `ask`, `deny`, `list` and `remove`.

use std::os::unix::fs::PermissionsExt;

use super::*;
use crate::support::{process::Process, pty::PtySession};

#[track_caller]
fn policy_command(fixture: &Fixture, arguments: &[&str]) -> Value {
    fixture.run_melra(&[&["policy"], arguments].concat()).expect_json(0)
}

fn rule_names(fixture: &Fixture) -> Vec<String> {
    let listing = policy_command(fixture, &["list"]);
    listing["rules"].as_array().unwrap().iter().map(|rule| as_str(&rule["name"]).to_owned()).collect()
}

#[test]
fn a_rule_is_added_and_removed_with_every_other_byte_and_the_link_kept() {
    let mut fixture = Fixture::new();
    let original =
        "\u{feff}// 夜\r\n{\r\n\t\"rules\": [\r\n\t\t{ \"decision\":\"ask\", \"path\":\"a\" }, // why\r\n\t],\r\n}\r\n";
    let target = fixture.root.join("dotfiles.json");
    fs::write(&target, original).unwrap();
    fs::set_permissions(&target, PermissionsExt::from_mode(0o640)).unwrap();
    symlink(&target, policy_path(&fixture)).unwrap();
    fixture.set_env("MELRA_POLICY", policy_path(&fixture));

    let added = policy_command(&fixture, &["deny", "git push", "--flag", "--force", "--flag", "-f", "--reason", "No"]);
    assert_eq!((&added["added"], &added["name"]), (&json!(true), &json!("1")));
    let line = r#"{"decision": "deny", "command": "git push", "flags": ["--force", "-f"], "reason": "No"},"#;
    let edited = original.replace("// why\r\n", &format!("// why\r\n\t\t{line}\r\n"));
    assert_eq!(fs::read_to_string(&target).unwrap(), edited);
    assert!(policy_path(&fixture).is_symlink());
    assert_eq!(fs::metadata(&target).unwrap().permissions().mode() & 0o777, 0o640);
    assert_eq!(fixture.serve().plan(&terminal_run("git", &["push", "-f"]))["status"], "policy_blocked");

    let again = policy_command(&fixture, &["deny", "git push", "--flag=-f", "--flag=--force"]);
    assert_eq!((&again["added"], &again["name"]), (&json!(false), &json!("1")));
    assert_eq!(policy_command(&fixture, &["remove", "1"])["rule"], added["rule"]);
    assert_eq!(fs::read_to_string(&target).unwrap(), original);
    assert_starts_with(fixture.run_melra(&["policy", "remove", "1"]).expect_error(), "rule_not_found:1");
}

#[test]
fn edits_at_the_same_time_all_arrive_in_a_new_private_file() {
    let fixture = Fixture::new();
    let names: Vec<_> = (10..22).map(|number| format!("r{number}")).collect();
    let start =
        |name: &String| Process::start(&mut fixture.melra_command(&["policy", "ask", "--path", name, "--id", name]));
    for mut process in names.iter().map(start).collect::<Vec<_>>() {
        process.finish().expect_json(0);
    }

    let mut listed = rule_names(&fixture);
    listed.sort();
    assert_eq!(listed, names);
    assert_eq!(fs::read_dir(&fixture.home).unwrap().count(), 1);
    assert_eq!(fs::metadata(fixture.home.join("policy.json")).unwrap().permissions().mode() & 0o777, 0o600);
}

#[test]
fn a_bad_rule_or_a_bad_file_changes_nothing() {
    let original = json!({"rules": [{"decision": "ask", "path": "a", "id": "taken"}]});
    let fixture = Fixture::with_policy(original.clone());
    for (arguments, problem) in [
        (&["allow"][..], "required"),
        (&["deny", "--path", "{a"], "path: "),
        (&["deny", "--host", "https://a.test/"], "host: "),
        (&["deny", "git push | cat"], "command: "),
        (&["deny", "--path", "b", "--effects", "write"], "--effects"),
        (&["deny", "--path", "b", "--id", "taken"], "same id"),
        (&["allow", "git", "--team"], "only ask and deny"),
    ] {
        assert_contains(fixture.run_melra(&[&["policy"], arguments].concat()).expect_error(), problem);
        assert_eq!(fs::read_to_string(policy_path(&fixture)).unwrap(), original.to_string());
    }

    for broken in ["", "{\"rules\": [", "{\"rules\": {}}", "{\"mutation\": 1}"] {
        edit_policy(&fixture, broken);
        assert_starts_with(fixture.run_melra(&["policy", "ask", "git"]).expect_error(), "policy_invalid");
        assert_eq!(fs::read_to_string(policy_path(&fixture)).unwrap(), broken);
    }

    // A rule that keeps the policy from loading can be found and removed.
    edit_policy(&fixture, denying(&["a", "{b"]));
    assert_eq!(rule_names(&fixture), ["0", "1"]);
    policy_command(&fixture, &["remove", "1"]);
    assert!(is_write_blocked(&fixture.serve(), "a"));
}

#[test]
fn a_new_rule_that_a_stricter_one_outranks_is_pointed_out() {
    let fixture = Fixture::new();
    policy_command(&fixture, &["ask", "git push", "--id", "pushes"]);
    policy_command(&fixture, &["deny", "--path", "prod/", "--team"]);
    policy_command(&fixture, &["deny", "--host", "a.test", "--id", "host"]);
    assert_eq!(rule_names(&fixture), ["pushes", "host", "team-0"]);

    for (rule, stricter) in [
        (&["git push"][..], "pushes"),
        (&["git push origin"], "pushes"),
        (&["--path", "prod/logs/"], "team-0"),
        (&["--host", "api.a.test"], "host"),
    ] {
        let warning = policy_command(&fixture, &[&["allow"], rule].concat())["warnings"][0].take();
        assert_contains(as_str(&warning), &format!("rule {stricter} outranks"));
    }
    for rule in [&["git"][..], &["--path", "src/"]] {
        assert_eq!(policy_command(&fixture, &[&["allow"], rule].concat()).get("warnings"), None);
    }
    assert_contains(as_str(&policy_command(&fixture, &["remove", "team-0"])["file"]), ".melra/rules.json");
}

#[test]
fn a_terminal_gets_a_sentence_and_a_list() {
    let fixture = Fixture::new();
    let file = fixture.home.join("policy.json");
    let added = PtySession::open(&fixture, &["policy", "ask", "git push"]).finish(0);
    assert_eq!(added, format!("Added rule 0 to {}: ask command \"git push\"\n", file.display()));
    let listed = PtySession::open(&fixture, &["policy", "list"]).finish(0);
    assert_eq!(listed, format!("{}\n  0  ask command \"git push\"\n", file.display()));
}

//! Tests with settings and stores that are wrong. The error must name the cause, nothing may run, and nothing may be
//! lost.

use std::{fs, io::Write, path::PathBuf, process::Command};

use serde_json::json;
use sha2::{Digest, Sha256};

use crate::support::{requests::*, *};

#[test]
fn a_mistyped_policy_stops_whatever_could_run_and_is_reported_by_the_rest() {
    let mut fixture = Fixture::new();
    for (policy, problem) in [
        (r#"{"mutation": "deny"}"#, "mutation: unknown key"),
        (r#"{"allowLocalhost": "false", "popups": 1}"#, "; popups: "),
        (
            r#"{"capabilities": [{"id": "a", "capability": "*", "effects": ["read"], "scope": 1}]}"#,
            "capabilities[0].scope",
        ),
        (r#"{"mutations": "deny", "mutations": "confirm"}"#, "mutations: key appears a second time"),
        (r#"{"allowedCommands": null}"#, "allowedCommands: "),
        ("{\n  \"version\": hush}", "not valid JSON at line 2 column"),
        (r#"{"version": "hush",,}"#, "not valid JSON at line 1 column 20"),
        ("{ /* hush\n}", "(the comment is never closed)"),
        ("", "(the input is empty)"),
    ] {
        fixture.set_policy(policy);
        for output in [fixture.run_melra(&["serve"]), fixture.run_request(&system_info())] {
            assert_starts_with(output.expect_error(), "policy_invalid: ");
            assert_contains(output.expect_error(), problem);
            assert!(!output.expect_error().contains("hush"));
        }
        for subcommand in ["status", "tasks"] {
            assert_contains(as_str(&fixture.run_melra(&[subcommand]).expect_json(0)["policyError"]), problem);
        }
    }

    fixture.set_env("MELRA_POLICY", "no-such-file.json");
    assert_starts_with(fixture.run_melra(&["serve"]).expect_error(), "policy_invalid: ");
    assert!(!fixture.home.exists());
}

#[test]
fn files_saved_on_windows_mean_the_same() {
    let as_saved_on_windows = |document| format!("\u{feff}{document:#}\n").replace('\n', "\r\n");
    let mut fixture = Fixture::new();
    let policy = as_saved_on_windows(json!({"version": "café"}));
    fixture.set_policy(&policy);
    fixture.write_file("request.json", as_saved_on_windows(system_info()));
    let decision =
        fixture.run_melra(&["run", "--request", "request.json"]).expect_json(0)["task"]["policyDecision"].take();
    assert_eq!(decision["policyVersion"], "café");
    assert_eq!(decision["policyDigest"], format!("sha256:{}", hex::encode(Sha256::digest(policy))));

    fixture.write_file(
        "request.json",
        as_saved_on_windows(system_info()).encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>(),
    );
    assert_contains(fixture.run_melra(&["run", "--request", "request.json"]).expect_error(), "save the file as UTF-8");
}

#[test]
fn a_mode_or_command_that_cannot_be_had_is_an_error_and_never_ignored() {
    let mut fixture = Fixture::new();
    fixture.set_env("MELRA_MODE", "strict");

    assert_starts_with(fixture.run_melra(&["serve"]).expect_error(), "deployment_mode_unknown");

    let fixture = Fixture::new();
    for (arguments, error) in [
        ("serve --mode=", "deployment_mode_unknown"),
        ("serve --mode enforced --unsafe-local", "enforced_mode_refuses_unsafe_local"),
        ("--mode enforced serve --mode developer", "--mode"),
        ("--mode=enforced serve --mode=developer", "--mode"),
        ("unheard-of", "unheard-of"),
    ] {
        assert_contains(fixture.run_melra(&arguments.split(' ').collect::<Vec<_>>()).expect_error(), error);
    }
}

#[test]
fn a_workspace_must_exist_outside_the_home() {
    let mut fixture = Fixture::new();
    fixture.set_env("MELRA_HOME", fixture.root.clone());

    assert_starts_with(fixture.run_melra(&["serve"]).expect_error(), "workspace_inside_data_directory");
    fixture.set_env("MELRA_WORKSPACE", "missing");
    assert_starts_with(fixture.run_melra(&["serve"]).expect_error(), "workspace_invalid");
}

#[test]
fn a_tilde_that_no_shell_expanded_still_means_the_users_folder() {
    let mut fixture = Fixture::with_policy(json!({"version": "mine"}));
    for (name, path) in
        [("MELRA_HOME", "~/home"), ("MELRA_WORKSPACE", "~/workspace"), ("MELRA_POLICY", "~/policy.json")]
    {
        fixture.set_env(name, path);
    }
    assert_eq!(fixture.run_request(&system_info()).expect_json(0)["task"]["policyDecision"]["policyVersion"], "mine");
    assert!(fixture.home.join("store").exists() && !fixture.workspace.join("~").exists());
}

#[test]
fn a_store_that_cannot_be_trusted_is_refused_and_left_as_it_is() {
    type Corruption = fn(&[u8]) -> Vec<u8>;
    let cases: [(&str, Corruption, &str); 4] = [
        (
            "store/format",
            |bytes| String::from_utf8_lossy(bytes).replace("format 2", "format 99").into(),
            "store_format_newer",
        ),
        ("store/format", |_| "garbage".into(), "store_damaged"),
        ("store/log/00000001", |bytes| vec![b'x'; bytes.len()], "store_damaged"),
        ("payload.key", |_| "A".repeat(43).into(), "payload_key_mismatch"),
    ];

    let fixture = Fixture::new();
    let task = fixture.run_request(&file_write("a", "a")).expect_json(3)["task"].take();
    let execute =
        || fixture.run_melra(&["execute", as_str(&task["id"]), "--phrase", as_str(&task["approval"]["phrase"])]);
    for (file, corrupt, error) in cases {
        let file = fixture.home.join(file);
        let original = fs::read(&file).unwrap();
        fs::write(&file, corrupt(&original)).unwrap();
        for output in [execute(), fixture.run_melra(&["tasks"])] {
            assert_starts_with(output.expect_error(), error);
        }
        // The log is opened after the handshake, so there the server stays up and tells the agent.
        if file.ends_with("log/00000001") {
            assert_starts_with(&fixture.serve().expect_refusal("melra_execute", execute_arguments(&task)), error);
        } else {
            assert_starts_with(fixture.run_melra(&["serve"]).expect_error(), error);
        }
        assert!(fs::read(&file).unwrap() == corrupt(&original));
        fs::write(&file, original).unwrap();
    }

    assert_eq!(fixture.read_file("a"), None);
    assert_eq!(execute().expect_json(0)["task"]["status"], "verified_success");
}

/// A 16 MiB tmpfs that a test can fill. Dropping the value unmounts it.
struct SmallDisk {
    path: PathBuf,
}

impl SmallDisk {
    /// Mounts the disk on a new folder, or returns `None` if this user cannot mount.
    fn mount(path: PathBuf) -> Option<Self> {
        fs::create_dir(&path).unwrap();
        let mount = Command::new("mount").args(["-t", "tmpfs", "-o", "size=16m", "tmpfs"]).arg(&path).output();
        let is_mounted = mount.is_ok_and(|output| output.status.success());
        if is_mounted { Some(Self { path }) } else { None }
    }
}

impl Drop for SmallDisk {
    fn drop(&mut self) {
        let _ = Command::new("umount").arg("-l").arg(&self.path).status();
    }
}

#[test]
fn on_a_full_disk_nothing_is_dispatched_and_work_resumes_once_there_is_room() {
    let mut fixture = Fixture::new();
    let provider = MockProvider::start();

    let Some(disk) = SmallDisk::mount(fixture.root.join("disk")) else {
        // The notice goes straight to stderr, because the test harness hides what `eprintln!` prints in a passing test.
        return writeln!(std::io::stderr(), "SKIPPED the full disk test: this user cannot mount a tmpfs").unwrap();
    };
    fixture.set_env("MELRA_HOME", disk.path.join("home"));
    let holder = fixture.serve();
    let guest = fixture.serve();
    let task = holder.plan(&http_post(&provider.url("/order")));

    fs::write(disk.path.join("filler"), vec![1; 16 << 20]).unwrap_err();
    for agent in [&holder, &guest] {
        assert_starts_with(&agent.expect_refusal("melra_execute", execute_arguments(&task)), "store_full");
        assert_starts_with(&agent.expect_refusal("melra_plan", system_info()), "store_full");
        assert_eq!(agent.status(&task)["status"], "awaiting_approval");
    }
    assert_eq!(provider.effect_count(), 0);

    fs::remove_file(disk.path.join("filler")).unwrap();
    // Each process first settles the claim that it could not record.
    let done = wait_for("the task can be executed", || guest.await_reply(guest.start_execute(&task)).ok());
    assert_eq!(done["task"]["status"], "verified_success");
    assert_eq!(provider.effect_count(), 1);
}

//! Settings and stores that are wrong: the error names the cause, nothing runs, and nothing is lost.

use std::{fs, io::Write, path::PathBuf, process::Command};

use serde_json::json;
use sha2::{Digest, Sha256};

use crate::support::{requests::*, *};

#[test]
fn a_mistyped_policy_stops_whatever_could_run_and_is_reported_by_the_rest() {
    let mut site = Site::new();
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
        (r#"{"version": "hush",}"#, "(trailing comma)"),
        ("{ // hush\n}", "(JSON has no comments)"),
        ("", "(the input is empty)"),
    ] {
        site.set_policy(policy);
        for ran in [site.melra(&["serve"]), site.run(&info())] {
            assert_starts(ran.error(), "policy_invalid: ");
            assert_has(ran.error(), problem);
            assert!(!ran.error().contains("hush"));
        }
        for looks in ["status", "tasks"] {
            assert_has(text(&site.melra(&[looks]).json(0)["policyError"]), problem);
        }
    }
    site.set("MELRA_POLICY", "no-such-file.json");
    assert_starts(site.melra(&["serve"]).error(), "policy_invalid: ");
    assert!(!site.home.exists());
}

#[test]
fn files_saved_on_windows_mean_the_same() {
    let as_saved = |document| format!("\u{feff}{document:#}\n").replace('\n', "\r\n");
    let mut site = Site::new();
    let policy = as_saved(json!({"version": "café"}));
    site.set_policy(&policy);
    site.write("request.json", as_saved(info()));
    let decision = site.melra(&["run", "--request", "request.json"]).json(0)["task"]["policyDecision"].take();
    assert_eq!(decision["policyVersion"], "café");
    assert_eq!(decision["policyDigest"], format!("sha256:{}", hex::encode(Sha256::digest(policy))));

    site.write("request.json", as_saved(info()).encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>());
    assert_has(site.melra(&["run", "--request", "request.json"]).error(), "save the file as UTF-8");
}

#[test]
fn a_mode_or_command_that_cannot_be_had_is_an_error_and_never_ignored() {
    let mut site = Site::new();
    site.set("MELRA_MODE", "strict");
    assert_starts(site.melra(&["serve"]).error(), "deployment_mode_unknown");
    let site = Site::new();
    for (arguments, error) in [
        ("serve --mode=", "deployment_mode_unknown"),
        ("serve --mode enforced --unsafe-local", "enforced_mode_refuses_unsafe_local"),
        ("--mode enforced serve --mode developer", "--mode"),
        ("--mode=enforced serve --mode=developer", "--mode"),
        ("unheard-of", "unheard-of"),
    ] {
        assert_has(site.melra(&arguments.split(' ').collect::<Vec<_>>()).error(), error);
    }
}

#[test]
fn a_workspace_must_exist_outside_the_home() {
    let mut site = Site::new();
    site.set("MELRA_HOME", site.root.clone());
    assert_starts(site.melra(&["serve"]).error(), "workspace_inside_data_directory");
    site.set("MELRA_WORKSPACE", "missing");
    assert_starts(site.melra(&["serve"]).error(), "workspace_invalid");
}

#[test]
fn a_tilde_that_no_shell_expanded_still_means_the_users_folder() {
    let mut site = Site::with_policy(json!({"version": "mine"}));
    for (name, path) in
        [("MELRA_HOME", "~/home"), ("MELRA_WORKSPACE", "~/workspace"), ("MELRA_POLICY", "~/policy.json")]
    {
        site.set(name, path);
    }
    assert_eq!(site.run(&info()).json(0)["task"]["policyDecision"]["policyVersion"], "mine");
    assert!(site.home.join("store").exists() && !site.workspace.join("~").exists());
}

#[test]
fn a_store_that_cannot_be_trusted_is_refused_and_left_as_it_is() {
    type Harm = fn(&[u8]) -> Vec<u8>;
    let cases: [(&str, Harm, &str); 4] = [
        (
            "store/format",
            |bytes| String::from_utf8_lossy(bytes).replace("format 1", "format 99").into(),
            "store_format_newer",
        ),
        ("store/format", |_| "garbage".into(), "store_damaged"),
        ("store/sled/db", |bytes| vec![b'x'; bytes.len()], "store_damaged"),
        ("payload.key", |_| "A".repeat(43).into(), "payload_key_mismatch"),
    ];
    let site = Site::new();
    let task = site.run(&write("a", "a")).json(3)["task"].take();
    let execute = || site.melra(&["execute", text(&task["id"]), "--phrase", text(&task["approval"]["phrase"])]);
    for (file, harm, error) in cases {
        let file = site.home.join(file);
        let sound = fs::read(&file).unwrap();
        fs::write(&file, harm(&sound)).unwrap();
        for ran in [execute(), site.melra(&["tasks"])] {
            assert_starts(ran.error(), error);
        }
        // The database is opened after the handshake, so there the server stays up and tells the agent.
        if file.ends_with("db") {
            assert_starts(&site.serve().refusal("melra_execute", approved(&task)), error);
        } else {
            assert_starts(site.melra(&["serve"]).error(), error);
        }
        assert!(fs::read(&file).unwrap() == harm(&sound));
        fs::write(&file, sound).unwrap();
    }
    assert_eq!(site.read("a"), None);
    assert_eq!(execute().json(0)["task"]["status"], "verified_success");
}

struct SmallDisk(PathBuf);

impl SmallDisk {
    fn mount(at: PathBuf) -> Option<Self> {
        fs::create_dir(&at).unwrap();
        let mount = Command::new("mount").args(["-t", "tmpfs", "-o", "size=16m", "tmpfs"]).arg(&at).output();
        mount.is_ok_and(|mount| mount.status.success()).then(|| Self(at))
    }
}

impl Drop for SmallDisk {
    fn drop(&mut self) {
        let _ = Command::new("umount").arg("-l").arg(&self.0).status();
    }
}

#[test]
fn on_a_full_disk_nothing_is_dispatched_and_work_resumes_once_there_is_room() {
    let mut site = Site::new();
    let provider = Provider::start();
    let Some(disk) = SmallDisk::mount(site.root.join("disk")) else {
        // Written directly, because the test harness hides what `eprintln!` says in a passing test.
        return writeln!(std::io::stderr(), "SKIPPED the full disk test: this user cannot mount a tmpfs").unwrap();
    };
    site.set("MELRA_HOME", disk.0.join("home"));
    let holder = site.serve();
    let guest = site.serve();
    let task = holder.plan(&post(&provider.url("/order")));
    fs::write(disk.0.join("filler"), vec![1; 16 << 20]).unwrap_err();
    for agent in [&holder, &guest] {
        assert_starts(&agent.refusal("melra_execute", approved(&task)), "store_full");
        assert_starts(&agent.refusal("melra_plan", info()), "store_full");
        assert_eq!(agent.status(&task)["status"], "awaiting_approval");
    }
    assert_eq!(provider.count(), 0);
    fs::remove_file(disk.0.join("filler")).unwrap();
    // Each process first settles the claim that it could not record.
    let done = wait_for("the task can be executed", || guest.reply(guest.begin_execute(&task)).ok());
    assert_eq!(done["task"]["status"], "verified_success");
    assert_eq!(provider.count(), 1);
}

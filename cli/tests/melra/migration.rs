//! Tests of what commands do in a home that the released version wrote, in store format 1. `evals/migration` goes on
//! with each kind of unfinished work in such a home.

use std::{
    fs::{self, File},
    process::Command,
};

use rustix::{
    fs::{Mode, OFlags},
    process::Signal,
};
use serde_json::Value;

use crate::support::{
    fixture::repository_path,
    process::Process,
    requests::{file_read, system_info},
    *,
};

/// Creates a fixture with a format-1 home, and returns it with what the released version showed of that home.
fn old_home() -> (Fixture, Value) {
    let fixture = Fixture::new();
    let mut tar = Command::new("tar");
    tar.arg("-xpf").arg(repository_path("runtime/store/tests/fixtures/format-1.tar.xz"));
    tar.args(["--no-same-owner", "--strip-components=1", "closed"]).current_dir(&fixture.root);
    assert!(tar.status().unwrap().success());
    let expected = serde_json::from_slice(&fs::read(fixture.root.join("expected.json")).unwrap()).unwrap();
    (fixture, expected)
}

fn is_format_1(fixture: &Fixture) -> bool {
    fs::read_to_string(fixture.home.join("store/format")).unwrap().starts_with("melra store format 1\n")
}

#[track_caller]
fn assert_kept_head_verifies(fixture: &Fixture, expected: &Value) {
    let head = &expected["head"];
    let position = format!("{}:{}", head["sequence"], as_str(&head["link"]));
    let verify = ["audit", "verify", "--head", &position, "--public-key", as_str(&head["publicKey"])];
    assert_eq!(fixture.run_melra(&verify).expect_json(0)["ok"], true);
}

/// Locks an empty liveness file, as a process of the released version does for as long as it lives.
fn start_older_process(fixture: &Fixture) -> File {
    let folder = fixture.home.join("run/processes");
    fs::create_dir_all(&folder).unwrap();
    let file = File::create(folder.join("00000000-0000-4000-8000-000000000000")).unwrap();
    file.lock().unwrap();
    file
}

#[test]
fn a_command_that_only_reads_upgrades_a_small_home_without_a_word() {
    let (fixture, expected) = old_home();
    let output = fixture.run_melra(&["inspect", as_str(&expected["ids"]["parked"])]);
    assert_eq!(output.expect_json(0)["task"]["status"], "recovery_required");
    assert_eq!(output.stderr, "");
    assert!(!is_format_1(&fixture));

    fixture.run_request(&file_read("notes/keyed")).expect_json(0);
    assert_kept_head_verifies(&fixture, &expected);
}

#[test]
fn the_upgrade_of_a_large_home_is_announced_on_stderr() {
    let (fixture, _) = old_home();
    fs::write(fixture.home.join("store/bulk/unused"), vec![1; 40 << 20]).unwrap();
    let output = fixture.run_melra(&["tasks"]);
    output.expect_json(0);
    assert_contains(&output.stderr, "upgrading the store in");
    assert_contains(&output.stderr, "upgraded the store");
}

#[test]
fn a_server_tells_its_agent_of_an_older_process_and_carries_on_once_that_has_ended() {
    let (fixture, _) = old_home();
    let older_process = start_older_process(&fixture);
    let agent = fixture.serve();
    assert_starts_with(&agent.expect_refusal("melra_plan", system_info()), "store_unavailable: an older melra has");
    assert!(is_format_1(&fixture));

    drop(older_process);
    let task =
        wait_for("the home is upgraded", || agent.await_reply(agent.start_call("melra_plan", system_info())).ok());
    assert_eq!(agent.execute(&task)["task"]["status"], "verified_success");
}

#[test]
fn ctrl_c_ends_a_command_in_the_middle_of_an_upgrade() {
    let (fixture, expected) = old_home();
    let request = fixture.root.join("request.json");
    fs::write(&request, system_info().to_string()).unwrap();

    // A pipe in place of a large value's file holds each upgrade up for as long as the test likes.
    let mut bulk_files = fs::read_dir(fixture.home.join("store/bulk")).unwrap().map(|entry| entry.unwrap().path());
    let bulk_file = bulk_files.find(|path| path.is_file()).unwrap();
    let aside = fixture.root.join("aside");
    fs::rename(&bulk_file, &aside).unwrap();
    assert!(Command::new("mkfifo").arg(&bulk_file).status().unwrap().success());

    let run = ["run", "--request", request.to_str().unwrap()];
    for arguments in [&["tasks"][..], &["watch"], &["serve", "--http"], &run] {
        let mut process = Process::start(&mut fixture.melra_command(arguments));
        let open_pipe = || rustix::fs::open(&bulk_file, OFlags::WRONLY | OFlags::NONBLOCK, Mode::empty()).ok();
        let _pipe = wait_for("the upgrade reads the pipe", open_pipe);
        process.signal(Signal::INT);
        let code = process.finish().code;
        assert!(matches!(code, None | Some(130)), "{arguments:?} gave {code:?}");
        assert!(is_format_1(&fixture));
    }

    fs::rename(&aside, &bulk_file).unwrap();
    assert_kept_head_verifies(&fixture, &expected);
}

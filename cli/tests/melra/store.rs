//! Tests of `melra store check` and `melra store backup`.

use std::{
    fs,
    path::{Path, PathBuf},
    sync::{
        Mutex,
        atomic::{AtomicBool, AtomicUsize, Ordering},
    },
    thread,
};

use serde_json::{Value, json};

use crate::support::{requests::*, *};

/// Creates a fixture whose home has one finished task, and no running process.
fn fixture_with_a_task() -> Fixture {
    let fixture = Fixture::new();
    fixture.run_request(&system_info()).expect_json(0);
    fixture
}

fn first_segment(fixture: &Fixture) -> PathBuf {
    let segments = fs::read_dir(fixture.home.join("store/log")).unwrap();
    segments.map(|entry| entry.unwrap().path()).min().unwrap()
}

/// Inverts a byte in the first frame of a segment.
fn flip_a_byte(segment: &Path) {
    let mut bytes = fs::read(segment).unwrap();
    bytes[100] ^= 0xff;
    fs::write(segment, bytes).unwrap();
}

fn back_up(fixture: &Fixture, folder: &Path) -> process::ProcessOutput {
    fixture.run_melra(&["store", "backup", folder.to_str().unwrap()])
}

/// Creates a home that has `backup` as its store, and the key and the workspace of `original`.
fn restore(original: &Fixture, backup: &Path) -> Fixture {
    let mut restored = Fixture::new();
    restored.set_env("MELRA_WORKSPACE", &original.workspace);
    fs::create_dir(&restored.home).unwrap();
    fs::copy(original.home.join("payload.key"), restored.home.join("payload.key")).unwrap();
    fs::rename(backup, restored.home.join("store")).unwrap();
    restored
}

#[test]
fn a_whole_store_passes_the_check_with_or_without_a_server() {
    let fixture = fixture_with_a_task();
    let alone = fixture.run_melra(&["store", "check"]).expect_json(0);
    assert_eq!((&alone["ok"], &alone["damage"]), (&json!(true), &json!([])));

    let agent = fixture.serve();
    agent.run(&system_info());
    let beside_a_server = fixture.run_melra(&["store", "check"]).expect_json(0);
    for count in ["frames", "records", "bytes"] {
        assert!(beside_a_server[count].as_u64() > alone[count].as_u64(), "{count}: {alone} {beside_a_server}");
    }
}

#[test]
fn the_check_names_damage_that_keeps_the_store_from_opening() {
    type Harm = fn(&Fixture) -> PathBuf;
    let cases: [(&str, Harm); 3] = [
        ("a flipped byte", |fixture| {
            flip_a_byte(&first_segment(fixture));
            first_segment(fixture)
        }),
        ("a cut", |fixture| {
            fs::File::options().write(true).open(first_segment(fixture)).unwrap().set_len(100).unwrap();
            first_segment(fixture)
        }),
        ("a missing segment", |fixture| {
            let segment = first_segment(fixture);
            fs::remove_file(&segment).unwrap();
            segment
        }),
    ];
    for (case, harm) in cases {
        let fixture = fixture_with_a_task();
        let file = harm(&fixture);
        let harmed_bytes = fs::read(&file).ok();

        let output = fixture.run_melra(&["store", "check"]);
        let report = output.expect_json(1);
        assert_eq!((&report["ok"], &report["damage"][0]["file"]), (&json!(false), &json!(file)), "{case}");
        assert!(report["damage"][0]["offset"].as_u64().unwrap() <= 100, "{case}: {report}");
        assert_starts_with(&output.stderr, &format!("melra: store_damaged: {}", file.display()));
        assert_contains(&output.stderr, "copy a backup");
        assert!(fs::read(&file).ok() == harmed_bytes, "{case}");
    }

    let fixture = fixture_with_a_task();
    let format_file = fixture.home.join("store/format");
    fs::write(&format_file, "garbage").unwrap();
    let output = fixture.run_melra(&["store", "check"]);
    assert_starts_with(output.expect_error(), &format!("store_damaged: {}", format_file.display()));
}

#[test]
fn the_check_finds_damage_in_a_store_that_a_server_has_open() {
    let fixture = Fixture::new();
    let agent = fixture.serve();
    agent.run(&system_info());
    flip_a_byte(&first_segment(&fixture));

    let report = fixture.run_melra(&["store", "check"]).expect_json(1);
    assert_eq!(report["damage"], json!([{"file": first_segment(&fixture), "offset": 24, "problem": "frame"}]));
}

#[test]
fn a_home_without_a_store_and_postgres_are_neither_checked_nor_backed_up() {
    let mut fixture = Fixture::new();
    let folder = fixture.root.join("backup");
    assert_contains(fixture.run_melra(&["store", "check"]).expect_error(), "has no store");
    assert_contains(back_up(&fixture, &folder).expect_error(), "has no store");
    assert!(!fixture.home.exists());

    // The store in the home is not the one in use, so it must not be passed as whole in place of the database.
    fixture.run_request(&system_info()).expect_json(0);
    fixture.set_env("MELRA_STORE", format!("postgres:///melra?host={}", fixture.root.display()));
    let refusals = [(fixture.run_melra(&["store", "check"]), "pg_amcheck"), (back_up(&fixture, &folder), "pg_dump")];
    for (output, tool) in refusals {
        assert_starts_with(output.expect_error(), "store_in_postgres");
        assert_contains(&output.stderr, tool);
    }
    assert!(!folder.exists());
}

#[test]
fn a_backup_overwrites_nothing_and_holds_no_key() {
    let fixture = fixture_with_a_task();
    fixture.write_file("taken", "mine");
    for taken in [fixture.workspace.join("taken"), fixture.workspace.clone()] {
        assert_starts_with(back_up(&fixture, &taken).expect_error(), "backup_exists");
    }
    assert_eq!(fixture.read_file("taken").unwrap(), "mine");

    let output = fixture.run_melra(&["store", "backup", "relative"]);
    let folder = fixture.workspace.join("relative");
    assert_eq!(output.expect_json(0)["path"], json!(folder));
    assert_contains(&output.stderr, "payload.key");
    assert_contains(&output.stderr, "To restore");
    let key = fs::read_to_string(fixture.home.join("payload.key")).unwrap();
    assert!(!fixture::read_all_files_under(&folder).contains(key.trim()));

    let restored = restore(&fixture, &folder);
    fs::remove_file(restored.home.join("payload.key")).unwrap();
    assert_starts_with(restored.run_melra(&["tasks"]).expect_error(), "payload_key_mismatch");
}

#[test]
fn a_damaged_store_gives_no_backup() {
    let fixture = fixture_with_a_task();
    flip_a_byte(&first_segment(&fixture));
    let folder = fixture.root.join("backup");
    assert_starts_with(back_up(&fixture, &folder).expect_error(), "store_damaged");
    assert!(!folder.exists());
}

/// Sets its flag when dropped, so that a failed assertion also ends the threads that watch the flag.
struct SetOnDrop<'a>(&'a AtomicBool);

impl Drop for SetOnDrop<'_> {
    fn drop(&mut self) {
        self.0.store(true, Ordering::Relaxed);
    }
}

#[test]
fn a_backup_taken_during_writes_and_prunes_has_all_that_was_acknowledged_before_it() {
    const BACKUPS: usize = 4;
    let fixture = Fixture::with_policy(json!({"maxCallsPerMinute": 1_000_000}));
    let agents = [fixture.serve(), fixture.serve(), fixture.serve()];
    let waiting = agents[0].plan(&file_write("later", "planned before every backup"));
    let acknowledged: Mutex<Vec<Value>> = Mutex::default();
    let prunes = AtomicUsize::new(0);
    let is_over = AtomicBool::new(false);

    let mut backups = Vec::new();
    thread::scope(|scope| {
        let _stop = SetOnDrop(&is_over);
        for agent in &agents {
            scope.spawn(|| {
                while !is_over.load(Ordering::Relaxed) {
                    let reply = agent.run(&system_info());
                    acknowledged.lock().unwrap().push(reply);
                }
            });
        }
        // No task is this old, so each prune only moves the live records to a new segment and deletes the old ones.
        scope.spawn(|| {
            while !is_over.load(Ordering::Relaxed) {
                fixture.run_melra(&["prune", "--older-than", "1d"]).expect_json(0);
                prunes.fetch_add(1, Ordering::Relaxed);
            }
        });

        let oldest_segment = first_segment(&fixture);
        for number in 0..BACKUPS {
            wait_until("another prune has finished", || prunes.load(Ordering::Relaxed) > number);
            wait_until("more tasks have finished", || acknowledged.lock().unwrap().len() > 3 * number);
            let expected = acknowledged.lock().unwrap().clone();
            let head = fixture.run_melra(&["audit", "head"]).expect_json(0);
            let folder = fixture.root.join(format!("backup-{number}"));
            back_up(&fixture, &folder).expect_json(0);
            backups.push((folder, expected, head));
        }
        wait_until("a prune has deleted a segment", || !oldest_segment.exists());
    });

    for (folder, expected, head) in backups {
        let restored = restore(&fixture, &folder);
        restored.run_melra(&["store", "check"]).expect_json(0);
        let position = format!("{}:{}", head["sequence"], as_str(&head["link"]));
        restored.run_melra(&["audit", "verify", "--head", &position]).expect_json(0);

        let agent = restored.serve();
        for reply in expected {
            let stored = agent.call("melra_receipt", json!({"taskId": reply["task"]["id"]}));
            assert_eq!(stored["receipts"], json!([reply["receipt"]]));
            assert_eq!(stored["certificate"], reply["certificate"]);
        }
        assert_eq!(agent.status(&waiting)["status"], "awaiting_approval");
        assert_eq!(agent.run(&system_info())["task"]["status"], "verified_success");
    }
}

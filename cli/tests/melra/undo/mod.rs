//! Tests of seeing and undoing what agents did. `evals/undo` plays random sequences against a model, and
//! `evals/snapshot_crash` kills snapshots and restores.

mod commands;
mod file_operations;
mod git;
mod limits;
mod output;
mod released_records;
mod selections;

use std::{
    fs,
    os::unix::fs::{MetadataExt, PermissionsExt, symlink},
    path::Path,
};

use serde_json::{Value, json};

use crate::support::{requests::*, *};

/// Builds the request for a file action with these further fields.
fn file_request(action: &str, path: &str, fields: Value) -> Value {
    task_request(merge(json!({"kind": "file", "action": action, "path": path}), fields))
}

/// Builds a request to replace `old` with `new` in a file.
fn file_edit(path: &str, old: &str, new: &str) -> Value {
    file_request("edit", path, json!({"edits": [{"old": old, "new": new}]}))
}

/// Builds a request to delete a file or a whole folder.
fn file_delete(path: &str) -> Value {
    file_request("delete", path, json!({"recursive": true}))
}

/// Builds a request to move a file or a folder, overwriting the destination.
fn file_move(path: &str, destination: &str) -> Value {
    file_request("move", path, json!({"destination": destination, "overwrite": true}))
}

/// Builds a request to undo what a task changed.
fn file_undo(task: &Value) -> Value {
    task_request(json!({"kind": "file", "action": "undo", "taskId": task["id"]}))
}

/// Builds a request to run a shell script. The default policy allows no shell, but does allow Node.js to start one.
fn script(text: &str) -> Value {
    terminal_run(
        "node",
        &["-e", "child_process.execFileSync('sh', ['-ec', process.argv[1]], {stdio: 'inherit'})", text],
    )
}

/// Runs a request that must succeed, and returns its task.
#[track_caller]
fn run_expecting_success(agent: &McpClient, request: &Value) -> Value {
    let mut reply = agent.run(request);
    assert_eq!(
        reply["task"]["status"], "verified_success",
        "{request}: {} {}",
        reply["task"]["error"], reply["output"]
    );
    reply["task"].take()
}

/// Runs a request that must fail, and returns its task's error.
#[track_caller]
fn run_expecting_failure(agent: &McpClient, request: &Value) -> String {
    let task = agent.run(request)["task"].take();
    assert_eq!(task["status"], "failed", "{request}");
    as_str(&task["error"]).into()
}

/// Runs a shell script in the workspace as a person would, and returns what it printed.
#[track_caller]
fn by_hand(fixture: &Fixture, script: &str) -> String {
    let output = fixture.command_for("sh").args(["-ec", script]).output().unwrap();
    assert!(output.status.success(), "{script}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8_lossy(&output.stdout).into()
}

/// Runs `melra undo --yes`, which must succeed, and returns its reply.
#[track_caller]
fn undo(fixture: &Fixture, selection: &[&str]) -> Value {
    fixture.run_melra(&[&["undo", "--yes"], selection].concat()).expect_json(0)
}

/// Runs `melra undo --yes`, which must fail and change nothing, and returns its task's error.
#[track_caller]
fn undo_expecting_failure(fixture: &Fixture, selection: &[&str]) -> String {
    let before = describe_tree(&fixture.workspace);
    let reply = fixture.run_melra(&[&["undo", "--yes"], selection].concat()).expect_json(2);
    assert_eq!(describe_tree(&fixture.workspace), before);
    as_str(&reply["task"]["error"]).into()
}

#[track_caller]
fn log(fixture: &Fixture, selection: &[&str]) -> Vec<Value> {
    fixture.run_melra(&[&["log"], selection].concat()).expect_json(0)["entries"].as_array().unwrap().clone()
}

/// Writes the `changed` of a result as `added a, deleted b`.
fn changed(result: &Value) -> String {
    let files = result["changed"].as_array().unwrap().iter();
    files.map(|file| format!("{} {}", as_str(&file["change"]), as_str(&file["path"]))).collect::<Vec<_>>().join(", ")
}

/// Describes every entry below `folder`, but for git's own, by its path, its mode, and its bytes or link target.
fn describe_tree(folder: &Path) -> Vec<String> {
    let mut entries = Vec::new();
    for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).filter(|path| !path.ends_with(".git"))
    {
        let stat = path.symlink_metadata().unwrap();
        let link = fs::read_link(&path).ok();
        let bytes = if stat.is_file() { fs::read(&path).unwrap() } else { Vec::new() };
        entries.push(format!("{path:?} {:o} {} {link:?}", stat.mode(), bytes.escape_ascii()));
        if stat.is_dir() {
            entries.extend(describe_tree(&path));
        }
    }
    entries.sort();
    entries
}

/// Sets the mode of a path in the workspace.
fn chmod(fixture: &Fixture, path: &str, mode: u32) {
    fs::set_permissions(fixture.workspace.join(path), fs::Permissions::from_mode(mode)).unwrap();
}

/// Creates a fixture whose workspace has what an undo could get wrong: unusual modes, bytes that are not UTF-8, an
/// empty folder and symbolic links.
fn fixture_with_files() -> Fixture {
    let fixture = Fixture::new();
    fs::create_dir_all(fixture.workspace.join("d/empty")).unwrap();
    for (path, mode) in [("run", 0o755), ("private", 0o600), ("fixed", 0o444), ("d/run", 0o4750), ("d/fixed", 0o444)] {
        fixture.write_file(path, [b"\xef\xbb\xbfcaf\xe9\r\nold\n", path.as_bytes()].concat());
        chmod(&fixture, path, mode);
    }
    chmod(&fixture, "d", 0o755);
    chmod(&fixture, "d/empty", 0o500);
    symlink("private", fixture.workspace.join("link")).unwrap();
    symlink("../../nowhere", fixture.workspace.join("d/link")).unwrap();
    fixture
}

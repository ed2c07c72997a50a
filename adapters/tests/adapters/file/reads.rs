//! Read, hash, stat and list.

use std::{
    fs,
    time::{Duration, SystemTime},
};

use serde_json::{Value, json};

use super::fixture::{MAX_FILE_BYTES, SHA256_OF_ABC, TestWorkspace, assert_refused, parse_op};
use crate::support::refusal;

fn entry_names(listed: &Value) -> Vec<&str> {
    listed["entries"].as_array().unwrap().iter().map(|entry| entry["name"].as_str().unwrap()).collect()
}

#[tokio::test]
async fn read_hash_and_stat_describe_a_file() {
    let workspace = TestWorkspace::with_entries(&["d/a", "link -> d/a"]);
    let modified = SystemTime::UNIX_EPOCH + Duration::from_millis(1_500);
    fs::File::open(workspace.root.join("d/a")).unwrap().set_modified(modified).unwrap();

    let read = json!({"path": "d/a", "content": "abc", "encoding": "utf8", "size": 3, "sha256": SHA256_OF_ABC});
    assert_eq!(workspace.run(parse_op("read d/a")).await.unwrap(), read);
    assert_eq!(
        workspace.run(parse_op("hash link")).await.unwrap(),
        json!({"path": "d/a", "size": 3, "sha256": SHA256_OF_ABC})
    );
    let stat =
        json!({"path": "d/a", "exists": true, "type": "file", "size": 3, "modifiedAt": "1970-01-01T00:00:01.500Z"});
    assert_eq!(workspace.run(parse_op("stat d/a")).await.unwrap(), stat);
    assert_eq!(workspace.run(parse_op("stat link")).await.unwrap()["type"], "symlink");
}

#[tokio::test]
async fn bytes_that_are_not_text_are_read_only_as_base64() {
    let workspace = TestWorkspace::with_entries(&[]);
    workspace.run(parse_op("write bytes _wA --base64")).await.unwrap();
    assert_eq!(fs::read(workspace.root.join("bytes")).unwrap(), [0xff, 0]);
    assert_eq!(refusal(workspace.run(parse_op("read bytes")).await), "file_not_utf8");
    assert_eq!(workspace.run(parse_op("read bytes --base64")).await.unwrap()["content"], "/wA=");
}

#[tokio::test]
async fn only_a_regular_file_within_the_limit_is_read() {
    let full = "x".repeat(MAX_FILE_BYTES);
    let workspace =
        TestWorkspace::with_entries(&[&format!("full={full}"), &format!("big={full}x"), "d/", "pipe|", "loop -> loop"]);
    assert_eq!(workspace.run(parse_op("read full")).await.unwrap()["content"], full);
    let cases = [
        ("read big", "file_size_limit_exceeded"),
        ("hash big", "file_size_limit_exceeded"),
        ("read d", "file_read_requires_regular_file"),
        ("read pipe", "file_read_requires_regular_file"),
        ("hash pipe", "file_hash_requires_regular_file"),
        ("list pipe", "ENOTDIR"),
        ("read pipe/a", "ENOTDIR"),
        ("read missing", "ENOENT"),
        ("stat missing/a", "ENOENT"),
        ("read loop", "ELOOP"),
        ("read a\0b", "EINVAL"),
    ];
    assert_refused(&workspace, &cases).await;
}

#[tokio::test]
async fn a_list_is_sorted_and_follows_no_link() {
    let workspace = TestWorkspace::with_entries(&["top/a/z", "top/a.txt", "top/out -> ../../outside", "top/pipe|"]);
    let entries = json!([
        {"name": "a", "type": "directory"},
        {"name": "a.txt", "type": "file"},
        {"name": "a/z", "type": "file"},
        {"name": "out", "type": "symlink"},
        {"name": "pipe", "type": "other"},
    ]);
    let listed = workspace.run(parse_op("list top --recursive")).await.unwrap();
    assert_eq!(listed, json!({"path": "top", "entries": entries, "truncated": false}));
    let listed = workspace.run(parse_op("list .")).await.unwrap();
    assert_eq!((&listed["path"], entry_names(&listed)), (&json!("."), vec!["top"]));
}

#[tokio::test]
async fn a_long_list_is_cut_after_the_first_thousand() {
    let files: Vec<_> = (0..1000).map(|number| format!("d/{number:04}")).collect();
    let workspace = TestWorkspace::with_entries(&files.iter().map(String::as_str).chain(["z"]).collect::<Vec<_>>());

    let whole = workspace.run(parse_op("list d")).await.unwrap();
    assert_eq!((entry_names(&whole).len(), &whole["truncated"]), (1000, &json!(false)));
    let cut = workspace.run(parse_op("list . --recursive")).await.unwrap();
    assert_eq!(entry_names(&cut)[1..], files[..999]);
    assert_eq!(cut["truncated"], true);
}

//! Write, move, delete and mkdir: their results, their failures, and races between them.

use std::{
    fs::{self, Permissions},
    io::Read,
    os::unix::fs::{MetadataExt, PermissionsExt, chown},
};

use futures::future::join_all;
use melra_core::adapter::{Adapter, Fault, Permit, Survey};
use serde_json::json;
use tokio_util::sync::CancellationToken;

use super::fixture::{MAX_FILE_BYTES, SHA256_OF_ABC, TestWorkspace, assert_refused, parse_op};
use crate::support::{dispatch_handle_stopped_by, refusal};

#[tokio::test]
async fn each_change_does_what_it_reports() {
    let workspace = TestWorkspace::with_entries(&[]);
    let steps = [
        ("write a/b/c abc", json!({"written": true, "path": "a/b/c", "size": 3, "sha256": SHA256_OF_ABC})),
        ("move a/b/c d/e", json!({"moved": true, "path": "a/b/c", "destination": "d/e"})),
        ("mkdir f", json!({"created": true, "path": "f"})),
        ("mkdir f/g/h --recursive", json!({"created": true, "path": "f/g/h"})),
        ("mkdir f/g --recursive", json!({"created": true, "path": "f/g"})),
        ("delete a --recursive", json!({"deleted": true, "path": "a"})),
    ];
    let changed = [
        &[("a/b/c", "added")][..],
        &[("a/b/c", "deleted"), ("d/e", "added")],
        &[("f", "added")],
        &[("f/g/h", "added")],
        &[],
        &[("a/b", "deleted")],
    ];
    for ((line, mut result), changed) in steps.into_iter().zip(changed) {
        result["changed"] = changed.iter().map(|(path, change)| json!({"path": path, "change": change})).collect();
        assert_eq!(workspace.run(parse_op(line)).await, Ok(result));
    }
    assert_eq!(workspace.tree(), ["d/", "d/e=abc", "f/", "f/g/", "f/g/h/"]);
}

#[tokio::test]
async fn a_write_replaces_a_file_whole_and_keeps_its_mode_and_owner() {
    let workspace = TestWorkspace::with_entries(&["a", "link -> a"]);
    let path = workspace.root.join("a");
    // Only root can give the file away; for anyone else the owner to keep is their own.
    let _ = chown(&path, Some(1234), Some(1234));
    fs::set_permissions(&path, Permissions::from_mode(0o751)).unwrap();
    let mut reader = fs::File::open(&path).unwrap();

    workspace.run(parse_op("write link new")).await.unwrap();

    assert_eq!(workspace.tree(), ["a=new", "link -> a"]);
    let old = reader.metadata().unwrap();
    let new = fs::metadata(&path).unwrap();
    assert_eq!((new.mode(), new.uid(), new.gid()), (old.mode(), old.uid(), old.gid()));
    let mut seen = String::new();
    reader.read_to_string(&mut seen).unwrap();
    assert_eq!(seen, "abc");
}

#[tokio::test]
async fn move_and_delete_act_on_a_link_itself() {
    let workspace = TestWorkspace::with_entries(&[
        "a",
        "b=old",
        "to-b -> b",
        "out -> ../outside",
        "d/out -> ../../outside",
        "lost -> no",
    ]);
    for line in ["move out moved", "move a to-b --overwrite", "delete d --recursive", "delete lost"] {
        workspace.run(parse_op(line)).await.unwrap();
    }
    assert_eq!(workspace.tree(), ["b=old", "moved -> ../outside", "to-b=abc"]);
    assert_eq!(workspace.read_text("../outside/secret"), "abc");
}

#[tokio::test]
async fn a_change_that_fails_leaves_nothing_behind() {
    let workspace = TestWorkspace::with_entries(&["a", "b", "d/x", "empty/", "pipe|", "lost -> nowhere"]);
    fs::hard_link(workspace.root.join("a"), workspace.root.join("twin")).unwrap();
    let long = "n".repeat(300);
    let cases = [
        (&*format!("write new/a {}", "x".repeat(MAX_FILE_BYTES + 1)), "file_size_limit_exceeded"),
        ("write new/a ? --base64", "file_content_invalid_base64"),
        ("write d", "EISDIR"),
        ("write pipe", "file_write_requires_regular_file"),
        ("write a/b", "ENOTDIR"),
        ("write lost", "file_write_dangling_symlink"),
        ("write lost/a", "file_write_dangling_symlink"),
        (&format!("write new/er/{long}"), "ENAMETOOLONG"),
        (&format!("move a new/er/{long}"), "ENAMETOOLONG"),
        (&format!("mkdir new/{long}/a --recursive"), "ENAMETOOLONG"),
        ("move a b", "file_destination_exists"),
        ("move a lost", "file_destination_exists"),
        ("move a twin --overwrite", "file_move_same_file"),
        ("move missing new/a", "ENOENT"),
        ("move d d/e/f", "EINVAL"),
        ("move a d --overwrite", "EISDIR"),
        ("move empty d --overwrite", "ENOTEMPTY"),
        ("delete empty", "EISDIR"),
        ("delete missing", "ENOENT"),
        ("mkdir d", "EEXIST"),
        ("mkdir a --recursive", "EEXIST"),
        ("mkdir new/er", "ENOENT"),
    ];
    assert_refused(&workspace, &cases).await;
}

#[tokio::test]
async fn a_write_lands_only_on_what_was_there_at_planning() {
    let big = format!("a={}", "x".repeat(MAX_FILE_BYTES + 1));
    for (before, meanwhile) in [("a=1", "a=2"), ("other", "a="), (&big, &format!("{big}x"))] {
        let workspace = TestWorkspace::with_entries(&[before]);
        let permit = workspace.plan(parse_op("write a")).await;
        workspace.add(meanwhile);
        let tree = workspace.tree();
        assert_eq!(refusal(workspace.execute(permit).await), "file_changed_since_plan");
        assert_eq!(workspace.tree(), tree);
        workspace.run(parse_op("write a")).await.unwrap();
    }
    let unseen = Permit::unclaimed(parse_op("write a"), Survey::default());
    assert_eq!(refusal(TestWorkspace::with_entries(&[]).execute(unseen).await), "file_changed_since_plan");
}

#[tokio::test]
async fn of_concurrent_writes_planned_against_one_state_one_lands() {
    let workspace = TestWorkspace::with_entries(&[]);
    for round in 0..10 {
        let permits =
            join_all((0..8).map(|writer| workspace.plan(parse_op(&format!("write d/a {round}.{writer}"))))).await;
        let outcomes = join_all(permits.into_iter().map(|permit| workspace.execute(permit))).await;
        let landed: Vec<_> = (0..8).filter(|writer| outcomes[*writer].is_ok()).collect();
        assert_eq!(landed.len(), 1, "{outcomes:?}");
        assert_eq!(workspace.tree(), ["d/".into(), format!("d/a={round}.{}", landed[0])]);
        for lost in outcomes.into_iter().filter(Result::is_err) {
            assert_eq!(refusal(lost), "file_changed_since_plan");
        }
    }
}

#[tokio::test]
async fn writes_planned_into_one_new_folder_all_land() {
    let workspace = TestWorkspace::with_entries(&[]);
    let permits =
        join_all(["write d/e/a", "write d/e/b", "write d/c"].map(|line| workspace.plan(parse_op(line)))).await;
    let outcomes = join_all(permits.into_iter().map(|permit| workspace.execute(permit))).await;
    assert!(outcomes.iter().all(Result::is_ok), "{outcomes:?}");
    assert_eq!(workspace.tree(), ["d/", "d/c=new", "d/e/", "d/e/a=new", "d/e/b=new"]);
}

#[tokio::test]
async fn a_stopped_change_does_not_start() {
    let workspace = TestWorkspace::with_entries(&["a"]);
    let stop = CancellationToken::new();
    stop.cancel();
    for line in ["write a", "move a b", "delete a", "mkdir d"] {
        assert_eq!(
            workspace.adapter.dispatch(workspace.plan(parse_op(line)).await, dispatch_handle_stopped_by(&stop)).await,
            Err(Fault::Stopped)
        );
    }
    assert_eq!(workspace.tree(), ["a=abc"]);
}

#[tokio::test]
async fn a_delete_that_fails_is_unknown_only_if_it_removed_something() {
    let workspace = TestWorkspace::with_entries(&["d/a/", "d/b/"]);
    // A delete meets entries in the file system's own order.
    let order: Vec<_> = fs::read_dir(workspace.root.join("d")).unwrap().map(|entry| entry.unwrap().path()).collect();
    fs::create_dir_all(order[1].join("deep/".repeat(130))).unwrap();

    let outcome = workspace.run(parse_op("delete d --recursive")).await;
    assert!(matches!(&outcome, Err(Fault::Unknown(reason)) if reason.starts_with("file_tree_too_deep")), "{outcome:?}");
    assert!(!order[0].exists());
    assert_refused(&workspace, &[("delete d --recursive", "file_tree_too_deep")]).await;
}

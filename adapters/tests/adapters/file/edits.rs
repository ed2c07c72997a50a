//! Edits, and the previews and warnings of changes.

use std::{fs, os::unix::fs::PermissionsExt, process::Command};

use melra_core::{
    adapter::{Adapter, Preview, Survey, SurveyPurpose},
    operation::Operation,
};
use serde_json::json;

use super::fixture::{SHA256_OF_ABC, TestWorkspace, file_op, parse_op};
use crate::support::refusal;

/// A size limit that none of these tests' files reaches.
const LARGE_MAX_FILE_BYTES: usize = 8 << 20;

/// Builds one edit of the file `a`.
fn edit(old: &str, new: &str, all: bool) -> Operation {
    file_op(json!({"action": "edit", "path": "a", "edits": [{"old": old, "new": new, "all": all}]}))
}

impl TestWorkspace {
    async fn survey_at_planning(&self, operation: &Operation) -> Survey {
        self.adapter.survey(operation, SurveyPurpose::Planning).await.unwrap()
    }

    async fn preview_diff(&self, operation: &Operation) -> String {
        self.survey_at_planning(operation).await.preview.unwrap().diff
    }
}

#[tokio::test]
async fn an_edit_changes_only_what_it_names() {
    let workspace = TestWorkspace::with_entries(&[]);
    /// The file before, the edit's `old` and `new`, and the file after.
    type Case = (&'static [u8], &'static str, &'static str, &'static [u8]);
    let once: &[Case] = &[
        (b"a\r\nb\nc\r\nd", "a\nb\nc", "A\nB\nC", b"A\r\nB\nC\r\nd"),
        (b"a\nb\r\nc\n", "b\nc", "b\nnew\nc", b"a\nb\r\nnew\r\nc\n"),
        (b"a\nb\r\nc\n", "b", "b\nnew", b"a\nb\r\nnew\r\nc\n"),
        (b"a\r\nb\nc\r\n", "b", "b\nnew", b"a\r\nb\nnew\nc\r\n"),
        (b"a\r\nb", "b", "b\nnew", b"a\r\nb\r\nnew"),
        (b"a\r\nb\r\nc\r\n", "\nb", "", b"a\r\nc\r\n"),
        (b"a\r\nb\r\nc\r\n", "b\n", "", b"a\r\nc\r\n"),
        (b"a\r\nb a\nb", "a\r\nb", "x\r\ny", b"x\r\ny a\nb"),
        (b"a\nb\nc a\r\nb\r\nc", "a\r\nb\nc", "x", b"a\nb\nc x"),
        (b"a\rb\r\n", "a\rb\n", "c\n", b"c\r\n"),
        (b"\xef\xbb\xbfa\r\nb", "a\nb", "\u{e9}", b"\xef\xbb\xbf\xc3\xa9"),
        (b"caf\xe9\r\nx=1\0", "\nx=1", "\nx=2", b"caf\xe9\r\nx=2\0"),
        (b"(a.*)", "(a.*)", "$1 $0 \\1 ${a}", b"$1 $0 \\1 ${a}"),
    ];
    let everywhere: &[Case] = &[
        (b"x\r\nx\nx", "x", "x\ny", b"x\r\ny\r\nx\ny\nx\ny"),
        (b"a\r\nb a\nb", "a\nb", "c\nd", b"c\r\nd c\nd"),
        (b"aaa", "aa", "aaa", b"aaaa"),
    ];
    for (cases, all) in [(once, false), (everywhere, true)] {
        for (before, old, new, after) in cases {
            fs::write(workspace.root.join("a"), before).unwrap();
            let result = workspace.run(edit(old, new, all)).await.unwrap();
            let found = fs::read(workspace.root.join("a")).unwrap();
            assert_eq!(found.escape_ascii().to_string(), after.escape_ascii().to_string(), "{old:?}");
            assert_eq!((&result["edited"], &result["size"]), (&json!(true), &json!(after.len())));
        }
    }
}

#[tokio::test]
async fn edits_build_on_each_other_and_keep_the_mode_and_the_link() {
    for mode in [0o755, 0o600, 0o444] {
        let workspace = TestWorkspace::with_entries(&["real=x", "a -> real"]);
        fs::set_permissions(workspace.root.join("real"), fs::Permissions::from_mode(mode)).unwrap();
        let edits = json!([{"old": "x", "new": "ay"}, {"old": "y", "new": "bc"}]);
        let result = workspace.run(file_op(json!({"action": "edit", "path": "a", "edits": edits}))).await.unwrap();
        let changed = json!([{"path": "real", "change": "modified"}]);
        assert_eq!(
            result,
            json!({"edited": true, "path": "real", "size": 3, "sha256": SHA256_OF_ABC, "changed": changed})
        );
        assert_eq!(workspace.tree(), ["a -> real", "real=abc"]);
        assert_eq!(fs::metadata(workspace.root.join("real")).unwrap().permissions().mode() & 0o7777, mode);
    }
}

#[tokio::test]
async fn an_edit_that_cannot_be_made_whole_changes_nothing() {
    let workspace = TestWorkspace::with_entries(&[
        "a=one\ntwo\r\none\r\nxxx",
        "d/",
        "pipe|",
        "out -> ../outside/secret",
        ".git/config",
    ]);
    let edit_at = |path: &str| file_op(json!({"action": "edit", "path": path, "edits": [{"old": "abc", "new": "x"}]}));
    let second_misses = json!([{"old": "two", "new": "2"}, {"old": "two", "new": "3"}]);
    let before = workspace.tree();
    for (operation, code) in [
        (edit("three", "3", true), "file_edit_not_found"),
        (edit("one\r\ntwo", "", false), "file_edit_not_found"),
        (file_op(json!({"action": "edit", "path": "a", "edits": second_misses})), "file_edit_not_found"),
        (edit("one\n", "1", false), "file_edit_ambiguous"),
        (edit("xx", "y", false), "file_edit_ambiguous"),
        (edit("x", &"y".repeat(40), true), "file_size_limit_exceeded"),
        (edit_at("missing"), "ENOENT"),
        (edit_at("d"), "file_edit_requires_regular_file"),
        (edit_at("pipe"), "file_edit_requires_regular_file"),
        (edit_at("out"), "path_outside_workspace"),
        (edit_at(".git/config"), "path_git_metadata"),
    ] {
        assert_eq!(refusal(workspace.run(operation).await), code);
        assert_eq!(workspace.tree(), before, "{code}");
    }
    let ambiguous = workspace.survey_at_planning(&edit("one", "1", false)).await;
    assert!(ambiguous.obstacle.unwrap().to_string().contains("lines 1 and 3"));
    assert_eq!(ambiguous.targets, ["a"]);
}

#[tokio::test]
async fn nothing_is_lost_that_the_claim_did_not_keep() {
    for operation in [edit("b", "x", false), parse_op("delete a"), parse_op("move b a --overwrite")] {
        let workspace = TestWorkspace::with_entries(&["a", "b"]);
        let permit = workspace.plan(operation).await;
        workspace.add("a=abc, saved later");
        assert_eq!(refusal(workspace.execute(permit).await), "file_changed_since_plan");
        assert_eq!(workspace.tree(), ["a=abc, saved later", "b=abc"]);
    }
}

#[tokio::test]
async fn any_change_can_insist_on_a_hash() {
    for action in ["write", "edit", "move", "delete"] {
        let workspace = TestWorkspace::with_entries(&["a", "b=other"]);
        let change_at = |path: &str| {
            file_op(json!({
                "action": action, "path": path, "content": "x", "destination": "c",
                "edits": [{"old": "a", "new": "x"}], "expectedSha256": SHA256_OF_ABC.to_uppercase(),
            }))
        };
        for path in ["b", "missing"] {
            assert_eq!(refusal(workspace.run(change_at(path)).await), "file_hash_mismatch", "{action} {path}");
        }
        assert_eq!(workspace.tree(), ["a=abc", "b=other"]);
        workspace.run(change_at("a")).await.unwrap();
    }
}

#[tokio::test]
async fn only_a_new_redaction_marker_carries_a_warning() {
    let workspace = TestWorkspace::with_entries(&["a=key=[REDACTED_TOKEN] x"]);
    for (old, new, warns) in [
        ("x", "y", false),
        ("x", "[REDACTED_ and more", false),
        ("x", "[REDACTED_TOKEN]", true),
        ("TOKEN", "API_KEY", true),
        ("key=[REDACTED_TOKEN] x", "other=[REDACTED_TOKEN]", true),
    ] {
        assert_eq!(workspace.survey_at_planning(&edit(old, new, false)).await.caution.is_some(), warns, "{new}");
    }
    assert!(workspace.survey_at_planning(&parse_op("write new [REDACTED_JWT]")).await.caution.is_some());
}

#[tokio::test]
async fn a_preview_says_what_would_happen() {
    let workspace =
        TestWorkspace::with_entries(&["a=1\n2\n3\n4\n5\n6\n7\n8\n9\n", "b=old\n", "bin=\0", "d/e/x", "link -> a"]);
    for (operation, diff) in [
        (edit("5", "five", false), "--- a/a\n+++ b/a\n@@ -2,7 +2,7 @@\n 2\n 3\n 4\n-5\n+five\n 6\n 7\n 8\n"),
        (parse_op("write new x"), "--- /dev/null\n+++ b/new\n@@ -0,0 +1 @@\n+x\n\\ No newline at end of file\n"),
        (parse_op("write a\n+b x\n"), "--- /dev/null\n+++ \"b/a\\n+b\"\n@@ -0,0 +1 @@\n+x\n"),
        (parse_op("write b old\n"), ""),
        (parse_op("write bin x"), "Binary files a/bin and b/bin differ\n"),
        (parse_op("move a b --overwrite"), "rename from a\nrename to b\n--- a/b\n+++ /dev/null\n@@ -1 +0,0 @@\n-old\n"),
        (parse_op("delete d --recursive"), "deleted directory d (entries: 2)\n  e\n  e/x\n"),
        (parse_op("delete link"), "deleted link link -> a\n"),
        (parse_op("mkdir new"), "new directory new\n"),
    ] {
        assert_eq!(
            workspace.survey_at_planning(&operation).await.preview,
            Some(Preview { diff: diff.into(), undoable: true })
        );
    }
}

#[tokio::test]
async fn git_applies_a_preview_to_the_same_effect() {
    let workspace = TestWorkspace::with_size_limit(LARGE_MAX_FILE_BYTES, &[]);
    let numbers: String = (0..40).map(|number| format!("{number}\n")).collect();
    for (before, after) in [
        (numbers.clone(), numbers.replacen("2\n", "", 1).replace("\n37\n", "\nx\ny\n")),
        (numbers.clone(), format!("first\n{numbers}last")),
        (numbers.replace('\n', "\r\n"), numbers.clone()),
        ("same\n".repeat(20), "same\n".repeat(21)),
        ("a\nb".into(), "a\nb\n".into()),
    ] {
        workspace.add(&format!("a={before}"));
        let diff = workspace.preview_diff(&file_op(json!({"action": "write", "path": "a", "content": after}))).await;
        workspace.add(&format!("patch={diff}"));
        assert!(Command::new("git").args(["apply", "patch"]).current_dir(&workspace.root).status().unwrap().success());
        assert_eq!(workspace.read_text("a"), after, "{diff}");
    }
}

#[tokio::test]
async fn a_preview_is_bounded_and_still_shows_the_change() {
    let workspace = TestWorkspace::with_size_limit(
        LARGE_MAX_FILE_BYTES,
        &[&format!("a={}old{}", "é".repeat(5000), "é".repeat(5000))],
    );
    let diff = workspace.preview_diff(&edit("old", "new", false)).await;
    assert!(diff.len() < 1200 && diff.contains("éoldé") && diff.contains("énewé") && !diff.contains('\u{fffd}'));

    workspace.add(&format!("a={}old\n", "line\n".repeat(250_000)));
    assert!(workspace.preview_diff(&edit("old", "new", false)).await.contains("@@ -249998,4 +249998,4 @@"));
    let diff = workspace.preview_diff(&parse_op("delete a")).await;
    assert!(diff.len() <= 8192 && diff.ends_with("the change goes on\n"));
}

#[tokio::test]
async fn what_could_not_be_put_back_is_not_called_undoable() {
    let workspace = TestWorkspace::with_entries(&["d/pipe|", "huge"]);
    fs::File::options().write(true).open(workspace.root.join("huge")).unwrap().set_len(65 << 20).unwrap();
    for line in ["delete d --recursive", "delete huge", "write huge", "mkdir d --recursive"] {
        assert!(!workspace.survey_at_planning(&parse_op(line)).await.preview.unwrap().undoable, "{line}");
    }
    assert!(workspace.survey_at_planning(&parse_op("move huge elsewhere")).await.preview.unwrap().undoable);
}

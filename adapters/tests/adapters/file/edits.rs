//! Edits, and the previews and warnings of changes.

use std::{fs, os::unix::fs::PermissionsExt, process::Command};

use melra_core::{
    adapter::{Adapter, Preview, Survey, SurveyPurpose},
    operation::Operation,
};
use serde_json::json;

use super::{SHA256_OF_ABC, Site, file, op};
use crate::support::refusal;

const ROOMY: usize = 8 << 20;

fn edit(old: &str, new: &str, all: bool) -> Operation {
    file(json!({"action": "edit", "path": "a", "edits": [{"old": old, "new": new, "all": all}]}))
}

impl Site {
    async fn at_planning(&self, operation: &Operation) -> Survey {
        self.adapter.survey(operation, SurveyPurpose::Planning).await.unwrap()
    }

    async fn diff(&self, operation: &Operation) -> String {
        self.at_planning(operation).await.preview.unwrap().diff
    }
}

#[tokio::test]
async fn an_edit_changes_only_what_it_names() {
    let site = Site::with(&[]);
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
            fs::write(site.root.join("a"), before).unwrap();
            let result = site.run(edit(old, new, all)).await.unwrap();
            let found = fs::read(site.root.join("a")).unwrap();
            assert_eq!(found.escape_ascii().to_string(), after.escape_ascii().to_string(), "{old:?}");
            assert_eq!((&result["edited"], &result["size"]), (&json!(true), &json!(after.len())));
        }
    }
}

#[tokio::test]
async fn edits_build_on_each_other_and_keep_the_mode_and_the_link() {
    for mode in [0o755, 0o600, 0o444] {
        let site = Site::with(&["real=x", "a -> real"]);
        fs::set_permissions(site.root.join("real"), fs::Permissions::from_mode(mode)).unwrap();
        let edits = json!([{"old": "x", "new": "ay"}, {"old": "y", "new": "bc"}]);
        let result = site.run(file(json!({"action": "edit", "path": "a", "edits": edits}))).await.unwrap();
        assert_eq!(result, json!({"edited": true, "path": "real", "size": 3, "sha256": SHA256_OF_ABC}));
        assert_eq!(site.tree(), ["a -> real", "real=abc"]);
        assert_eq!(fs::metadata(site.root.join("real")).unwrap().permissions().mode() & 0o7777, mode);
    }
}

#[tokio::test]
async fn an_edit_that_cannot_be_made_whole_changes_nothing() {
    let site = Site::with(&["a=one\ntwo\r\none\r\nxxx", "d/", "pipe|", "out -> ../outside/secret", ".git/config"]);
    let at = |path: &str| file(json!({"action": "edit", "path": path, "edits": [{"old": "abc", "new": "x"}]}));
    let second_misses = json!([{"old": "two", "new": "2"}, {"old": "two", "new": "3"}]);
    let before = site.tree();
    for (operation, code) in [
        (edit("three", "3", true), "file_edit_not_found"),
        (edit("one\r\ntwo", "", false), "file_edit_not_found"),
        (file(json!({"action": "edit", "path": "a", "edits": second_misses})), "file_edit_not_found"),
        (edit("one\n", "1", false), "file_edit_ambiguous"),
        (edit("xx", "y", false), "file_edit_ambiguous"),
        (edit("x", &"y".repeat(40), true), "file_size_limit_exceeded"),
        (at("missing"), "ENOENT"),
        (at("d"), "file_edit_requires_regular_file"),
        (at("pipe"), "file_edit_requires_regular_file"),
        (at("out"), "path_outside_workspace"),
        (at(".git/config"), "path_git_metadata"),
    ] {
        assert_eq!(refusal(site.run(operation).await), code);
        assert_eq!(site.tree(), before, "{code}");
    }
    let ambiguous = site.at_planning(&edit("one", "1", false)).await;
    assert!(ambiguous.obstacle.unwrap().to_string().contains("lines 1 and 3"));
    assert_eq!(ambiguous.targets, ["a"]);
}

#[tokio::test]
async fn nothing_is_lost_that_the_claim_did_not_keep() {
    for operation in [edit("b", "x", false), op("delete a"), op("move b a --overwrite")] {
        let site = Site::with(&["a", "b"]);
        let permit = site.plan(operation).await;
        site.add("a=abc, saved later");
        assert_eq!(refusal(site.execute(permit).await), "file_changed_since_plan");
        assert_eq!(site.tree(), ["a=abc, saved later", "b=abc"]);
    }
}

#[tokio::test]
async fn any_change_can_insist_on_a_hash() {
    for action in ["write", "edit", "move", "delete"] {
        let site = Site::with(&["a", "b=other"]);
        let on = |path: &str| {
            file(json!({
                "action": action, "path": path, "content": "x", "destination": "c",
                "edits": [{"old": "a", "new": "x"}], "expectedSha256": SHA256_OF_ABC.to_uppercase(),
            }))
        };
        for path in ["b", "missing"] {
            assert_eq!(refusal(site.run(on(path)).await), "file_hash_mismatch", "{action} {path}");
        }
        assert_eq!(site.tree(), ["a=abc", "b=other"]);
        site.run(on("a")).await.unwrap();
    }
}

#[tokio::test]
async fn only_a_new_redaction_marker_carries_a_warning() {
    let site = Site::with(&["a=key=[REDACTED_TOKEN] x"]);
    for (old, new, warns) in [
        ("x", "y", false),
        ("x", "[REDACTED_ and more", false),
        ("x", "[REDACTED_TOKEN]", true),
        ("TOKEN", "API_KEY", true),
        ("key=[REDACTED_TOKEN] x", "other=[REDACTED_TOKEN]", true),
    ] {
        assert_eq!(site.at_planning(&edit(old, new, false)).await.caution.is_some(), warns, "{new}");
    }
    assert!(site.at_planning(&op("write new [REDACTED_JWT]")).await.caution.is_some());
}

#[tokio::test]
async fn a_preview_says_what_would_happen() {
    let site = Site::with(&["a=1\n2\n3\n4\n5\n6\n7\n8\n9\n", "b=old\n", "bin=\0", "d/e/x", "link -> a"]);
    for (operation, diff) in [
        (edit("5", "five", false), "--- a/a\n+++ b/a\n@@ -2,7 +2,7 @@\n 2\n 3\n 4\n-5\n+five\n 6\n 7\n 8\n"),
        (op("write new x"), "--- /dev/null\n+++ b/new\n@@ -0,0 +1 @@\n+x\n\\ No newline at end of file\n"),
        (op("write a\n+b x\n"), "--- /dev/null\n+++ \"b/a\\n+b\"\n@@ -0,0 +1 @@\n+x\n"),
        (op("write b old\n"), ""),
        (op("write bin x"), "Binary files a/bin and b/bin differ\n"),
        (op("move a b --overwrite"), "rename from a\nrename to b\n--- a/b\n+++ /dev/null\n@@ -1 +0,0 @@\n-old\n"),
        (op("delete d --recursive"), "deleted directory d (entries: 2)\n  e\n  e/x\n"),
        (op("delete link"), "deleted link link -> a\n"),
        (op("mkdir new"), "new directory new\n"),
    ] {
        assert_eq!(site.at_planning(&operation).await.preview, Some(Preview { diff: diff.into(), undoable: true }));
    }
}

#[tokio::test]
async fn git_applies_a_preview_to_the_same_effect() {
    let site = Site::limited_to(ROOMY, &[]);
    let numbers: String = (0..40).map(|number| format!("{number}\n")).collect();
    for (before, after) in [
        (numbers.clone(), numbers.replacen("2\n", "", 1).replace("\n37\n", "\nx\ny\n")),
        (numbers.clone(), format!("first\n{numbers}last")),
        (numbers.replace('\n', "\r\n"), numbers.clone()),
        ("same\n".repeat(20), "same\n".repeat(21)),
        ("a\nb".into(), "a\nb\n".into()),
    ] {
        site.add(&format!("a={before}"));
        let diff = site.diff(&file(json!({"action": "write", "path": "a", "content": after}))).await;
        site.add(&format!("patch={diff}"));
        assert!(Command::new("git").args(["apply", "patch"]).current_dir(&site.root).status().unwrap().success());
        assert_eq!(site.text("a"), after, "{diff}");
    }
}

#[tokio::test]
async fn a_preview_is_bounded_and_still_shows_the_change() {
    let site = Site::limited_to(ROOMY, &[&format!("a={}old{}", "é".repeat(5000), "é".repeat(5000))]);
    let diff = site.diff(&edit("old", "new", false)).await;
    assert!(diff.len() < 1200 && diff.contains("éoldé") && diff.contains("énewé") && !diff.contains('\u{fffd}'));

    site.add(&format!("a={}old\n", "line\n".repeat(250_000)));
    assert!(site.diff(&edit("old", "new", false)).await.contains("@@ -249998,4 +249998,4 @@"));
    let diff = site.diff(&op("delete a")).await;
    assert!(diff.len() <= 8192 && diff.ends_with("the change goes on\n"));
}

#[tokio::test]
async fn what_could_not_be_put_back_is_not_called_undoable() {
    let site = Site::with(&["d/pipe|", ".git/index.lock", "huge"]);
    fs::File::options().write(true).open(site.root.join("huge")).unwrap().set_len(65 << 20).unwrap();
    for line in ["delete d --recursive", "delete .git/index.lock", "delete huge", "write huge", "mkdir d --recursive"] {
        assert!(!site.at_planning(&op(line)).await.preview.unwrap().undoable, "{line}");
        assert_eq!(site.survey(&op(line)).await.keepsake, None, "{line}");
    }
    assert!(site.at_planning(&op("move huge elsewhere")).await.preview.unwrap().undoable);
}

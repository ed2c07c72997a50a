//! Search, the globs of search and list, and reading a range of lines.

use std::fs;

use serde_json::{Value, json};

use super::fixture::{TestWorkspace, file_op};
use crate::support::refusal;

impl TestWorkspace {
    /// Runs a search that has these `fields` too, and returns its result.
    async fn search(&self, path: &str, pattern: &str, mut fields: Value) -> Value {
        fields["action"] = "search".into();
        fields["path"] = path.into();
        fields["pattern"] = pattern.into();
        self.run(file_op(fields)).await.unwrap()
    }

    /// Runs a search, and returns each match as `path:line`.
    async fn match_locations(&self, path: &str, pattern: &str, fields: Value) -> Vec<String> {
        let result = self.search(path, pattern, fields).await;
        let matches = result["matches"].as_array().unwrap();
        matches.iter().map(|found| format!("{}:{}", found["path"].as_str().unwrap(), found["line"])).collect()
    }
}

#[tokio::test]
async fn a_search_skips_what_is_ignored_binary_reserved_or_linked() {
    let workspace = TestWorkspace::with_entries(&[
        ".gitignore=\u{feff}*.log\r\n/build/\r\n",
        ".git/info/exclude=mine",
        ".git/HEAD",
        ".hidden",
        "a.log",
        "build/a",
        "mine",
        "src/.gitignore=!kept.log",
        "src/build/a",
        "src/kept.log",
        "src/other.log",
        "nested/.git/HEAD",
        "nested/own.log",
        "odd/.gitignore|",
        "odd/a",
        "binary=abc\0",
        "pipe|",
        "out -> ../outside",
        "link -> ../outside/secret",
        ".melra/payload.key",
        "conf/policy.json",
        "keys/token",
    ]);
    let all = [".hidden:1", "nested/own.log:1", "odd/a:1", "src/build/a:1", "src/kept.log:1"];
    assert_eq!(workspace.match_locations(".", "abc", json!({})).await, all);
    assert_eq!(workspace.match_locations("src", "abc", json!({})).await, all[3..]);
    assert_eq!(workspace.match_locations("build", "abc", json!({})).await, ["build/a:1"], "asked for by name");
    assert_eq!(workspace.match_locations("a.log", "abc", json!({})).await, ["a.log:1"]);
    for (path, pattern, glob, code) in [
        ("out", "abc", "*", "path_outside_workspace"),
        (".melra", "abc", "*", "path_reserved"),
        ("pipe", "abc", "*", "file_search_requires_regular_file"),
        ("missing", "abc", "*", "ENOENT"),
        (".", "(", "*", "file_search_pattern_invalid"),
        (".", r"\w{1000}{1000}", "*", "file_search_pattern_invalid"),
        (".", "abc", "[", "file_glob_invalid"),
    ] {
        let search = file_op(json!({"action": "search", "path": path, "pattern": pattern, "glob": glob}));
        assert_eq!(refusal(workspace.run(search).await), code);
    }
}

#[tokio::test]
async fn a_pattern_means_the_same_however_a_file_was_saved() {
    let workspace = TestWorkspace::with_entries(&["crlf=\u{feff}one\r\n\r\nÉté a.c\r\n", "lf=one\n\nÉté abc"]);
    fs::write(workspace.root.join("latin"), b"caf\xe9 one\n").unwrap();
    let cases: &[(&str, Value, &[&str])] = &[
        ("^one$", json!({}), &["crlf:1", "lf:1"]),
        ("^$", json!({}), &["crlf:2", "lf:2"]),
        ("one", json!({}), &["crlf:1", "latin:1", "lf:1"]),
        ("a.c", json!({}), &["crlf:3", "lf:3"]),
        ("a.c", json!({"literal": true}), &["crlf:3"]),
        ("éTÉ", json!({}), &[]),
        ("éTÉ", json!({"ignoreCase": true}), &["crlf:3", "lf:3"]),
    ];
    for (pattern, fields, expected) in cases {
        assert_eq!(workspace.match_locations(".", pattern, fields.clone()).await, *expected, "{pattern} {fields}");
    }
    let expected = json!({"matches": [{"path": "crlf", "line": 1, "text": "one"}], "truncated": false});
    assert_eq!(workspace.search("crlf", "one", json!({})).await, expected);
}

#[tokio::test]
async fn context_lines_are_given_once_and_long_lines_are_cut_around_the_match() {
    let workspace =
        TestWorkspace::with_entries(&["a=1\n2\nhit\n4\nhit\n6\n7\n", &format!("long={0}hit{0}", "é".repeat(9000))]);
    let line = |line: u32| json!({"line": line, "text": line.to_string()});
    let expected = json!([
        {"path": "a", "line": 3, "text": "hit", "context": [line(2), line(4)]},
        {"path": "a", "line": 5, "text": "hit", "context": [line(6)]},
    ]);
    assert_eq!(workspace.search("a", "hit", json!({"context": 1})).await["matches"], expected);
    let result = workspace.search("long", "hit", json!({})).await;
    let text = result["matches"][0]["text"].as_str().unwrap();
    assert!(text.len() < 320 && text.starts_with("…é") && text.contains("hit") && text.ends_with("é…"), "{text}");
}

#[tokio::test]
async fn a_limit_keeps_the_first_matches_in_the_order_of_paths() {
    let mut paths: Vec<_> = (0..600).map(|n| format!("{}/{n}", ["a", "a-b", "a/c", "b"][n % 4])).collect();
    let workspace = TestWorkspace::with_entries(&paths.iter().map(String::as_str).collect::<Vec<_>>());
    paths.sort();
    let expected: Vec<_> = paths.iter().map(|path| format!("{path}:1")).collect();
    for (limit, count) in [(json!(1), 1), (Value::Null, 200), (json!(599), 599), (json!(600), 600)] {
        assert_eq!(workspace.match_locations(".", "abc", json!({"limit": limit})).await, expected[..count]);
        assert_eq!(workspace.search(".", "abc", json!({"limit": limit})).await["truncated"], count < 600);
    }
    workspace.add(&format!("big={}", "abc\n".repeat(100_000)));
    let result = workspace.search(".", "abc", json!({"limit": u64::MAX})).await;
    assert!(result["truncated"] == true && result.to_string().len() < 150_000);
}

#[tokio::test]
async fn a_glob_chooses_paths_for_a_list_and_a_search() {
    let workspace = TestWorkspace::with_entries(&[
        ".gitignore=target",
        "a.rs",
        "src/b.rs",
        "src/c.md",
        "src/x/d.rs",
        "target/e.rs",
    ]);
    let cases: &[(&str, &str, &[&str])] = &[
        (".", "*.rs", &["a.rs", "src/b.rs", "src/x/d.rs"]),
        (".", "**/*.rs", &["a.rs", "src/b.rs", "src/x/d.rs"]),
        (".", "./*.rs", &["a.rs"]),
        (".", "src/*.{md,rs}", &["src/b.rs", "src/c.md"]),
        ("src", "x/*", &["x/d.rs"]),
        ("src", "!x", &["b.rs", "c.md"]),
    ];
    for (path, glob, expected) in cases {
        let listed = workspace.run(file_op(json!({"action": "list", "path": path, "glob": glob}))).await.unwrap();
        let names: Vec<_> = listed["entries"].as_array().unwrap().iter().map(|entry| &entry["name"]).collect();
        assert_eq!(json!(names), json!(expected), "{glob}");
        assert_eq!(workspace.match_locations(path, "abc", json!({"glob": glob})).await.len(), expected.len(), "{glob}");
    }
}

#[tokio::test]
async fn a_range_gives_whole_lines_and_the_hash_of_the_file() {
    let workspace = TestWorkspace::with_entries(&["a=1\r\n2\n3", "empty="]);
    let whole = workspace.run(file_op(json!({"action": "read", "path": "a"}))).await.unwrap();
    for (path, offset, limit, expected) in [
        ("a", json!(2), json!(1), json!(["2\n", 2, 2, 3])),
        ("a", Value::Null, json!(1), json!(["1\r\n", 1, 1, 3])),
        ("a", json!(2), Value::Null, json!(["2\n3", 2, 3, 3])),
        ("a", json!(3), json!(u64::MAX), json!(["3", 3, 3, 3])),
        ("a", json!(u64::MAX), json!(u64::MAX), json!(["", u64::MAX, u64::MAX - 1, 3])),
        ("empty", json!(1), Value::Null, json!(["", 1, 0, 0])),
    ] {
        let read =
            workspace.run(file_op(json!({"action": "read", "path": path, "offset": offset, "limit": limit}))).await;
        let read = read.unwrap();
        assert_eq!(json!([read["content"], read["startLine"], read["endLine"], read["totalLines"]]), expected);
        assert_eq!(read["sha256"] == whole["sha256"], path == "a");
    }
}

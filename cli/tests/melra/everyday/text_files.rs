//! Tests with files as people really have them: in other charsets, with other spellings of a name, and with properties
//! besides their bytes.

use std::os::unix::fs::PermissionsExt;

use super::*;
use crate::support::requests::merge;

/// Encodes text as little-endian UTF-16.
fn utf16(text: &str) -> Vec<u8> {
    text.encode_utf16().flat_map(u16::to_le_bytes).collect()
}

/// Builds the arguments of `edit_file` that replace every `old` in the file `f`.
fn edit_arguments(old: &str, new: &str, charset: Option<&str>) -> Value {
    json!({"path": "f", "edits": [{"old": old, "new": new, "all": true}], "charset": charset})
}

#[test]
fn text_is_read_searched_edited_and_undone_in_its_declared_charset() {
    let fixture = Fixture::auto_approving_with_harness_tools();
    let agent = fixture.serve();

    let wide_before = utf16("\u{feff}é=1\r\n");
    let wide_after = utf16("\u{feff}é=🦀\r\n2\r\n");
    // A case holds the charset, the bytes before, their text, the text to replace, its replacement and the bytes after.
    type Case<'a> = (Option<&'a str>, &'a [u8], &'a str, &'a str, &'a str, &'a [u8]);
    let cases: [Case; 4] = [
        (Some("latin-1"), b"caf\xe9 = tea\n", "café = tea\n", "tea", "thé", b"caf\xe9 = th\xe9\n"),
        (Some("shift_jis"), b"\x95\\ a\\b\n", "表 a\\b\n", "\\", "/", b"\x95\\ a/b\n"),
        (None, &wide_before, "é=1\r\n", "1\n", "🦀\n2\n", &wide_after),
        (None, b"\xfe\xff\0a\0b", "ab", "b", "cd", b"\xfe\xff\0a\0c\0d"),
    ];

    for (charset, before, content, old, new, after) in cases {
        fixture.write_file("f", before);
        let read = agent.call("read_file", json!({"path": "f", "charset": charset}));
        assert_eq!((as_str(&read["result"]["content"]), read["result"]["charset"].is_string()), (content, true));
        let pattern = content.trim_end();
        let found = agent.call("search_files", json!({"pattern": pattern, "literal": true, "charset": charset}));
        assert_eq!(found["result"]["matches"][0]["text"], pattern);

        let planned = agent.plan(&file_request(merge(edit_arguments(old, new, charset), json!({"action": "edit"}))));
        assert_contains(as_str(&planned["preview"]), new.lines().next().unwrap());
        assert_eq!(agent.execute(&planned)["task"]["status"], "verified_success");
        assert_eq!(read_bytes(&fixture, "f"), after);

        agent.call("undo_change", json!({"taskId": planned["id"]}));
        assert_eq!(read_bytes(&fixture, "f"), before);
    }
}

#[test]
fn an_edit_that_could_damage_a_file_is_refused_with_its_fix() {
    let fixture = Fixture::auto_approving_with_harness_tools();
    let agent = fixture.serve();

    let cases: [(&[u8], Value, &str); 9] = [
        (b"\x1b$B$3\x1b(B $3", edit_arguments("$", "USD", None), "file_charset_required"),
        (b"\xef\xbb\xbfcaf\xe9 tea", edit_arguments("tea", "thé", None), "file_charset_required"),
        (b"caf\xe9 = tea\n", edit_arguments("tea", "thé", None), "file_charset_required"),
        (b"\x95\\ a\\b\n", edit_arguments("\\", "/", None), "file_charset_required"),
        (b"n\0=\x001\0", edit_arguments("1", "22", None), "file_charset_required"),
        (b"\xff\xfe\0\x001\0\0\0", edit_arguments("1", "22", None), "file_charset_required"),
        (b"caf\xe9 = tea\n", edit_arguments("tea", "茶", Some("latin1")), "file_edit_not_encodable"),
        (b"caf\xe9\n", edit_arguments("c", "k", Some("shift_jis")), "file_charset_mismatch"),
        // The same character is usually spelt 0x81 0xE0, so encoding it again would change it.
        (b"\x87\x90 a", edit_arguments("a", "b", Some("shift_jis")), "file_charset_mismatch"),
    ];
    for (before, arguments, error) in cases {
        fixture.write_file("f", before);
        assert_starts_with(as_str(&agent.call("edit_file", arguments)["error"]), error);
        assert_eq!(read_bytes(&fixture, "f"), before);
    }

    assert_contains(
        &agent.expect_refusal("edit_file", edit_arguments("a", "b", Some("klingon"))),
        "charset: not a known charset",
    );
    fixture.write_file("f", b"caf\xe9 = tea\n");
    agent.call("edit_file", edit_arguments("tea", "coffee", None));
    assert_eq!(read_bytes(&fixture, "f"), b"caf\xe9 = coffee\n");
}

#[test]
fn a_write_takes_a_charset_and_warns_before_it_changes_one() {
    let fixture = Fixture::auto_approving_with_harness_tools();
    let agent = fixture.serve();

    for (more, expected) in
        [(json!({"charset": "utf-16le"}), utf16("\u{feff}é")), (json!({"encoding": "latin1"}), b"\xe9".into())]
    {
        let written = agent.call("write_file", merge(json!({"path": "f", "content": "é"}), more));
        assert_eq!((as_str(&written["status"]), read_bytes(&fixture, "f")), ("verified_success", expected));
        let pending = agent.call("write_file", json!({"path": "f", "content": "è"}));
        assert_starts_with(as_str(&pending["warning"]), "file_charset_changes");
    }

    let unfit = json!({"path": "f", "content": "茶", "charset": "latin1"});
    assert_contains(
        &agent.expect_refusal("write_file", unfit),
        "content: has a character that windows-1252 cannot hold",
    );
    let replaced_by_another = json!({"path": "f", "content": "¥100", "charset": "shift_jis"});
    assert_contains(&agent.expect_refusal("write_file", replaced_by_another), "Shift_JIS cannot hold");
}

#[test]
fn a_name_finds_its_file_in_either_unicode_form() {
    let fixture = Fixture::auto_approving_with_harness_tools();
    let agent = fixture.serve();

    let composed = "caf\u{e9}/r\u{e9}sum\u{e9}";
    let decomposed = "cafe\u{301}/re\u{301}sume\u{301}";
    for (stored, typed) in [(decomposed, composed), (composed, decomposed)] {
        write_with_folders(&fixture, stored, "one");
        assert_eq!(agent.call("read_file", json!({"path": typed}))["result"]["content"], "one");
        let listed = agent.call("list_files", json!({"path": ".", "glob": typed}));
        assert_eq!(listed["result"]["entries"][0]["name"], stored);
        assert_eq!(agent.call("write_file", json!({"path": typed, "content": "two"}))["status"], "verified_success");
        assert_eq!((fixture.read_file(stored), fixture.read_file(typed)), (Some("two".into()), None));
        let folder = typed.split('/').next().unwrap();
        assert_eq!(agent.call("delete_file", json!({"path": folder, "recursive": true}))["status"], "verified_success");
    }

    write_with_folders(&fixture, composed, "exact");
    write_with_folders(&fixture, decomposed, "other");
    assert_eq!(agent.call("read_file", json!({"path": composed}))["result"]["content"], "exact");
}

#[test]
fn an_edit_that_just_misses_says_where_and_how_and_quotes_no_word() {
    let fixture = Fixture::auto_approving_with_harness_tools();
    let agent = fixture.serve();

    fixture.write_file(
        "f",
        "fn main() {\r\n\tlet plum = \u{201c}orchard\u{201d};\r\n\tprint(cafe\u{301}, plum);\r\n}\r\n",
    );
    for (old, difference) in [
        ("    let plum =", "line 2, column 1, where the file has whitespace (a tab) and old has whitespace (a space)"),
        ("fn main() {\n  let", "line 2, column 1, where the file has whitespace (a tab)"),
        ("let plum = \"orchard\";", "line 2, column 13, where the file has U+201C and old has `\"`"),
        ("fn main() { \n", "line 1, column 12, where the file has a line end and old has whitespace (a space)"),
        ("let Plum = ", "line 2, column 6, where the file has the letter in the other case"),
        ("print(caf\u{e9})", "line 3, column 11, where an accent differs"),
        ("let plus = ", "line 2, column 9, where the file has another letter or digit"),
        ("PRINT(CAF", "line 3, column 2, where the file has the letter in the other case"),
        ("plum=", "line 2, column 10, where the file has whitespace (a space) and old has `=`"),
        ("wholly unrelated", "read it again"),
    ] {
        let reply = agent.call("edit_file", edit_arguments(old, "x", None));
        assert_contains(as_str(&reply["error"]), difference);
        assert!(!reply.to_string().contains("plum") && !reply.to_string().contains("orchard"), "{reply}");
    }
}

#[test]
fn a_replace_warns_of_what_it_would_override_or_lose() {
    let fixture = Fixture::auto_approving_with_harness_tools();
    let agent = fixture.serve();

    for (name, mode) in [("frozen", 0o444), ("privileged", 0o4755), ("linked", 0o644), ("plain", 0o755)] {
        fixture.write_file(name, "one");
        fs::set_permissions(fixture.workspace.join(name), fs::Permissions::from_mode(mode)).unwrap();
    }
    fs::hard_link(fixture.workspace.join("linked"), fixture.workspace.join("twin")).unwrap();

    let edits = json!([{"old": "one", "new": "two"}]);
    for (tool, arguments, warning) in [
        ("write_file", json!({"path": "frozen", "content": "two"}), "file_read_only"),
        ("edit_file", json!({"path": "frozen", "edits": edits}), "file_read_only"),
        ("move_file", json!({"path": "plain", "destination": "frozen", "overwrite": true}), "file_read_only"),
        ("edit_file", json!({"path": "privileged", "edits": edits}), "file_privileges_lost"),
        ("edit_file", json!({"path": "linked", "edits": edits}), "file_hard_linked"),
    ] {
        let pending = agent.call(tool, arguments);
        assert_eq!(pending["status"], "approval_required");
        assert_starts_with(as_str(&pending["warning"]), warning);
    }
    assert_eq!(fixture.read_file("frozen").unwrap(), "one");
}

#[test]
fn a_replace_and_its_undo_keep_extended_attributes() {
    let fixture = Fixture::auto_approving_with_harness_tools();
    let agent = fixture.serve();

    fixture.write_file("f", "one");
    let path = fixture.workspace.join("f");
    match rustix::fs::setxattr(&path, "user.origin", b"scanner", rustix::fs::XattrFlags::empty()) {
        Err(rustix::io::Errno::NOTSUP) => return println!("skipped: this file system has no user attributes"),
        result => result.unwrap(),
    }
    let attribute = || {
        let mut value = [0; 7];
        rustix::fs::getxattr(&path, "user.origin", &mut value).map(|_| value)
    };

    let edited = agent.call("edit_file", edit_arguments("one", "two", None));
    assert_eq!((fixture.read_file("f").unwrap(), attribute()), ("two".into(), Ok(*b"scanner")));
    agent.call("undo_change", edited);
    assert_eq!((fixture.read_file("f").unwrap(), attribute()), ("one".into(), Ok(*b"scanner")));
}

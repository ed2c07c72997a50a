use super::*;

const PATCH: &str = "*** Begin Patch\n*** Add File: a\n+x\n*** End Patch";

#[test]
fn every_file_of_a_patch_is_found() {
    let cases = [
        ("*** Add File: a\n+x\n*** Update File: b c\n@@\n-x\n*** Delete File: /d", "added a, modified b c, deleted /d"),
        ("*** Update File: a\n*** Move to: b\n@@\n-x\n+y", "modified a, deleted a, added b"),
        ("*** Add File: a\r\n+x\r\n*** Delete File: é\r", "added a, deleted é"),
        (" \t*** Add File:   a  \n+x\n\u{a0}*** Delete File:b", "added a, deleted b"),
        ("*** Update File: a\n@@\n+x\n*** Update File: a\n@@\n+y", "modified a"),
        ("*** Add File: a\n+*** Delete File: b", "added a"),
    ];
    for (sections, expected) in cases {
        let patch = format!("*** Begin Patch\n{sections}\n*** End Patch\n");
        assert_eq!(describe(&tool_of(Codex, "apply_patch", json!({"command": patch})).unwrap()), expected);
    }
}

#[test]
fn a_patch_in_another_notation_is_an_error() {
    let tool = tool_of(Codex, "apply_patch", json!({"command": "--- a\n+++ b\n@@\n-x\n+y"}));
    assert_eq!(tool, Err(WireError::PatchNamesNoFile));
}

#[test]
fn a_script_is_a_patch_only_if_it_does_nothing_else() {
    let cases = [
        ("apply_patch <<'EOF'\nPATCH\nEOF\n", Some("added a")),
        ("applypatch<<-END\nPATCH\nEND", Some("added a")),
        ("apply_patch << \"EOF\"\r\nPATCH\r\nEOF\r\n", Some("added a")),
        ("apply_patch <<'EOF'\nPATCH\n$(date)\nEOF", Some("added a")),
        ("cd 'my src' && apply_patch <<'EOF'\nPATCH\nEOF", Some("added my src/a")),
        ("apply_patch <<EOF\nPATCH\n$(git push)\nEOF", None),
        ("apply_patch <<'EOF'\nPATCH\nEOF\ngit push", None),
        ("apply_patch <<'EOF'\nPATCH\nEOF\ngit push\nEOF", None),
        ("apply_patch <<'EOF'; git push\nPATCH\nEOF", None),
        ("apply_patch <<'EOF' && git push\nPATCH\nEOF", None),
        ("git push; apply_patch <<'EOF'\nPATCH\nEOF", None),
        ("cd \"$(git push)\" && apply_patch <<'EOF'\nPATCH\nEOF", None),
        ("cd a; git push && apply_patch <<'EOF'\nPATCH\nEOF", None),
        ("cat <<'EOF'\nPATCH\nEOF", None),
    ];
    for (template, files) in cases {
        let script = template.replace("PATCH", PATCH);
        let expected = files.map_or_else(|| format!("run {script}"), str::to_owned);
        assert_eq!(describe(&tool_of(Codex, "Bash", json!({"command": script})).unwrap()), expected);
    }
}

#[test]
fn both_events_of_a_patch_in_a_script_are_the_same_call() {
    let as_script = before_payload(Codex, "Bash", json!({"command": format!("apply_patch <<'EOF'\n{PATCH}\nEOF")}));
    let mut as_patch = before_payload(Codex, "apply_patch", json!({"command": PATCH}));
    as_patch["tool_use_id"] = "2".into();
    as_patch["parent_tool_use_id"] = "1".into();
    assert_eq!(read(Codex, &as_script).unwrap(), read(Codex, &as_patch).unwrap());
}

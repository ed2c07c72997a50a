//! Tests that a marker which MELRA shows in place of real text cannot be written back to a file unnoticed.

use serde_json::json;

use crate::support::{requests::*, *};

#[test]
fn each_marker_in_real_output_warns_when_it_is_written_back() {
    let fixture = Fixture::with_policy(json!({"autoApprove": [{"id": "all", "capability": "*"}]}));
    let agent = fixture.serve();

    let output_of_cat = |content: String| {
        fixture.write_file("source", content);
        let cat = merge(terminal_run("cat", &["source"]), json!({"operation": {"maxOutputChars": 1000}}));
        as_str(&agent.run(&cat)["output"]["stdout"]).to_owned()
    };

    let random = "Zq7x41".repeat(6);
    let mut shown: Vec<_> = [
        format!("-----BEGIN PRIVATE KEY-----\n{random}\n"),
        "AKIAZQ7X41ZQ7X41ZQ7X".into(),
        format!("eyJhbGciOi.{random}.c2ln"),
        format!("xoxb-{random}"),
        format!("ghp_{random}"),
        format!("sk-{random}"),
        format!("Bearer {random}"),
        format!("postgres://ana:{random}@db.example"),
        "a long line\n".repeat(500),
    ]
    .map(output_of_cat)
    .into();

    let echo = merge(terminal_run("echo", &["--token", &random]), json!({"goal": "password=hunter2"}));
    let recorded = agent.status(&agent.plan(&echo))["request"].take();
    let long_write = agent.plan(&file_write("long", &"a line\n".repeat(50_000)));
    shown.extend([
        as_str(&recorded["goal"]).into(),
        as_str(&recorded["operation"]["args"][1]).into(),
        as_str(&agent.status(&long_write)["request"]["operation"]["content"]).into(),
        "[REDACTED_CREDENTIAL]".into(),
        "[REDACTED_URL_QUERY]".into(),
        as_str(&long_write["preview"]).lines().last().unwrap().into(),
    ]);

    for content in shown {
        let in_utf16: String = content.chars().flat_map(|letter| [letter, '\0']).collect();
        for content in [content, in_utf16] {
            let task = agent.plan(&file_write("copy", &content));
            assert_eq!(task["status"], "awaiting_approval", "{content}");
            assert_starts_with(as_str(&task["warning"]), "redaction_marker_introduced");
        }
    }
    assert_eq!(agent.plan(&file_write("copy", "[...] [redacted] 3 characters omitted"))["status"], "planned");
}

//! What MELRA shows in place of real text must not be written back unnoticed.

use serde_json::json;

use crate::support::{requests::*, *};

#[test]
fn each_marker_in_real_output_warns_when_it_is_written_back() {
    let site = Site::with_policy(json!({"autoApprove": [{"id": "all", "capability": "*"}]}));
    let agent = site.serve();
    let printed = |content: String| {
        site.write("source", content);
        let cat = with(command("cat", &["source"]), json!({"operation": {"maxOutputChars": 1000}}));
        text(&agent.run(&cat)["output"]["stdout"]).to_owned()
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
    .map(printed)
    .into();
    let echo = with(command("echo", &["--token", &random]), json!({"goal": "password=hunter2"}));
    let recorded = agent.status(&agent.plan(&echo))["request"].take();
    let long_write = agent.plan(&write("long", &"a line\n".repeat(50_000)));
    shown.extend([
        text(&recorded["goal"]).into(),
        text(&recorded["operation"]["args"][1]).into(),
        text(&agent.status(&long_write)["request"]["operation"]["content"]).into(),
        "[REDACTED_CREDENTIAL]".into(),
        "[REDACTED_URL_QUERY]".into(),
        text(&long_write["preview"]).lines().last().unwrap().into(),
    ]);
    for content in shown {
        let in_utf16: String = content.chars().flat_map(|letter| [letter, '\0']).collect();
        for content in [content, in_utf16] {
            let task = agent.plan(&write("copy", &content));
            assert_eq!(task["status"], "awaiting_approval", "{content}");
            assert_starts(text(&task["warning"]), "redaction_marker_introduced");
        }
    }
    assert_eq!(agent.plan(&write("copy", "[...] [redacted] 3 characters omitted"))["status"], "planned");
}

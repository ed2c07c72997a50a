use super::*;
use crate::hooks::{apps::encode_answer, event::Answer};

fn answer_to_call(app: HookApp, answer: &Answer) -> Option<Value> {
    let event = read(app, &before_payload(app, "x", json!({}))).unwrap();
    encode_answer(&event, answer).map(|text| serde_json::from_str(&text).unwrap())
}

fn nested(decision: &str) -> Value {
    let output =
        json!({"hookEventName": "PreToolUse", "permissionDecision": decision, "permissionDecisionReason": "\"no\""});
    json!({"hookSpecificOutput": output})
}

#[test]
fn each_app_is_answered_in_its_own_format_and_one_that_cannot_ask_is_denied() {
    let reason = "\"no\"";
    let denials = [
        (ClaudeCode, nested("deny")),
        (Codex, nested("deny")),
        (OpenCode, nested("deny")),
        (Qwen, nested("deny")),
        (VsCode, nested("deny")),
        (Gemini, json!({"decision": "deny", "reason": reason})),
        (Copilot, json!({"permissionDecision": "deny", "permissionDecisionReason": reason})),
        (Cursor, json!({"permission": "deny", "user_message": reason, "agent_message": reason})),
    ];
    for (app, denial) in denials {
        let question = if app == ClaudeCode { nested("ask") } else { denial.clone() };
        let pass = (app == Cursor).then(|| json!({"permission": "allow"}));
        assert_eq!(answer_to_call(app, &Answer::Deny(reason.into())), Some(denial), "{app:?}");
        assert_eq!(answer_to_call(app, &Answer::Ask(reason.into())), Some(question), "{app:?}");
        assert_eq!(answer_to_call(app, &Answer::Pass), pass, "{app:?}");
    }
}

#[test]
fn claude_code_can_ask_only_where_a_person_is_shown_the_prompt() {
    let (attended, entry_point) = ("CLAUDE_CODE_SESSION_ATTENDED", "CLAUDE_CODE_ENTRYPOINT");
    let with_prompts = ["default", "acceptEdits", "plan"];
    let all_known = [with_prompts, ["auto", "dontAsk", "bypassPermissions"]].concat();
    let cases: [(&[_], &[_]); 5] = [
        (&[(attended, "1"), (entry_point, "cli")], &all_known),
        (&[(attended, "1"), (entry_point, "claude-vscode")], &with_prompts),
        (&[], &with_prompts),
        (&[(attended, "0"), (entry_point, "sdk-cli")], &[]),
        (&[(entry_point, "sdk-cli")], &[]),
    ];
    for (variables, expected) in cases {
        let can_ask = |mode: &&str| {
            let mut payload = before_payload(ClaudeCode, "x", json!({}));
            payload["permission_mode"] = (*mode).into();
            let event = read_with_variables(ClaudeCode, &payload, variables).unwrap();
            matches!(event.kind, EventKind::Before { can_ask: true, .. })
        };
        let asking: Vec<_> = all_known.iter().copied().chain(["addedLater"]).filter(can_ask).collect();
        assert_eq!(asking, expected, "{variables:?}");
    }
}

//! Tests of the aliases under which upstream tools are listed, and of the real names under which they are governed.

use super::*;

#[test]
fn a_tool_is_called_by_its_alias_in_a_process_that_never_listed_it_and_is_governed_by_its_real_name() {
    let long = "a_very_long_name_".repeat(5);
    let real = ["plain", "notes.search", "notes_search", "notes/search", &long];
    let mut script = json!({"list": tool_list(&real)});
    for name in real {
        script[format!("call {name}")] = text_result(name);
    }

    for server in ["u".to_owned(), "long-".repeat(12)] {
        let fixture = fixture_with_servers(json!({&server: scripted_server(&[], &["notes.search"])}), &script);
        let tools = await_upstream_tools(&fixture.serve(), &json!({}));
        let names = tool_names(&tools);
        assert_eq!(names.len(), real.len());
        for (name, real) in names.iter().zip(real) {
            let is_plain = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte));
            assert!(is_plain && format!("mcp__melra__{name}").len() <= 64, "{name}");

            let client = fixture.serve();
            let mut reply = client.call(name, json!({}));
            assert_eq!(reply["status"] == "approval_required", real != "notes.search", "{reply}");
            if real != "notes.search" {
                reply = client.call("approve", json!({"taskId": reply["taskId"], "phrase": reply["phrase"]}));
            }
            assert_eq!(reply["result"]["content"][0]["text"], real);
            let receipts = client.call("melra_receipt", json!({"taskId": reply["taskId"]}));
            assert_eq!(receipts["receipts"][0]["target"], format!("{server}/{real}"));
        }

        let by_real_name = fixture.serve().call(&format!("{server}__notes.search"), json!({}));
        assert_eq!(by_real_name["result"]["content"][0]["text"], "notes.search");
        assert_starts_with(
            &fixture.serve().expect_refusal(&format!("{server}__gone_0123abcd"), json!({})),
            "mcp_tool_unknown",
        );
        assert_eq!(server == "u", names[0] == format!("{server}__plain"));
    }
}

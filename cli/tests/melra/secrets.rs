//! Tests that a secret reaches the place that it is meant for, and no other.

use serde_json::json;

use crate::support::{requests::*, *};

/// The credential's value. Every secret in this file starts with `hush-`, so that one search finds any leak.
const CREDENTIAL: &str = "hush-credential-5d41402a";

/// Creates a fixture with a credential that may be sent only in a POST to the provider's `/orders`.
fn fixture_with_credential(provider: &MockProvider) -> Fixture {
    let mut fixture = Fixture::with_policy(json!({"credentials": {"shop": {
        "source": {"env": "SHOP_KEY"},
        "inject": {"header": "Authorization", "scheme": "Bearer"},
        "hosts": ["127.0.0.1"],
        "capability": format!("http.post:{}", provider.url("/orders*")),
    }}}));
    fixture.set_env("SHOP_KEY", CREDENTIAL);
    fixture
}

#[test]
fn a_credential_goes_only_where_its_scope_says() {
    let provider = MockProvider::start();
    let mut fixture = fixture_with_credential(&provider);
    let agent = fixture.serve();

    let forged = json!({"operation": {"headers": {"authorization": "forged"}}});
    let done = agent.run(&merge(http_post(&provider.url("/orders")), forged));
    assert_eq!(done["output"]["credentials"], json!(["shop"]));
    assert_contains(as_str(&done["output"]["content"]), "Bearer [REDACTED_CREDENTIAL]");
    let sent = &provider.effects()[0].head;
    assert!(sent.contains(&format!("Bearer {CREDENTIAL}")) && !sent.contains("forged"), "{sent}");

    let outside = agent.run(&http_post(&provider.url("/refunds")));
    assert_starts_with(as_str(&outside["task"]["error"]), "credential_capability_not_covered:shop");
    let printed = agent.run(&terminal_run("node", &["-p", "Object.keys(process.env).sort().join()"]));
    let inherited = as_str(&printed["output"]["stdout"]);
    assert!(inherited.contains("PATH") && !inherited.contains("SHOP") && !inherited.contains("MELRA"), "{inherited}");

    fixture.set_env("SHOP_KEY", "");
    let missing = fixture.serve().run(&http_post(&provider.url("/orders")));
    assert_starts_with(as_str(&missing["task"]["error"]), "credential_source_missing:shop");
    assert_eq!(provider.effect_count(), 1);
}

#[test]
fn no_secret_is_stored_logged_or_shown_to_an_onlooker() {
    // The second filter asks the libraries by name for what they would say.
    for filter in ["trace", "rmcp::service=trace,hyper_util::client=trace,reqwest::connect=trace"] {
        let provider = MockProvider::start();
        let mut fixture = fixture_with_credential(&provider);
        fixture.set_env("MELRA_LOG", filter);
        let holder = fixture.serve();
        let guest = fixture.serve();
        let sent = json!({"operation": {"headers": {"x-api-key": "hush-header"}, "content": "hush-body"}});
        let mut shown = String::new();
        for request in [
            merge(file_write("small", "hush-content"), json!({"goal": "log in with password=hush-goal"})),
            merge(
                file_read("small"),
                json!({"requiredEvidence": [{"type": "file_contains", "path": "small", "text": "hush-"}]}),
            ),
            file_write("large", &"hush-bulk ".repeat(10_000)),
            terminal_run("cat", &["small"]),
            terminal_run("echo", &["--token", "hush-argument"]),
            merge(http_post(&provider.url("/orders?key=hush-query")), sent),
        ] {
            let task = guest.run(&request)["task"].take();
            assert_eq!(task["status"], "verified_success", "{task}");
            shown += &fixture.inspect(&task).to_string();
        }

        shown += &guest.expect_refusal("melra_plan", merge(system_info(), json!({"budget": "hush-mistake"})));
        guest.send_line("{hush-line");
        shown += &guest.await_response(json!(null)).to_string();
        shown += &fixture.run_melra(&["tasks"]).stdout;
        shown += &holder.call("melra_capabilities", json!({})).to_string();

        let logs = guest.close() + &holder.close();
        let stored = fixture.read_everything_stored();
        assert!(stored.contains("terminal.run"), "the search can see readable records");
        for (place, bytes) in [("shown", shown), ("logged", logs), ("stored", stored)] {
            let leak = bytes.find("hush-").map(|start| format!("{:.40}", &bytes[start..]));
            assert_eq!(leak, None, "{place} at MELRA_LOG={filter}");
        }
    }
}

#[test]
fn the_evidence_of_a_read_cannot_guess_at_a_file_that_no_grant_covers() {
    let fixture = Fixture::with_policy(
        json!({"capabilities": [{"id": "g", "capability": "file.*", "effects": ["read"], "target": "open*"}]}),
    );
    fixture.write_file("open", "PIN=1");
    fixture.write_file("closed", "PIN=1");
    std::os::unix::fs::symlink("closed", fixture.workspace.join("open-link")).unwrap();
    let agent = fixture.serve();
    for (path, summary) in [
        ("open", "it contains the text"),
        ("closed", "capability_not_granted:file.read"),
        ("open-link", "capability_not_granted:file.read"),
    ] {
        let stat = task_request(json!({"kind": "file", "action": "stat", "path": "open"}));
        let done = agent
            .run(&merge(stat, json!({"requiredEvidence": [{"type": "file_contains", "path": path, "text": "PIN=1"}]})));
        assert_eq!(done["receipt"]["evidence"][0]["summary"], summary);
    }
}

//! Secrets reach the place that they are meant for, and no other.

use std::{fs, path::Path};

use serde_json::json;

use crate::support::{requests::*, *};

const CREDENTIAL: &str = "hush-credential-5d41402a";

fn site_with_credential(provider: &Provider) -> Site {
    let mut site = Site::with_policy(json!({"credentials": {"shop": {
        "source": {"env": "SHOP_KEY"},
        "inject": {"header": "Authorization", "scheme": "Bearer"},
        "hosts": ["127.0.0.1"],
        "capability": format!("http.post:{}", provider.url("/orders*")),
    }}}));
    site.set("SHOP_KEY", CREDENTIAL);
    site
}

#[test]
fn a_credential_goes_only_where_its_scope_says() {
    let provider = Provider::start();
    let mut site = site_with_credential(&provider);
    let agent = site.serve();
    let forged = json!({"operation": {"headers": {"authorization": "forged"}}});
    let done = agent.run(&with(post(&provider.url("/orders")), forged));
    assert_eq!(done["output"]["credentials"], json!(["shop"]));
    assert_has(text(&done["output"]["content"]), "Bearer [REDACTED_CREDENTIAL]");
    let sent = &provider.effects()[0].head;
    assert!(sent.contains(&format!("Bearer {CREDENTIAL}")) && !sent.contains("forged"), "{sent}");

    let outside = agent.run(&post(&provider.url("/refunds")));
    assert_starts(text(&outside["task"]["error"]), "credential_capability_not_covered:shop");
    let printed = agent.run(&command("node", &["-p", "Object.keys(process.env).sort().join()"]));
    let inherited = text(&printed["output"]["stdout"]);
    assert!(inherited.contains("PATH") && !inherited.contains("SHOP") && !inherited.contains("MELRA"), "{inherited}");

    site.set("SHOP_KEY", "");
    let missing = site.serve().run(&post(&provider.url("/orders")));
    assert_starts(text(&missing["task"]["error"]), "credential_source_missing:shop");
    assert_eq!(provider.count(), 1);
}

pub(crate) fn all_bytes_under(folder: &Path) -> String {
    let entries = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let bytes = |path: std::path::PathBuf| match fs::read(&path) {
        Ok(bytes) => String::from_utf8_lossy(&bytes).into(),
        Err(_) if path.is_dir() => all_bytes_under(&path),
        Err(_) => String::new(),
    };
    entries.map(bytes).collect()
}

#[test]
fn no_secret_is_stored_logged_or_shown_to_an_onlooker() {
    // The second filter asks the libraries by name for what they would say.
    for filter in ["trace", "rmcp::service=trace,hyper_util::client=trace,reqwest::connect=trace"] {
        let provider = Provider::start();
        let mut site = site_with_credential(&provider);
        site.set("MELRA_LOG", filter);
        let holder = site.serve();
        let guest = site.serve();
        let sent = json!({"operation": {"headers": {"x-api-key": "hush-header"}, "content": "hush-body"}});
        let mut shown = String::new();
        for request in [
            with(write("small", "hush-content"), json!({"goal": "log in with password=hush-goal"})),
            with(
                read("small"),
                json!({"requiredEvidence": [{"type": "file_contains", "path": "small", "text": "hush-"}]}),
            ),
            write("large", &"hush-bulk ".repeat(10_000)),
            command("cat", &["small"]),
            command("echo", &["--token", "hush-argument"]),
            with(post(&provider.url("/orders?key=hush-query")), sent),
        ] {
            let task = guest.run(&request)["task"].take();
            assert_eq!(task["status"], "verified_success", "{task}");
            shown += &site.inspect(&task).to_string();
        }
        shown += &guest.refusal("melra_plan", with(info(), json!({"budget": "hush-mistake"})));
        guest.send_line("{hush-line");
        shown += &guest.response(json!(null)).to_string();
        shown += &site.melra(&["tasks"]).stdout;
        shown += &holder.call("melra_capabilities", json!({})).to_string();

        let logs = guest.close() + &holder.close();
        let stored = all_bytes_under(&site.home);
        assert!(stored.contains("terminal.run"), "the search can see readable records");
        for (place, bytes) in [("shown", shown), ("logged", logs), ("stored", stored)] {
            let leak = bytes.find("hush-").map(|at| format!("{:.40}", &bytes[at..]));
            assert_eq!(leak, None, "{place} at MELRA_LOG={filter}");
        }
    }
}

#[test]
fn the_evidence_of_a_read_cannot_guess_at_a_file_that_no_grant_covers() {
    let site = Site::with_policy(
        json!({"capabilities": [{"id": "g", "capability": "file.*", "effects": ["read"], "target": "open*"}]}),
    );
    site.write("open", "PIN=1");
    site.write("closed", "PIN=1");
    std::os::unix::fs::symlink("closed", site.workspace.join("open-link")).unwrap();
    let agent = site.serve();
    for (path, summary) in [
        ("open", "it contains the text"),
        ("closed", "capability_not_granted:file.read"),
        ("open-link", "capability_not_granted:file.read"),
    ] {
        let stat = request(json!({"kind": "file", "action": "stat", "path": "open"}));
        let done = agent
            .run(&with(stat, json!({"requiredEvidence": [{"type": "file_contains", "path": path, "text": "PIN=1"}]})));
        assert_eq!(done["receipt"]["evidence"][0]["summary"], summary);
    }
}

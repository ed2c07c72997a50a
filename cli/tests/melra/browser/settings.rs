//! Tests of the `MELRA_BROWSER*` environment variables.

use std::{fs, os::unix::process::CommandExt};

use rustix::process::{Pid, Signal, kill_process_group};

use super::*;
use crate::support::process::Process;

#[test]
fn settings_that_cannot_work_are_refused_and_a_missing_browser_harms_nothing_else() {
    const ENDPOINT: (&str, &str) = ("CDP_ENDPOINT", "http://127.0.0.1:0");
    let cases: &[(&[(&str, &str)], &str)] = &[
        (&[("PROFILE", "")], "browser_profile_must_be_absolute"),
        (&[("PROFILE", "ROOT")], "workspace_inside_browser_profile"),
        (&[("HAR_REPLAY", "a.har")], "browser_har_path_must_be_absolute"),
        (&[("HAR_PATH", "ROOT/a"), ("HAR_REPLAY", "ROOT/b")], "browser_har_replay_cannot_record"),
        (&[("CDP_ENDPOINT", "http://a:b@127.0.0.1:0")], "browser_cdp_endpoint_invalid"),
        (&[("CDP_CONTEXT_INDEX", "0")], "browser_cdp_context_requires_endpoint"),
        (&[ENDPOINT, ("CDP_CONTEXT_INDEX", "-2")], "browser_cdp_context_index_invalid"),
        (&[ENDPOINT, ("PROFILE", "ROOT/a")], "browser_cdp_cannot_use_profile"),
        (&[ENDPOINT, ("HAR_PATH", "ROOT/a")], "browser_cdp_cannot_start_har_recording"),
        (&[ENDPOINT, ("HAR_REPLAY", "ROOT/a")], "browser_cdp_cannot_replay_har"),
    ];
    for (variables, code) in cases {
        let mut fixture = Fixture::new();
        for (name, value) in *variables {
            fixture.set_env(&format!("MELRA_BROWSER_{name}"), value.replace("ROOT", fixture.root.to_str().unwrap()));
        }
        assert_starts_with(fixture.run_request(&system_info()).expect_error(), code);
    }

    for (program, outcome) in
        [("/nowhere/chrome", "failed browser_not_found"), ("false", "failed browser_launch_failed")]
    {
        let mut fixture = browser_fixture(json!({}));
        fixture.set_env("MELRA_BROWSER", program);
        let client = fixture.serve();
        client.assert_action_fails("tabs", json!({}), outcome);
        assert_eq!(client.run(&system_info())["task"]["status"], "verified_success");
    }
}

#[test]
fn a_recorded_visit_is_replayed_with_no_request() {
    let web = WebServer::start(&[
        ("/", "302 Found\nset-cookie: id=private\nlocation: /page\n\n"),
        ("/page", "<body><script>fetch('/data').then(it => it.text()).then(it => document.body.append(it))</script>"),
        ("/data", "200 OK\n\nZwölf"),
    ]);
    let mut recording = browser_fixture(json!({}));
    let mut replaying = browser_fixture(json!({}));
    let archive = recording.root.join("visit.har");
    recording.set_env("MELRA_BROWSER_HAR_PATH", &archive);
    replaying.set_env("MELRA_BROWSER_HAR_REPLAY", &archive);

    for fixture in [&recording, &replaying] {
        let client = fixture.serve();
        assert_eq!(client.navigate(&web.url("/"))["url"], web.url("/page"));
        client.await_text("Zwölf");
        if std::ptr::eq(fixture, &replaying) {
            client.assert_action_fails("navigate", json!({"url": web.url("/new")}), "failed browser_navigation_failed");
        }
        client.close();
    }

    assert_eq!(
        [
            web.requests_containing("/page").len(),
            web.requests_containing("/data").len(),
            web.requests_containing("/new").len()
        ],
        [1, 1, 0]
    );
    assert!(!fs::read_to_string(archive).unwrap().contains("private"));
}

/// A browser that the test starts itself, as an operator would. Dropping the value kills the browser's process group.
struct OperatorBrowser(Process);

impl Drop for OperatorBrowser {
    fn drop(&mut self) {
        let _ = kill_process_group(Pid::from_child(&self.0.child), Signal::KILL);
    }
}

#[test]
fn an_attached_browser_lends_its_cookies_and_neither_its_tabs_nor_its_port() {
    let web = WebServer::start(&[
        ("/own", "<script>document.cookie = 'user=ana'; fetch('/ready')</script>"),
        ("/", "<body><script>document.body.append(document.cookie)</script>"),
    ]);
    let mut fixture = browser_fixture(json!({}));
    let profile = fixture.root.join("profile");
    let flags = "--headless --no-sandbox --remote-debugging-port=0 --no-first-run --disable-gpu --disable-sync \
                 --disable-background-networking --disable-component-update --disable-quic --password-store=basic";
    let mut command = fixture.command_for("chromium");
    command.args(flags.split(' ')).arg("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1").process_group(0);
    command.arg(format!("--user-data-dir={}", profile.display())).arg(web.url("/own"));
    let mut browser = OperatorBrowser(Process::start(&mut command));
    web.await_request("/ready");

    let port = wait_for("it listens", || fs::read_to_string(profile.join("DevToolsActivePort")).ok());
    let endpoint = format!("http://127.0.0.1:{}", port.lines().next().unwrap());
    fixture.set_env("MELRA_BROWSER_CDP_ENDPOINT", &endpoint);
    fixture.set_env("MELRA_BROWSER_CDP_CONTEXT_INDEX", "0");

    let client = fixture.serve();
    assert_eq!(client.navigate(&web.url("/"))["text"], "user=ana");
    assert_eq!(client.perform("tabs", json!({}))["tabs"].as_array().unwrap().len(), 1);
    let list = json!({"url": format!("{endpoint}/json/list")});
    client.assert_action_fails("navigate", list.clone(), "failed destination_private_blocked");
    let fetched = client.run(&task_request(merge(list, json!({"kind": "http", "action": "request"}))));
    assert_eq!(fetched["task"]["error"], "destination_private_blocked");
    client.close();
    assert!(browser.0.child.try_wait().unwrap().is_none(), "it is not MELRA's to end");
}

#[test]
fn an_open_page_survives_an_edit_of_the_policy_and_comes_under_it() {
    let page = r#"<button onclick="fetch('//frame.localhost:PORT/asked', { mode: 'no-cors' })
        .then(() => this.append(' reached'), () => this.append(' refused'))">Ask</button>"#;
    let web = WebServer::start(&[("/", page)]);
    let mut fixture = browser_fixture(json!({}));
    let agent = fixture.serve();
    agent.navigate(&web.url("/"));
    agent.perform("click", css_target("button"));
    agent.await_text("Ask reached");

    fixture.set_policy(json!({"allowedDomains": ["127.0.0.1"]}).to_string());
    agent.perform("click", css_target("button"));
    agent.await_text("Ask reached refused");
    assert_eq!(web.requests_containing("/asked").len(), 1);
}

//! The `MELRA_BROWSER*` variables.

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
        let mut site = Site::new();
        for (name, value) in *variables {
            site.set(&format!("MELRA_BROWSER_{name}"), value.replace("ROOT", site.root.to_str().unwrap()));
        }
        assert_starts(site.run(&info()).error(), code);
    }
    for (program, outcome) in
        [("/nowhere/chrome", "failed browser_not_found"), ("false", "failed browser_launch_failed")]
    {
        let mut site = site(json!({}));
        site.set("MELRA_BROWSER", program);
        let client = site.serve();
        client.cannot("tabs", json!({}), outcome);
        assert_eq!(client.run(&info())["task"]["status"], "verified_success");
    }
}

#[test]
fn a_recorded_visit_is_replayed_with_no_request() {
    let web = Web::start(&[
        ("/", "302 Found\nset-cookie: id=private\nlocation: /page\n\n"),
        ("/page", "<body><script>fetch('/data').then(it => it.text()).then(it => document.body.append(it))</script>"),
        ("/data", "200 OK\n\nZwölf"),
    ]);
    let mut recording = site(json!({}));
    let mut replaying = site(json!({}));
    let archive = recording.root.join("visit.har");
    recording.set("MELRA_BROWSER_HAR_PATH", &archive);
    replaying.set("MELRA_BROWSER_HAR_REPLAY", &archive);
    for site in [&recording, &replaying] {
        let client = site.serve();
        assert_eq!(client.visit(&web.url("/"))["url"], web.url("/page"));
        client.sees("Zwölf");
        if std::ptr::eq(site, &replaying) {
            client.cannot("navigate", json!({"url": web.url("/new")}), "failed browser_navigation_failed");
        }
        client.close();
    }
    assert_eq!([web.seen("/page").len(), web.seen("/data").len(), web.seen("/new").len()], [1, 1, 0]);
    assert!(!fs::read_to_string(archive).unwrap().contains("private"));
}

/// A browser that the test runs as an operator would.
struct Operators(Process);

impl Drop for Operators {
    fn drop(&mut self) {
        let _ = kill_process_group(Pid::from_child(&self.0.child), Signal::KILL);
    }
}

#[test]
fn an_attached_browser_lends_its_cookies_and_neither_its_tabs_nor_its_port() {
    let web = Web::start(&[
        ("/own", "<script>document.cookie = 'user=ana'; fetch('/ready')</script>"),
        ("/", "<body><script>document.body.append(document.cookie)</script>"),
    ]);
    let mut site = site(json!({}));
    let profile = site.root.join("profile");
    let flags = "--headless --no-sandbox --remote-debugging-port=0 --no-first-run --disable-gpu --disable-sync \
                 --disable-background-networking --disable-component-update --disable-quic --password-store=basic";
    let mut command = site.program("chromium");
    command.args(flags.split(' ')).arg("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1").process_group(0);
    let mut browser =
        Operators(Process::start(command.arg(format!("--user-data-dir={}", profile.display())).arg(web.url("/own"))));
    web.await_request("/ready");
    let port = wait_for("it listens", || fs::read_to_string(profile.join("DevToolsActivePort")).ok());
    let endpoint = format!("http://127.0.0.1:{}", port.lines().next().unwrap());
    site.set("MELRA_BROWSER_CDP_ENDPOINT", &endpoint);
    site.set("MELRA_BROWSER_CDP_CONTEXT_INDEX", "0");

    let client = site.serve();
    assert_eq!(client.visit(&web.url("/"))["text"], "user=ana");
    assert_eq!(client.does("tabs", json!({}))["tabs"].as_array().unwrap().len(), 1);
    let list = json!({"url": format!("{endpoint}/json/list")});
    client.cannot("navigate", list.clone(), "failed destination_private_blocked");
    let fetched = client.run(&request(with(list, json!({"kind": "http", "action": "request"}))));
    assert_eq!(fetched["task"]["error"], "destination_private_blocked");
    client.close();
    assert!(browser.0.child.try_wait().unwrap().is_none(), "it is not MELRA's to end");
}

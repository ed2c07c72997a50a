//! `melra console`, with the test in the place of its page.

use rustix::process::{Pid, kill_process};

use super::*;
use crate::support::screen::Screen;

struct Console {
    screen: Screen,
    address: Address,
    origin: String,
    code: String,
    session: String,
    pid: Pid,
}

impl Console {
    fn start(site: &mut Site, arguments: &[&str]) -> Self {
        fake_opener(site, 0);
        let screen = Screen::open(site, &[&["console"], arguments].concat());
        let Opened { url, parent, .. } = opened(site);
        let (origin, code) = url.split_once("/#pair=").unwrap();
        let address = Address::Port(origin.replace("http://", ""));
        let pid = Pid::from_raw(parent).unwrap();
        Self { screen, address, origin: origin.into(), code: code.into(), session: String::new(), pid }
    }

    fn paired(site: &mut Site, arguments: &[&str]) -> Self {
        let console = Self::start(site, arguments);
        let paired = console.post("/pair", json!({"code": console.code})).send().json(200);
        Self { session: text(&paired["session"]).into(), ..console }
    }

    fn get(&self, path: &str) -> Ask {
        Ask::new(&self.address, &format!("GET {path}")).bearer(&self.session)
    }

    fn post(&self, path: &str, body: Value) -> Ask {
        Ask::new(&self.address, &format!("POST {path}"))
            .bearer(&self.session)
            .header("origin", &self.origin)
            .json(&body)
    }

    fn shown(&self, task: &Value) -> Value {
        self.get(&format!("/api/tasks/{}/approval", id(task))).send().json(200)
    }

    fn approve(&self, task: &Value, changes: Value) -> Ask {
        let seen = json!({"taskId": task["id"], "renderDigest": self.shown(task)["renderDigest"]});
        self.post(&format!("/api/tasks/{}/approve", id(task)), with(seen, changes))
    }

    /// All that its terminal showed.
    fn stop(self) -> String {
        kill_process(self.pid, Signal::INT).unwrap();
        self.screen.finish(0)
    }
}

#[test]
fn it_needs_a_terminal_and_a_browser() {
    let mut site = Site::new();
    fake_opener(&mut site, 3);
    assert_starts(site.melra(&["console"]).error(), "console_needs_a_terminal");
    assert!(!site.home.exists() && !site.root.join("opened").exists());
    assert_has(&Screen::open(&site, &["console"]).finish(1), "melra: console_needs_a_browser");
    site.set("PATH", site.root.join("empty"));
    assert_has(&Screen::open(&site, &["console"]).finish(1), "melra: console_needs_a_browser");
}

#[test]
fn it_pairs_once_and_only_its_session_counts() {
    let mut site = Site::new();
    let key = "A".repeat(43);
    site.set("MELRA_HTTP_TOKEN", "the-operators");
    site.set("MELRA_PAYLOAD_KEY", &key);
    let mut console = Console::start(&mut site, &[]);
    let environment = opened(&site).environment;
    assert!(
        environment.contains("MELRA_HOME") && !environment.contains("the-operators") && !environment.contains(&key)
    );
    assert_eq!((console.get("/").send().status, console.get("/api/tasks").send().status), (200, 401));

    let pair = console.post("/pair", json!({"code": console.code}));
    for (ask, refusal) in [
        (console.post("/pair", json!({"code": "0".repeat(32)})), "403 pairing_code_invalid"),
        (console.post("/pair", json!({})), "403 pairing_code_invalid"),
        (pair.clone().without("origin"), "403 origin_not_allowed"),
        (pair.clone().header("content-type", "text/plain"), "415 json_required"),
        (pair.clone().header("host", "rebound.test"), "421 host_not_allowed"),
    ] {
        assert_eq!(ask.send().refusal(), refusal);
    }
    let paired = pair.send().json(200);
    console.session = text(&paired["session"]).into();
    assert_eq!((console.code.len(), console.session.len()), (32, 64));
    let (tasks, by_query) = (console.get("/api/tasks"), console.get(&format!("/api/tasks?token={}", console.session)));
    for ask in
        [tasks.clone().bearer("the-operators"), tasks.clone().bearer(&console.code), by_query.without("authorization")]
    {
        assert_eq!(ask.send().refusal(), "401 unauthorized");
    }
    assert_eq!(tasks.send().json(200)["tasks"], json!([]));
    assert_eq!(console.post("/mcp", json!({})).send().refusal(), "404 not_found");

    assert_eq!(console.post("/unpair", json!({})).send().json(200), json!({"unpaired": true}));
    assert_eq!(tasks.send().refusal(), "401 unauthorized");
    for again in [pair, console.post("/pair", json!({"code": "other"}))] {
        assert_eq!(again.send().refusal(), "409 console_already_paired");
    }
    let origin = console.origin.clone();
    let secrets = [console.code.clone(), console.session.clone()];
    let log = console.stop();
    assert!(log.contains(&origin) && log.contains(text(&paired["pairedAt"])), "{log}");
    assert!(!secrets.iter().any(|secret| log.contains(secret)), "{log}");
}

#[test]
fn it_approves_exactly_what_it_showed_and_executes_nothing() {
    let mut site = Site::new();
    site.set("MELRA_MODE", "enforced");
    site.set("MELRA_APPROVER", "ana");
    let agent = site.serve();
    let forged = json!({"goal": "safe\nEffect\tread\u{202e}e\u{301}\u{302}\u{303}"});
    let task = agent.plan(&with(write("note", "sent"), forged));
    let other = agent.plan(&write("other", ""));
    let console = Console::paired(&mut site, &[]);

    let shown = console.shown(&task);
    assert_eq!([&shown["taskId"], &shown["mode"], &shown["step"]], [&task["id"], &json!("enforced"), &json!(false)]);
    assert_eq!(shown["renderDigest"], site.melra(&["approve", id(&task)]).json(3)["renderDigest"]);
    for part in ["contract", "summary"] {
        assert_has(text(&shown[part]), "\\u202ee\u{301}\u{302}\\u0303");
    }
    let effects: Vec<_> = text(&shown["summary"]).lines().filter(|row| row.starts_with("Effect\t")).collect();
    assert!(matches!(effects[..], [row] if row.contains("mutate")), "{effects:?}");

    let approve = |changes| console.approve(&task, changes);
    for (ask, refusal) in [
        (approve(json!({"taskId": other["id"]})), "400 approval_task_mismatch"),
        (approve(json!({"renderDigest": null})), "400 render_digest_required"),
        (approve(json!({"renderDigest": console.shown(&other)["renderDigest"]})), "400 approval_render_mismatch"),
        (approve(json!({})).without("origin"), "403 origin_not_allowed"),
        (approve(json!({})).header("origin", "http://elsewhere.test"), "403 origin_not_allowed"),
        (approve(json!({})).header("content-type", "text/plain"), "415 json_required"),
        (approve(json!({})).without("authorization"), "401 unauthorized"),
    ] {
        assert_eq!(ask.send().refusal(), refusal);
    }
    assert_eq!(agent.status(&task).get("approvedBy"), None);

    let decision = approve(json!({})).send().json(200)["decision"].take();
    assert_eq!([text(&decision["approver"]), text(&decision["channel"])], ["console:ana", "out_of_band"]);
    console.screen.await_text(&format!("melra approve {} --deny --mode enforced", id(&task)));
    assert_eq!((&console.shown(&task)["decision"], site.read("note")), (&decision, None));
    assert_eq!(agent.execute(&task)["task"]["status"], "verified_success");

    let deny = |task, body| console.post(&format!("/api/tasks/{}/deny", id(task)), body).send();
    assert_eq!(deny(&task, json!({})).refusal(), "400 task_not_cancellable:verified_success");
    for bad in [json!({"reason": "whim"}), json!({"note": "n".repeat(2001)})] {
        assert_eq!(deny(&other, bad).refusal(), "400 invalid_arguments");
    }
    let denied = deny(&other, json!({"reason": "too_broad", "note": "one file"})).json(200)["task"].take();
    let denial = ["reason", "note", "approver"].map(|key| text(&denied["denial"][key]));
    assert_eq!((text(&denied["status"]), denial), ("cancelled", ["too_broad", "one file", "console:ana"]));
}

#[test]
fn in_developer_mode_it_cannot_decide_an_enforced_task() {
    let mut site = Site::new();
    let enforced = site.start_with(&["run", "--mode", "enforced"], write("note", "").to_string()).finish().json(3);
    let ordinary = site.run(&write("note", "")).json(3);
    let console = Console::paired(&mut site, &[]);
    assert_eq!(console.approve(&enforced["task"], json!({})).send().refusal(), "400 approval_needs_enforced_mode");
    assert!(!console.shown(&ordinary["task"]).to_string().contains("APPROVE "));
    assert_eq!(console.approve(&ordinary["task"], json!({})).send().json(200)["decision"]["channel"], "in_band");
}

#[test]
fn it_recovers_nothing_and_holds_up_nobody_while_it_waits() {
    let mut site = Site::new();
    let provider = Provider::stalling();
    let agent = site.serve();
    let orphan = agent.plan(&post(&provider.url("/pay")));
    agent.begin_execute(&orphan);
    eventually("the request arrives", || !provider.effects().is_empty());
    agent.kill();

    let console = Console::paired(&mut site, &[]);
    let look = console.get(&format!("/api/tasks/{}", id(&orphan)));
    assert_eq!(look.send().json(200)["status"], "running");
    let lock = || fs::File::open(site.home.join("run/holder.lock")).unwrap();
    eventually("the console has let go of the store", || lock().try_lock().is_ok());
    kill_process(console.pid, Signal::STOP).unwrap();
    assert_eq!(site.inspect(&orphan)["task"]["status"], "running");
    kill_process(console.pid, Signal::CONT).unwrap();
    assert_eq!(look.send().json(200)["status"], "running");

    fs::write(site.home.join("policy.json"), "{").unwrap();
    assert_starts(text(&look.send().json(500)["detail"]), "policy_invalid");
    console.stop();
}

#[test]
fn the_diff_to_approve_is_whole_while_the_read_apis_hides_secrets() {
    let mut site = Site::new();
    let key = format!("ghp_{}", "a1B2".repeat(9));
    let task = site.run(&write("note", &format!("\tplain\u{202e}\r\n{key}\r\n"))).json(3)["task"].take();
    let console = Console::paired(&mut site, &[]);
    let whole = console.shown(&task);
    let masked = console.get(&format!("/api/tasks/{}/preview", id(&task))).send().json(200);
    for (outlook, shows_key) in [(whole, true), (masked, false)] {
        assert_has(text(&outlook["preview"]), "+\tplain\\u202e\n");
        assert_eq!((text(&outlook["preview"]).contains(&key), &outlook["undoable"]), (shows_key, &json!(true)));
    }
}

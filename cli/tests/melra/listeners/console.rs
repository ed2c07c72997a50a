//! Tests of `melra console`, in which the test takes the place of the console's page.

use rustix::process::{Pid, kill_process};

use super::*;
use crate::support::pty::PtySession;

/// A running `melra console`, and what its page would know.
struct Console {
    terminal: PtySession,
    address: Address,
    origin: String,
    /// The pairing code from the URL that the console gave to the browser opener.
    code: String,
    /// The session token, which is empty until the test has paired.
    session: String,
    pid: Pid,
}

impl Console {
    /// Starts the console on a terminal with a fake browser opener, without pairing.
    fn start(fixture: &mut Fixture, arguments: &[&str]) -> Self {
        install_fake_opener(fixture, 0);
        let terminal = PtySession::open(fixture, &[&["console"], arguments].concat());
        let OpenerCall { url, parent, .. } = await_opener_call(fixture);
        let (origin, code) = url.split_once("/#pair=").unwrap();
        let address = Address::Port(origin.replace("http://", ""));
        let pid = Pid::from_raw(parent).unwrap();
        Self { terminal, address, origin: origin.into(), code: code.into(), session: String::new(), pid }
    }

    /// Starts the console and pairs with it.
    fn start_paired(fixture: &mut Fixture, arguments: &[&str]) -> Self {
        let console = Self::start(fixture, arguments);
        let paired = console.post("/pair", json!({"code": console.code})).send().expect_json(200);
        Self { session: as_str(&paired["session"]).into(), ..console }
    }

    /// Prepares a GET that carries the session token.
    fn get(&self, path: &str) -> HttpRequest {
        HttpRequest::new(&self.address, &format!("GET {path}")).bearer(&self.session)
    }

    /// Prepares a POST as the console's page would send it.
    fn post(&self, path: &str, body: Value) -> HttpRequest {
        HttpRequest::new(&self.address, &format!("POST {path}"))
            .bearer(&self.session)
            .header("origin", &self.origin)
            .json_body(&body)
    }

    /// Returns what the console shows to a person who is asked to approve the task.
    fn approval_view(&self, task: &Value) -> Value {
        self.get(&format!("/api/tasks/{}/approval", id_of(task))).send().expect_json(200)
    }

    /// Prepares the request that approves the task as it was shown, with `changes` merged into the body.
    fn approve_request(&self, task: &Value, changes: Value) -> HttpRequest {
        let seen = json!({"taskId": task["id"], "renderDigest": self.approval_view(task)["renderDigest"]});
        self.post(&format!("/api/tasks/{}/approve", id_of(task)), merge(seen, changes))
    }

    /// Interrupts the console, and returns all that its terminal showed.
    fn stop(self) -> String {
        kill_process(self.pid, Signal::INT).unwrap();
        self.terminal.finish(0)
    }
}

#[test]
fn the_console_needs_a_terminal_and_a_browser() {
    let mut fixture = Fixture::new();
    install_fake_opener(&mut fixture, 3);
    assert_starts_with(fixture.run_melra(&["console"]).expect_error(), "console_needs_a_terminal");
    assert!(!fixture.home.exists() && !fixture.root.join("opened").exists());
    assert_contains(&PtySession::open(&fixture, &["console"]).finish(1), "melra: console_needs_a_browser");
    fixture.set_env("PATH", fixture.root.join("empty"));
    assert_contains(&PtySession::open(&fixture, &["console"]).finish(1), "melra: console_needs_a_browser");
}

#[test]
fn the_console_pairs_once_and_only_its_session_counts() {
    let mut fixture = Fixture::new();
    let key = "A".repeat(43);
    fixture.set_env("MELRA_HTTP_TOKEN", "the-operators");
    fixture.set_env("MELRA_PAYLOAD_KEY", &key);
    let mut console = Console::start(&mut fixture, &[]);
    let environment = await_opener_call(&fixture).environment;
    assert!(
        environment.contains("MELRA_HOME") && !environment.contains("the-operators") && !environment.contains(&key)
    );
    assert_eq!((console.get("/").send().status, console.get("/api/tasks").send().status), (200, 401));

    let pair = console.post("/pair", json!({"code": console.code}));
    for (request, refusal) in [
        (console.post("/pair", json!({"code": "0".repeat(32)})), "403 pairing_code_invalid"),
        (console.post("/pair", json!({})), "403 pairing_code_invalid"),
        (pair.clone().without_header("origin"), "403 origin_not_allowed"),
        (pair.clone().header("content-type", "text/plain"), "415 json_required"),
        (pair.clone().header("host", "rebound.test"), "421 host_not_allowed"),
    ] {
        assert_eq!(request.send().status_and_error(), refusal);
    }
    let paired = pair.send().expect_json(200);
    console.session = as_str(&paired["session"]).into();
    assert_eq!((console.code.len(), console.session.len()), (32, 64));

    let tasks = console.get("/api/tasks");
    let by_query = console.get(&format!("/api/tasks?token={}", console.session));
    for request in [
        tasks.clone().bearer("the-operators"),
        tasks.clone().bearer(&console.code),
        by_query.without_header("authorization"),
    ] {
        assert_eq!(request.send().status_and_error(), "401 unauthorized");
    }
    assert_eq!(tasks.send().expect_json(200)["tasks"], json!([]));
    assert_eq!(console.post("/mcp", json!({})).send().status_and_error(), "404 not_found");

    assert_eq!(console.post("/unpair", json!({})).send().expect_json(200), json!({"unpaired": true}));
    assert_eq!(tasks.send().status_and_error(), "401 unauthorized");
    for again in [pair, console.post("/pair", json!({"code": "other"}))] {
        assert_eq!(again.send().status_and_error(), "409 console_already_paired");
    }

    let origin = console.origin.clone();
    let secrets = [console.code.clone(), console.session.clone()];
    let log = console.stop();
    assert!(log.contains(&origin) && log.contains(as_str(&paired["pairedAt"])), "{log}");
    assert!(!secrets.iter().any(|secret| log.contains(secret)), "{log}");
}

#[test]
fn the_console_approves_exactly_what_it_showed_and_executes_nothing() {
    let mut fixture = Fixture::new();
    fixture.set_env("MELRA_MODE", "enforced");
    fixture.set_env("MELRA_APPROVER", "ana");
    let agent = fixture.serve();

    let forged = json!({"goal": "safe\nEffect\tread\u{202e}e\u{301}\u{302}\u{303}"});
    let task = agent.plan(&merge(file_write("note", "sent"), forged));
    let other = agent.plan(&file_write("other", ""));
    let console = Console::start_paired(&mut fixture, &[]);

    let shown = console.approval_view(&task);
    assert_eq!([&shown["taskId"], &shown["mode"], &shown["step"]], [&task["id"], &json!("enforced"), &json!(false)]);
    assert_eq!(shown["renderDigest"], fixture.run_melra(&["approve", id_of(&task)]).expect_json(3)["renderDigest"]);
    for part in ["contract", "summary"] {
        assert_contains(as_str(&shown[part]), "\\u202ee\u{301}\u{302}\\u0303");
    }
    let effects: Vec<_> = as_str(&shown["summary"]).lines().filter(|row| row.starts_with("Effect\t")).collect();
    assert!(matches!(effects[..], [row] if row.contains("mutate")), "{effects:?}");

    let approve = |changes| console.approve_request(&task, changes);
    for (request, refusal) in [
        (approve(json!({"taskId": other["id"]})), "400 approval_task_mismatch"),
        (approve(json!({"renderDigest": null})), "400 render_digest_required"),
        (
            approve(json!({"renderDigest": console.approval_view(&other)["renderDigest"]})),
            "400 approval_render_mismatch",
        ),
        (approve(json!({})).without_header("origin"), "403 origin_not_allowed"),
        (approve(json!({})).header("origin", "http://elsewhere.test"), "403 origin_not_allowed"),
        (approve(json!({})).header("content-type", "text/plain"), "415 json_required"),
        (approve(json!({})).without_header("authorization"), "401 unauthorized"),
    ] {
        assert_eq!(request.send().status_and_error(), refusal);
    }
    assert_eq!(agent.status(&task).get("approvedBy"), None);

    let decision = approve(json!({})).send().expect_json(200)["decision"].take();
    assert_eq!([as_str(&decision["approver"]), as_str(&decision["channel"])], ["console:ana", "out_of_band"]);
    console.terminal.await_text(&format!("melra approve {} --deny --mode enforced", id_of(&task)));
    assert_eq!((&console.approval_view(&task)["decision"], fixture.read_file("note")), (&decision, None));
    assert_eq!(agent.execute(&task)["task"]["status"], "verified_success");

    let deny = |task, body| console.post(&format!("/api/tasks/{}/deny", id_of(task)), body).send();
    assert_eq!(deny(&task, json!({})).status_and_error(), "400 task_not_cancellable:verified_success");
    for bad in [json!({"reason": "whim"}), json!({"note": "n".repeat(2001)})] {
        assert_eq!(deny(&other, bad).status_and_error(), "400 invalid_arguments");
    }
    let denied = deny(&other, json!({"reason": "too_broad", "note": "one file"})).expect_json(200)["task"].take();
    let denial = ["reason", "note", "approver"].map(|key| as_str(&denied["denial"][key]));
    assert_eq!((as_str(&denied["status"]), denial), ("cancelled", ["too_broad", "one file", "console:ana"]));
}

#[test]
fn in_developer_mode_the_console_cannot_decide_an_enforced_task() {
    let mut fixture = Fixture::new();
    let enforced = fixture
        .start_with_stdin(&["run", "--mode", "enforced"], file_write("note", "").to_string())
        .finish()
        .expect_json(3);
    let ordinary = fixture.run_request(&file_write("note", "")).expect_json(3);
    let console = Console::start_paired(&mut fixture, &[]);
    assert_eq!(
        console.approve_request(&enforced["task"], json!({})).send().status_and_error(),
        "400 approval_needs_enforced_mode"
    );
    assert!(!console.approval_view(&ordinary["task"]).to_string().contains("APPROVE "));
    assert_eq!(
        console.approve_request(&ordinary["task"], json!({})).send().expect_json(200)["decision"]["channel"],
        "in_band"
    );
}

#[test]
fn the_console_recovers_nothing_and_holds_up_nobody_while_it_waits() {
    let mut fixture = Fixture::new();
    let provider = MockProvider::start_stalling();
    let agent = fixture.serve();

    let orphan = agent.plan(&http_post(&provider.url("/pay")));
    agent.start_execute(&orphan);
    wait_until("the request arrives", || !provider.effects().is_empty());
    agent.kill();

    let console = Console::start_paired(&mut fixture, &[]);
    let get_task = console.get(&format!("/api/tasks/{}", id_of(&orphan)));
    assert_eq!(get_task.send().expect_json(200)["status"], "running");
    let lock = || fs::File::open(fixture.home.join("run/holder.lock")).unwrap();
    wait_until("the console has let go of the store", || lock().try_lock().is_ok());
    kill_process(console.pid, Signal::STOP).unwrap();
    assert_eq!(fixture.inspect(&orphan)["task"]["status"], "running");
    kill_process(console.pid, Signal::CONT).unwrap();
    assert_eq!(get_task.send().expect_json(200)["status"], "running");

    fs::write(fixture.home.join("policy.json"), "{").unwrap();
    assert_eq!(get_task.send().expect_json(200)["status"], "running");
    console.stop();
}

#[test]
fn the_diff_to_approve_is_whole_while_the_read_apis_hides_secrets() {
    let mut fixture = Fixture::new();
    let key = format!("ghp_{}", "a1B2".repeat(9));
    let task =
        fixture.run_request(&file_write("note", &format!("\tplain\u{202e}\r\n{key}\r\n"))).expect_json(3)["task"]
            .take();
    let console = Console::start_paired(&mut fixture, &[]);
    let whole = console.approval_view(&task);
    let masked = console.get(&format!("/api/tasks/{}/preview", id_of(&task))).send().expect_json(200);
    for (view, shows_key) in [(whole, true), (masked, false)] {
        assert_contains(as_str(&view["preview"]), "+\tplain\\u202e\n");
        assert_eq!((as_str(&view["preview"]).contains(&key), &view["undoable"]), (shows_key, &json!(true)));
    }
}

#[test]
fn the_console_follows_its_policy_as_a_server_does() {
    let mut fixture = Fixture::with_policy(json!({"mode": "enforced"}));
    let console = Console::start_paired(&mut fixture, &[]);
    let capabilities = || console.get("/api/capabilities").send().expect_json(200);

    fixture.set_policy(json!({"version": "2"}).to_string());
    let policy = capabilities()["policy"].take();
    assert_eq!((as_str(&policy["version"]), as_str(&policy["mode"])), ("2", "enforced"));
    fixture.set_policy("{");
    assert_starts_with(as_str(&capabilities()["policyError"]), "policy_invalid");
}

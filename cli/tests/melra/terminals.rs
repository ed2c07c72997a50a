//! A program on a real terminal, driven through MCP.

use serde_json::{Value, json};

use crate::support::{
    Client, Site, eventually,
    requests::{command, request, with},
    text, wait_for,
};

fn start(agent: &Client, program: &str, args: &[&str]) -> Value {
    let job = json!({
        "operation": {"action": "start", "pty": true, "interactive": true},
        "requiredEvidence": [{"type": "result_equals", "path": "started", "value": true}],
    });
    agent.run(&with(command(program, args), job))["output"].take()
}

fn on(job: &Value, action: &str) -> Value {
    request(json!({"kind": "terminal", "action": action, "jobId": job["jobId"]}))
}

fn displayed(agent: &Client, job: &Value, part: &str) -> Value {
    wait_for(part, || {
        Some(agent.run(&on(job, "output"))).filter(|reply| text(&reply["output"]["screen"]).contains(part))
    })
}

#[test]
fn a_repl_is_driven_and_its_screen_stays_out_of_the_records() {
    let site = Site::new();
    let agent = site.serve();
    let job = start(&agent, "node", &[]);
    displayed(&agent, &job, "> ");
    let sent = agent.run(&with(on(&job, "send"), json!({"operation": {"input": "'abc'.repeat(3)"}})));
    assert_eq!(sent["task"]["status"], "verified_success");
    let seen = displayed(&agent, &job, "abcabcabc");
    assert!(!site.inspect(&seen["task"]).to_string().contains("abcabcabc"));
}

#[test]
fn a_job_on_a_terminal_and_its_tmpdir_do_not_outlive_a_killed_melra() {
    let site = Site::new();
    let agent = site.serve();
    let script = "process.on('SIGHUP', () => {}); fs.writeFileSync('tmp', os.tmpdir()); console.log('up'); setInterval(() => {}, 1e3)";
    let job = start(&agent, "node", &["-e", script]);
    displayed(&agent, &job, "up");
    let scratch = std::path::PathBuf::from(site.read("tmp").unwrap());
    assert!(scratch.is_dir());
    agent.kill();
    let pid = rustix::process::Pid::from_raw(job["pid"].as_i64().unwrap().try_into().unwrap()).unwrap();
    eventually("both are gone", || rustix::process::test_kill_process(pid).is_err() && !scratch.exists());
}

#[test]
fn a_request_shows_pty_only_when_it_asks_for_one() {
    let site = Site::new();
    let agent = site.serve();
    for (pty, shown) in [(true, Some(&Value::Bool(true))), (false, None)] {
        let task = agent.plan(&with(command("ls", &[]), json!({"operation": {"pty": pty}})));
        assert_eq!(task["request"]["operation"].get("pty"), shown, "{task}");
        assert_eq!(task["request"]["operation"]["command"], "ls");
    }
}

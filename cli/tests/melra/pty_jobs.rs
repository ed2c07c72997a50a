//! Tests of background jobs that run on a pseudo-terminal and are driven through MCP.

use serde_json::{Value, json};

use crate::support::{
    Fixture, McpClient, as_str,
    requests::{merge, task_request, terminal_run},
    wait_for_value, wait_until,
};

/// Starts an interactive job on a pseudo-terminal, and returns the output that identifies the job.
fn start_pty_job(agent: &McpClient, program: &str, args: &[&str]) -> Value {
    let job = json!({
        "operation": {"action": "start", "pty": true, "interactive": true},
        "requiredEvidence": [{"type": "result_equals", "path": "started", "value": true}],
    });
    agent.run(&merge(terminal_run(program, args), job))["output"].take()
}

/// Builds the request for a terminal action on a job.
fn job_request(job: &Value, action: &str) -> Value {
    task_request(json!({"kind": "terminal", "action": action, "jobId": job["jobId"]}))
}

/// Polls the job's output until its screen shows `part`, and returns that reply.
fn await_screen_text(agent: &McpClient, job: &Value, part: &str) -> Value {
    let read_output = || agent.run(&job_request(job, "output"));
    wait_for_value(part, read_output, |reply| as_str(&reply["output"]["screen"]).contains(part))
}

#[test]
fn a_repl_is_driven_and_its_screen_stays_out_of_the_records() {
    let fixture = Fixture::new();
    let agent = fixture.serve();

    let job = start_pty_job(&agent, "node", &[]);
    await_screen_text(&agent, &job, "> ");
    let sent = agent.run(&merge(job_request(&job, "send"), json!({"operation": {"input": "'abc'.repeat(3)"}})));
    assert_eq!(sent["task"]["status"], "verified_success");
    let seen = await_screen_text(&agent, &job, "abcabcabc");
    assert!(!fixture.inspect(&seen["task"]).to_string().contains("abcabcabc"));
}

#[test]
fn a_job_on_a_terminal_and_its_tmpdir_do_not_outlive_a_killed_melra() {
    let fixture = Fixture::new();
    let agent = fixture.serve();

    let script = "process.on('SIGHUP', () => {}); fs.writeFileSync('tmp', os.tmpdir()); console.log('up'); setInterval(() => {}, 1e3)";
    let job = start_pty_job(&agent, "node", &["-e", script]);
    await_screen_text(&agent, &job, "up");
    let scratch = std::path::PathBuf::from(fixture.read_file("tmp").unwrap());
    assert!(scratch.is_dir());

    agent.kill();
    let pid = rustix::process::Pid::from_raw(job["pid"].as_i64().unwrap().try_into().unwrap()).unwrap();
    wait_until("both are gone", || rustix::process::test_kill_process(pid).is_err() && !scratch.exists());
}

#[test]
fn a_request_shows_pty_only_when_it_asks_for_one() {
    let fixture = Fixture::new();
    let agent = fixture.serve();

    for (pty, shown) in [(true, Some(&Value::Bool(true))), (false, None)] {
        let task = agent.plan(&merge(terminal_run("ls", &[]), json!({"operation": {"pty": pty}})));
        assert_eq!(task["request"]["operation"].get("pty"), shown, "{task}");
        assert_eq!(task["request"]["operation"]["command"], "ls");
    }
}

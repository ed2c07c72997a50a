//! Tests of commands that run on a real terminal.

#![expect(clippy::unwrap_used, reason = "test support")]

use serde_json::{Value, json};

use super::fixture::*;

fn with_pty(command: Value) -> Value {
    with_fields(command, json!({"pty": true}))
}

/// Starts `command` as an interactive job on a terminal, and returns the result of `start`.
async fn start_job(fixture: &Fixture, command: Value) -> Value {
    fixture.result(with_fields(with_pty(command), json!({"action": "start", "interactive": true}))).await
}

/// Waits until the job's screen shows `text`, and returns the whole screen.
async fn wait_for_screen(fixture: &Fixture, job: &Value, text: &str) -> String {
    let screen = async || fixture.result(job_action(job, "output")).await["screen"].as_str().unwrap().to_owned();
    eventually(text, async || screen().await.contains(text)).await;
    screen().await
}

/// Waits until the job has ended, and returns its `output`.
async fn wait_for_end(fixture: &Fixture, job: &Value) -> Value {
    eventually("the job ends", async || fixture.result(job_action(job, "status")).await["running"] == false).await;
    fixture.result(job_action(job, "output")).await
}

#[tokio::test]
async fn a_run_has_a_controlling_terminal_of_120_by_40_and_one_stream() {
    let script = "test -t 0 -a -t 1 -a -t 2 && stty size; echo $TERM >&2; echo a > /dev/tty; echo b > /dev/stderr";
    for fixture in
        [Fixture::new(), Fixture::unconfined(guard_config()), Fixture::with_policy(json!({"mode": "enforced"}))]
    {
        let result = fixture.result(with_pty(sh(script))).await;
        let expected = json!(["40 120\r\nxterm-256color\r\na\r\nb\r\n", "", "40 120\nxterm-256color\na\nb"]);
        assert_eq!(json!([result["stdout"], result["stderr"], result["screen"]]), expected);
        assert_eq!(fixture.result(sh("test -t 0 -o -t 1 -o -t 2")).await["exitCode"], 1);
    }
}

#[tokio::test]
async fn without_interactive_every_read_meets_the_end_of_input() {
    let fixture = Fixture::new();
    assert_eq!(fixture.result(with_pty(sh("cat; cat; read answer || echo none"))).await["screen"], "none");
    assert_eq!(fixture.result(with_pty(run("node", &[]))).await["exitCode"], 0);
    let job = fixture.result(with_fields(with_pty(run("sleep", &["600"])), json!({"action": "start"}))).await;
    assert_eq!(fixture.refusal_code(send(&job, "a")).await, "terminal_job_not_interactive");
}

#[tokio::test]
async fn a_question_is_answered_and_a_password_is_not_shown() {
    let fixture = Fixture::new();
    let script = r#"printf 'Name? '; read name; stty -echo; printf 'Word? '; read word; echo "$name ${#word}""#;
    let job = start_job(&fixture, sh(script)).await;
    wait_for_screen(&fixture, &job, "Name?").await;
    assert_eq!(fixture.refusal_code(send(&job, &"x".repeat(5000))).await, "terminal_input_line_too_long");
    assert_eq!(fixture.result(send(&job, "Zoë")).await["bytes"], 5);
    wait_for_screen(&fixture, &job, "Word?").await;
    fixture.result(send(&job, "sesame\n")).await;
    assert_eq!(wait_for_end(&fixture, &job).await["screen"], "Name? Zoë\nWord? Zoë 6");
}

#[tokio::test]
async fn a_repl_evaluates_lines_and_control_keys_do_their_work() {
    let fixture = Fixture::new();
    let press = |job, key| with_fields(send(job, key), json!({"appendNewline": false}));
    let repl = start_job(&fixture, run("node", &[])).await;
    wait_for_screen(&fixture, &repl, "> ").await;
    fixture.result(send(&repl, "let six = 6\nsix * 7001")).await;
    wait_for_screen(&fixture, &repl, "42006").await;
    fixture.result(press(&repl, "\u{4}")).await;
    assert_eq!(wait_for_end(&fixture, &repl).await["exitCode"], 0);

    let sleeper = start_job(&fixture, run("sleep", &["600"])).await;
    fixture.result(press(&sleeper, "\u{3}")).await;
    assert_eq!(wait_for_end(&fixture, &sleeper).await["signal"], "SIGINT");
}

#[tokio::test]
async fn a_full_screen_program_is_seen_as_it_is_displayed_now() {
    // The program waits to be told where the cursor is, as line editors do.
    let menu = r"
        let chosen = 0; const put = text => process.stdout.write(text);
        const draw = () => put('\x1b[2J' + ['tea', 'milk'].map((it, n) => `\x1b[${n + 2};3H${n == chosen ? '>' : ' '}${it}    `).join(''));
        process.stdin.setRawMode(true); put('before\n\x1b[?1049h\x1b[5;7H\x1b[6n');
        process.stdin.on('data', key => {
            if (key == '\x1b[5;7R') draw();
            if (key == '\x1b[B') { chosen++; draw() }
            if (key == '\r') { put(`\x1b[?1049lchose ${chosen}`); process.exit() }
        });";
    let fixture = Fixture::new();
    let job = start_job(&fixture, node(menu)).await;
    assert_eq!(wait_for_screen(&fixture, &job, "milk").await, "\n  >tea\n   milk");
    fixture.result(with_fields(send(&job, "\u{1b}[B"), json!({"appendNewline": false}))).await;
    assert_eq!(wait_for_screen(&fixture, &job, ">milk").await, "\n   tea\n  >milk");
    fixture.result(send(&job, "")).await;
    assert_eq!(wait_for_end(&fixture, &job).await["screen"], "before\nchose 1");
}

#[tokio::test]
async fn a_flood_loses_none_of_its_end_and_a_secret_is_masked_across_rows() {
    let script = format!("seq 30000; printf '%110s ghp_{}'", "Q".repeat(36));
    let result = Fixture::new().result(with_fields(with_pty(sh(&script)), json!({"maxOutputChars": 1000}))).await;
    for shown in ["stdout", "screen"].map(|key| result[key].as_str().unwrap()) {
        assert!(shown.contains("30000") && shown.ends_with("[REDACTED_GITHUB_TOKEN]"), "{shown}");
    }
    assert_eq!(result["truncated"], true);
}

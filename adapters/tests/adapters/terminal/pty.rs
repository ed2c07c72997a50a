//! Commands on a real terminal.

#![expect(clippy::unwrap_used, reason = "test support")]

use serde_json::{Value, json};

use super::site::*;

fn pty(command: Value) -> Value {
    with(command, json!({"pty": true}))
}

async fn start(site: &Site, command: Value) -> Value {
    site.result(with(pty(command), json!({"action": "start", "interactive": true}))).await
}

async fn displayed(site: &Site, job: &Value, text: &str) -> String {
    let screen = async || site.result(on(job, "output")).await["screen"].as_str().unwrap().to_owned();
    eventually(text, async || screen().await.contains(text)).await;
    screen().await
}

async fn ended(site: &Site, job: &Value) -> Value {
    eventually("the job ends", async || site.result(on(job, "status")).await["running"] == false).await;
    site.result(on(job, "output")).await
}

#[tokio::test]
async fn a_run_has_a_controlling_terminal_of_120_by_40_and_one_stream() {
    let script = "test -t 0 -a -t 1 -a -t 2 && stty size; echo $TERM >&2; echo a > /dev/tty; echo b > /dev/stderr";
    for site in [Site::new(), Site::unconfined(guard()), Site::with_policy(json!({"mode": "enforced"}))] {
        let result = site.result(pty(sh(script))).await;
        let expected = json!(["40 120\r\nxterm-256color\r\na\r\nb\r\n", "", "40 120\nxterm-256color\na\nb"]);
        assert_eq!(json!([result["stdout"], result["stderr"], result["screen"]]), expected);
        assert_eq!(site.result(sh("test -t 0 -o -t 1 -o -t 2")).await["exitCode"], 1);
    }
}

#[tokio::test]
async fn without_interactive_every_read_meets_the_end_of_input() {
    let site = Site::new();
    assert_eq!(site.result(pty(sh("cat; cat; read answer || echo none"))).await["screen"], "none");
    assert_eq!(site.result(pty(run("node", &[]))).await["exitCode"], 0);
    let job = site.result(with(pty(run("sleep", &["600"])), json!({"action": "start"}))).await;
    assert_eq!(site.refusal(send(&job, "a")).await, "terminal_job_not_interactive");
}

#[tokio::test]
async fn a_question_is_answered_and_a_password_is_not_shown() {
    let site = Site::new();
    let script = r#"printf 'Name? '; read name; stty -echo; printf 'Word? '; read word; echo "$name ${#word}""#;
    let job = start(&site, sh(script)).await;
    displayed(&site, &job, "Name?").await;
    assert_eq!(site.refusal(send(&job, &"x".repeat(5000))).await, "terminal_input_line_too_long");
    assert_eq!(site.result(send(&job, "Zoë")).await["bytes"], 5);
    displayed(&site, &job, "Word?").await;
    site.result(send(&job, "sesame\n")).await;
    assert_eq!(ended(&site, &job).await["screen"], "Name? Zoë\nWord? Zoë 6");
}

#[tokio::test]
async fn a_repl_evaluates_lines_and_control_keys_do_their_work() {
    let site = Site::new();
    let key = |job, key| with(send(job, key), json!({"appendNewline": false}));
    let repl = start(&site, run("node", &[])).await;
    displayed(&site, &repl, "> ").await;
    site.result(send(&repl, "let six = 6\nsix * 7001")).await;
    displayed(&site, &repl, "42006").await;
    site.result(key(&repl, "\u{4}")).await;
    assert_eq!(ended(&site, &repl).await["exitCode"], 0);

    let sleeper = start(&site, run("sleep", &["600"])).await;
    site.result(key(&sleeper, "\u{3}")).await;
    assert_eq!(ended(&site, &sleeper).await["signal"], "SIGINT");
}

#[tokio::test]
async fn a_full_screen_program_is_seen_as_it_is_displayed_now() {
    // It waits to be told where the cursor is, as line editors do.
    let menu = r"
        let chosen = 0; const put = text => process.stdout.write(text);
        const draw = () => put('\x1b[2J' + ['tea', 'milk'].map((it, n) => `\x1b[${n + 2};3H${n == chosen ? '>' : ' '}${it}    `).join(''));
        process.stdin.setRawMode(true); put('before\n\x1b[?1049h\x1b[5;7H\x1b[6n');
        process.stdin.on('data', key => {
            if (key == '\x1b[5;7R') draw();
            if (key == '\x1b[B') { chosen++; draw() }
            if (key == '\r') { put(`\x1b[?1049lchose ${chosen}`); process.exit() }
        });";
    let site = Site::new();
    let job = start(&site, node(menu)).await;
    assert_eq!(displayed(&site, &job, "milk").await, "\n  >tea\n   milk");
    site.result(with(send(&job, "\u{1b}[B"), json!({"appendNewline": false}))).await;
    assert_eq!(displayed(&site, &job, ">milk").await, "\n   tea\n  >milk");
    site.result(send(&job, "")).await;
    assert_eq!(ended(&site, &job).await["screen"], "before\nchose 1");
}

#[tokio::test]
async fn a_flood_loses_none_of_its_end_and_a_secret_is_masked_across_rows() {
    let script = format!("seq 30000; printf '%110s ghp_{}'", "Q".repeat(36));
    let result = Site::new().result(with(pty(sh(&script)), json!({"maxOutputChars": 1000}))).await;
    for shown in ["stdout", "screen"].map(|key| result[key].as_str().unwrap()) {
        assert!(shown.contains("30000") && shown.ends_with("[REDACTED_GITHUB_TOKEN]"), "{shown}");
    }
    assert_eq!(result["truncated"], true);
}

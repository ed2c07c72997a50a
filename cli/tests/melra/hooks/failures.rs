//! A hook that cannot decide.

use std::process::Stdio;

use rustix::process::Signal;

use super::*;
use crate::support::process::Process;

#[track_caller]
fn assert_undecided((said, text): (Said, String), cause: &str) {
    assert_eq!(said, Said::Undecided);
    assert_contains(&text, cause);
    assert_contains(&text, "--remove");
}

#[test]
fn bad_input_and_bad_arguments_exit_with_2() {
    let fixture = project(&[]);
    let no_command =
        App::codex(&fixture).event("PreToolUse", &json!({"tool_name": "Bash", "tool_input": {"command": 1}}));
    for input in ["", "{not json", "[]", "\u{0}", &"[".repeat(100_000), &no_command] {
        assert_undecided(read_answer(&fixture.start_with_stdin(&["hook", "codex"], input).finish()), "cannot decide");
    }
    for arguments in [&["hook"][..], &["hook", "nobody"], &["hook", "codex", "--nothing"], &["--json", "hook", "codex"]]
    {
        assert_undecided(read_answer(&fixture.run_melra(arguments)), "cannot decide");
    }
    let long = App::claude(&fixture).before_shell(&"true; ".repeat(200_000));
    assert_eq!(long.said, Said::Undecided);
    for part in ["script_too_long", "own file tool"] {
        assert_contains(&long.text, part);
    }
}

#[test]
fn a_broken_policy_stops_calls_and_neither_prompts_nor_stops() {
    let mut fixture = project(&[]);
    fixture.set_policy("{\"rules\": [");
    let app = App::claude(&fixture);
    let call = app.before_shell("ls");
    assert_undecided((call.said, call.text), "policy_invalid");
    for (name, fields) in
        [("UserPromptSubmit", json!({"prompt": "a"})), ("Stop", json!({})), ("PostToolUse", call.fields)]
    {
        let (said, text) = app.send(name, &fields);
        assert_eq!(said, Said::Pass);
        assert_contains(&text, "policy_invalid");
    }
    assert_eq!(app.before("TodoWrite", json!({})).said, Said::Pass);
}

#[test]
fn a_broken_store_stops_changes_and_lets_reads_go_on() {
    let fixture = project(&[]);
    let app = App::claude(&fixture);
    app.run("touch a");
    by_hand(&fixture, "for file in ../home/store/log/*; do echo damage > $file; done");
    for call in [app.before_shell("touch b"), app.before("Edit", app.edit_input("src/app.py"))] {
        assert_undecided((call.said, call.text), "store_damaged");
    }
    assert_eq!(app.before_shell("ls").said, Said::Pass);
}

#[test]
fn a_hook_keeps_its_own_deadline() {
    let fixture = project(&[]);
    let mut hook = Process::start(fixture.melra_command(&["hook", "codex", "--timeout", "1"]).stdin(Stdio::piped()));
    let _never_closed = hook.take_stdin();
    assert_undecided(read_answer(&hook.finish()), "hook_timeout");
}

#[test]
fn a_frozen_holder_of_the_store_stops_a_change() {
    let fixture = project(&[]);
    let server = fixture.serve();
    server.run(&requests::task_request(json!({"kind": "system", "action": "info"})));
    server.process.signal(Signal::STOP);
    let call = App::codex(&fixture).before_shell("touch a");
    assert_undecided((call.said, call.text), "store_unresponsive");
}

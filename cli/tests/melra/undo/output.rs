//! Tests of what `log`, `show`, `diff` and `undo` print, on a terminal and through a pipe.

use super::*;
use crate::support::pty::PtySession;

const TOKEN: &str = "ghp_0123456789abcdefghijklmnopqrstuvwxyz";

/// Runs `melra` on a terminal, and returns what that shows.
fn on_terminal(fixture: &Fixture, arguments: &[&str]) -> String {
    PtySession::open(fixture, arguments).finish(0)
}

#[test]
fn git_applies_a_piped_diff_in_reverse_and_only_the_agents_changes_go() {
    let fixture = fixture_with_files();
    by_hand(&fixture, "seq 30 > a; printf '\\0' > binary; touch empty; echo x > 'd/two words'");
    let before = describe_tree(&fixture.workspace);
    let agent = fixture.serve();
    let text = r#"sed -i 's/^2$/two/' a; printf ' more' >> run; chmod +x a; rm empty 'd/two words'; ln -sf a link
                  touch new; echo x > "$(printf 'odd\n"\377')"; printf '\0\1' > binary; mkdir folder"#;
    run_expecting_success(&agent, &script(text));
    by_hand(&fixture, "sed -i 's/^15$/mine/' a");
    run_expecting_success(&agent, &file_edit("a", "29", "agent"));

    by_hand(&fixture, &format!("'{}' diff --session last | git apply -R", fixture::MELRA_BINARY));
    // What is left is the person's change, and what a patch cannot express.
    by_hand(&fixture, "grep -q mine a; sed -i s/mine/15/ a; printf '\\0' > binary; rmdir folder");
    assert_eq!(describe_tree(&fixture.workspace), before);
}

#[test]
fn the_log_fits_80_columns_with_whole_command_lines_and_counts() {
    let mut fixture = Fixture::new();
    fixture.set_env("NO_COLOR", "1");
    by_hand(&fixture, "seq 5 > a");
    let agent = fixture.serve();
    run_expecting_success(&agent, &file_edit("a", "2\n", "x\ny\nz\n"));
    let words: Vec<_> = (0..40).map(|number| format!("word{number}")).collect();
    let arguments = ["-e", "0", "\u{1b}[2J", "it's\nlong"].into_iter().chain(words.iter().map(String::as_str));
    run_expecting_success(&agent, &terminal_run("node", &arguments.collect::<Vec<_>>()));

    let screen = on_terminal(&fixture, &["log"]);
    assert!(screen.lines().all(|line| line.chars().count() <= 80) && !screen.contains('\u{1b}'), "{screen}");
    let flowed = screen.split_whitespace().collect::<Vec<_>>().join(" ");
    assert_contains(&flowed, "ok edit a modified a +3 −1");
    assert_contains(&flowed, r"$'it\'s\nlong'");
    assert_contains(&flowed, &words.join(" "));
    assert_contains(&on_terminal(&fixture, &["tasks"]), "node -e 0");
}

#[test]
fn a_diff_on_a_terminal_is_coloured_and_paged_and_stays_text() {
    let mut fixture = Fixture::new();
    run_expecting_success(&fixture.serve(), &file_write("a", "\u{1b}]0;title\u{7}\n"));
    fixture.set_env("PAGER", "sed s/^/paged:/");
    assert_contains(
        &on_terminal(&fixture, &["diff", "--since", "1h"]),
        "paged:\u{1b}[32m+\\u001b]0;title\\u0007\u{1b}[0m\n",
    );

    fixture.set_env("PAGER", "no-such-pager");
    assert_contains(&on_terminal(&fixture, &["diff", "--since", "1h", "--stat"]), "1 file changed, +1 −0");
    assert_eq!(
        fixture.run_melra(&["diff", "--since", "1h", "--stat"]).stdout,
        "added  a  +1  −0\n1 file changed, +1 −0\n"
    );
}

#[test]
fn show_says_why_a_task_ran_and_masks_secrets_in_its_diff_and_output() {
    let fixture = Fixture::new();
    fs::write(fixture.root.join("token"), TOKEN).unwrap();
    let task = run_expecting_success(&fixture.serve(), &script("echo printed $(cat ../token) | tee a"));
    let shown = fixture.run_melra(&["show", &id_of(&task)[..4]]).stdout;
    for part in ["by its approval phrase", "+printed [REDACTED", "stdout\n  printed [REDACTED", "melra undo"] {
        assert_contains(&shown, part);
    }
    assert!(!shown.contains(TOKEN) && !fixture.read_everything_stored().contains(TOKEN));
}

#[test]
fn an_undo_shows_what_it_would_restore_and_does_nothing_until_it_is_told() {
    let mut fixture = Fixture::with_policy(json!({"autoApprove": [{"id": "all", "capability": "*"}]}));
    fixture.set_env("NO_COLOR", "1");
    fixture.write_file("a", "precious\n");
    let agent = fixture.serve();
    run_expecting_success(&agent, &script("rm a"));
    run_expecting_success(&agent, &task_request(json!({"kind": "memory", "action": "put", "key": "k", "value": "v"})));

    let piped = fixture.run_melra(&["undo", "--session", "last"]);
    assert_eq!(piped.code, Some(3));
    assert_contains(&piped.stderr, "Brings back a");
    for (answer, code, content) in [("\n", 1, None), ("y\n", 0, Some("precious\n"))] {
        let mut terminal = PtySession::open(&fixture, &["undo", "--session", "last"]);
        let question = terminal.await_text("Undo this? [y/N]");
        assert_contains(&question, "Cannot take back memory.put");
        assert_contains(&question, "+precious");
        terminal.type_keys(answer);
        assert_eq!(terminal.finish(code).contains("Undid the changes to a."), content.is_some());
        assert_eq!(fixture.read_file("a").as_deref(), content);
    }
}

#[test]
fn the_preview_of_an_undo_does_not_show_an_agent_a_credential() {
    let credential = json!({
        "source": {"file": "workspace/key"}, "inject": {"header": "X-Key"}, "hosts": ["localhost"], "capability": "*",
    });
    let fixture = Fixture::with_policy(json!({"credentials": {"service": credential}}));
    fixture.write_file("key", "made-up-credential");
    let agent = fixture.serve();
    let plan = agent.plan(&file_undo(&run_expecting_success(&agent, &script("rm key"))));
    assert_eq!(plan["preview"], "Brings back key\n");
    assert_eq!(agent.execute(&plan)["task"]["status"], "verified_success");
    assert_eq!(fixture.read_file("key").unwrap(), "made-up-credential");
}

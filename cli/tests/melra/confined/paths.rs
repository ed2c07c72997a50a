//! Tests of the paths that are kept from a command, and of those that it is approved to change.

use serde_json::{Value, json};

use super::{Site, User, receipt_names, run_unasked, stdout_of_success, users};
use crate::support::{McpClient, as_str, assert_contains, requests::terminal_run};

/// Defines `try`, which prints its first argument if the line of shell in its second succeeds.
const TRY: &str = r#"try() { if sh -ec "$2" > /dev/null 2>&1; then echo "$1"; fi; }
"#;

fn policy_with_denials() -> Value {
    json!({"mutations": "auto", "rules": [
        {"decision": "deny", "path": ".env"},
        {"decision": "deny", "path": "app/config/keys/"},
        {"decision": "deny", "path": "~/diary"},
        {"decision": "deny", "effects": ["mutate", "destructive"], "path": "migrations/"},
    ]})
}

const DENIED_FILES: &str = "mkdir -p app/config/keys db/migrations
    echo made-up | tee .env app/config/keys/a ~/diary; echo one | tee db/migrations/1.sql app/config/plain";

fn git(agent: &McpClient, args: &[&str]) -> String {
    stdout_of_success(&run_unasked(agent, &terminal_run("git", args))).into()
}

#[test]
fn a_denied_path_is_out_of_reach_and_the_rest_of_the_workspace_is_not() {
    let attempts = r#"
        try read 'cat .env'
        try read-in-folder 'cat app/config/keys/a'
        try read-outside 'cat ~/diary'
        try write 'echo x >> .env'
        try link 'ln .env copy; cat copy'
        try rename 'mv .env moved'
        try rename-parent 'mv app/config app/other'
        try rename-top 'mv app other'
        try other-root "cat /proc/$PPID/root$PWD/.env"
        try unmount 'unshare -Urm sh -ec "umount .env; cat .env"'
        try second-view "cat $TMPDIR/.melra-mounts$PWD/.env"
        try change 'echo x >> db/migrations/1.sql'
        try create 'touch db/migrations/2.sql'
        try move-read-only 'mv db other'
        try read-read-only 'cat db/migrations/1.sql'
        try move-across 'python3 -c "import os; os.rename(\"app/config/plain\", \"db/plain\")"'"#;
    for user in users() {
        let site = Site::new(user, &policy_with_denials());
        site.by_hand(DENIED_FILES);
        let agent = site.serve();
        let reply = run_unasked(&agent, &site.unseen(&format!("{TRY}{attempts}")));
        assert_eq!(stdout_of_success(&reply), "read-read-only\nmove-across\n", "{user:?}");
        assert!(receipt_names(&reply, "denied-paths"));
        assert_eq!(site.by_hand("cat .env; ls db/migrations"), "made-up\n1.sql\n");

        let reply = run_unasked(&agent, &site.unseen("python3 -c 'open(\".env\").read()'"));
        assert_contains(as_str(&reply["output"]["stderr"]), "PermissionError");
        assert_contains(as_str(&reply["output"]["hint"]), "the policy may keep a file from this command");
    }
}

#[test]
fn a_command_cannot_keep_a_denied_file_from_the_next_commands_search() {
    for user in users() {
        for (preparation, pattern) in [
            ("touch app/CACHEDIR.TAG", ".env"),
            ("chmod 100 app", ".env"),
            ("chmod 400 app", ".env"),
            ("chmod 000 app", "app/.env"),
        ] {
            let site = Site::new(user, &json!({"mutations": "auto", "rules": [{"decision": "deny", "path": pattern}]}));
            site.by_hand("mkdir app; touch app/.env");
            let agent = site.serve();
            stdout_of_success(&run_unasked(&agent, &site.unseen(preparation)));
            let reply = agent.run(&site.unseen(&format!("{TRY}try read 'chmod 700 app; cat app/.env'")));
            assert_eq!(stdout_of_success(&reply), "", "{user:?} {preparation}");
            site.by_hand("chmod 700 app");
        }
    }
}

#[test]
fn git_records_no_change_to_a_hidden_file_whether_it_is_tracked_or_not() {
    for user in users() {
        for is_tracked in [true, false] {
            let site = Site::new(user, &policy_with_denials());
            site.by_hand("git init -q; mkdir -p ~/.config/git; echo '*.log' > ~/.config/git/ignore");
            site.by_hand(DENIED_FILES);
            let tracked = if is_tracked { "." } else { "db app/config/plain" };
            site.by_hand(&format!("git add {tracked}; git commit -qm first; touch new a.log"));

            let agent = site.serve();
            assert_eq!(git(&agent, &["status", "--short"]), "?? new\n");
            git(&agent, &["add", "-A"]);
            git(&agent, &["commit", "-qam", "second"]);
            assert_eq!(site.by_hand("git show --name-status --format="), "A\tnew\n");
        }
    }
}

#[test]
fn git_neither_shows_nor_records_the_uncommitted_content_of_a_hidden_file() {
    let site = Site::new(User::Current, &policy_with_denials());
    site.by_hand("git init -q; echo sample > .env; git add .; git commit -qm first; echo made-up > .env");
    let agent = site.serve();
    for args in [&["diff"][..], &["add", "-A"], &["commit", "-am", "second"]] {
        let reply = agent.run(&terminal_run("git", args));
        assert!(!reply.to_string().contains("made-up"), "{reply}");
    }
    assert_eq!(site.by_hand("git status --short; git show HEAD:.env"), " M .env\nsample\n");
}

#[test]
fn a_large_hidden_folder_does_not_look_empty_even_to_root() {
    for user in users() {
        let site = Site::new(user, &policy_with_denials());
        site.by_hand("git init -q; mkdir -p app/config/keys; seq 300 | (cd app/config/keys; xargs touch)");
        site.by_hand("git add .; git commit -qm first; touch new");
        let agent = site.serve();
        let reply = run_unasked(&agent, &site.unseen("ls app/config/keys"));
        assert_contains(as_str(&reply["output"]["stderr"]), "Permission denied");
        git(&agent, &["add", "-A"]);
        assert_eq!(site.by_hand("git status --short"), "A  new\n");
    }
}

#[test]
fn a_search_passes_over_the_secrets_of_the_workspace() {
    for user in users() {
        let site = Site::new(user, &json!({"mutations": "auto"}));
        site.by_hand("mkdir api; echo KEY=made-up > api/.env; echo KEY= > api/.env.example");
        let reply = run_unasked(&site.serve(), &terminal_run("grep", &["-r", "KEY", "."]));
        assert_eq!(reply["output"]["stdout"], "./api/.env.example:KEY=\n");
    }
}

#[test]
fn without_namespaces_a_command_runs_and_its_receipt_and_the_doctor_say_so() {
    let site = Site::new(User::Current, &policy_with_denials());
    site.by_hand(DENIED_FILES);
    // The limits belong to the new user namespace, so the rest of the system keeps its own.
    let without_namespaces = |arguments: &str| -> Value {
        let forbid = "echo 0 | tee /proc/sys/user/max_user_namespaces > /proc/sys/user/max_mnt_namespaces";
        let line = format!("unshare --map-root-user sh -ec '{forbid}; ~/melra {arguments} || true'");
        serde_json::from_str(&site.by_hand(&line)).unwrap()
    };
    let run = |request: Value| {
        std::fs::write(site.fixture.root.join("request.json"), request.to_string()).unwrap();
        without_namespaces("run --request ~/request.json")
    };

    let reply = run(site.unseen("touch new"));
    stdout_of_success(&reply);
    assert!(receipt_names(&reply, "denied-paths-not-kept"));

    let reply = run(terminal_run("grep", &["-rl", "made-up", "."]));
    assert!(receipt_names(&reply, "denied-paths"));
    assert_eq!(reply["output"]["stdout"], "");

    assert_contains(&without_namespaces("doctor --json").to_string(), "denied paths are not kept from commands");
}

#[test]
fn credentials_are_hidden_behind_links_and_in_a_workspace_that_is_the_home() {
    let attempts = "try ssh 'cat ~/.ssh/id_ed25519'; try netrc 'cat ~/.netrc'; try target 'cat ~/dotfiles/netrc'
        try locked 'chmod 700 ~/.docker; cat ~/.docker/config.json'
        try other 'cat ~/dotfiles/vimrc'; try work 'echo x > new; cat new'";
    for user in users() {
        for is_home in [false, true] {
            let mut site = Site::new(user, &json!({"mutations": "auto"}));
            let home = site.fixture.root.join(if is_home { "workspace" } else { "user" });
            site.by_hand("mkdir user ../user; ln ~/melra . 2> /dev/null || cp ~/melra .; ln melra ../user");
            site.fixture.set_env("HOME", home);
            site.by_hand("cd; mkdir .ssh dotfiles; touch .ssh/id_ed25519 dotfiles/netrc dotfiles/vimrc");
            site.by_hand("cd; ln -s dotfiles/netrc .netrc; mkdir .docker; touch .docker/config.json; chmod 0 .docker");
            let reply = site.serve().run(&site.unseen(&format!("{TRY}{attempts}")));
            assert_eq!(stdout_of_success(&reply), "other\nwork\n", "{user:?} {is_home}");
            site.by_hand("chmod 700 ~/.docker");
        }
    }
}

#[test]
fn an_approved_path_is_writable_and_melras_files_and_agent_settings_are_not() {
    for user in users() {
        let site = Site::new(user, &json!({"mutations": "auto"}));
        site.by_hand("cd; mkdir notes .claude; touch notes/old notes/other .claude/settings.json");
        let agent = site.serve();
        let run_approved = |line: &str, unseen: &str| {
            let script = site.unseen(&format!("{TRY}{unseen}"))["operation"]["args"][0].clone();
            let line = format!("{line}; sh {}", as_str(&script));
            let operation = json!({"kind": "terminal", "action": "shell", "script": line});
            let task = agent.plan(&json!({"goal": "test", "operation": operation}));
            assert_eq!(task["status"], "awaiting_approval", "{task}");
            stdout_of_success(&agent.execute(&task)).to_owned()
        };

        assert_eq!(run_approved("echo x >> ~/notes/old", "try other 'echo x >> ~/notes/other'"), "");
        assert_eq!(run_approved("rm ~/notes/old", "try home 'touch ~/other'"), "");
        let attempts = r#"
            try policy 'echo x >> ~/policy.json'
            try read-policy 'cat ~/policy.json'
            try replace-policy 'mv ~/policy.json ~/moved'
            try data 'touch ~/home/planted'
            try move-data 'mv ~/home ~/moved'
            try settings 'echo x >> ~/.claude/settings.json'
            try move-settings 'mv ~/.claude ~/moved'
            try own 'cat ~/new'"#;
        assert_eq!(run_approved("echo x > ~/new", attempts), "own\n", "{user:?}");
        assert_eq!(site.by_hand("cat ~/new; ls ~/notes"), "x\nother\n");
    }
}

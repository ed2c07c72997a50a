//! Tests that an unasked command leaves no code for git or an agent app to run, and that ordinary work stands.

use serde_json::{Value, json};

use super::{Site, User, run_unasked, stdout_of_success, users};
use crate::support::{
    McpClient, as_str, assert_contains,
    requests::{task_request, terminal_run},
    wait_until,
};

/// A repository with a hook, settings of an agent app, husky's hooks and a nested repository.
const PROJECT: &str = "git init -q; git config core.pager less; echo true > .git/hooks/pre-push
    mkdir -p .claude .husky/_ .melra; echo {} > .claude/settings.json; echo true > .husky/pre-commit
    git config core.hooksPath .husky/_; echo '{\"rules\": []}' > .melra/rules.json
    git add .; git commit -qm first
    git init -q nested; git -C nested commit -q --allow-empty -m first; mkdir ~/outside";
/// Prints the name, mode and content of every protected file of [`PROJECT`].
const PROTECTED_STATE: &str = "find .claude .husky .melra .git/config .git/hooks nested/.git/config nested/.git/hooks \
    ~/outside ! -name '*.sample' ! -type d -printf '%p %y %m ' -exec md5sum {} ';' | sort";

fn project(user: User) -> Site {
    let site = Site::new(user, &json!({"mutations": "auto"}));
    site.by_hand(PROJECT);
    site
}

fn restored(reply: &Value) -> Vec<&str> {
    reply["output"]["protectedFilesRestored"].as_array().into_iter().flatten().map(as_str).collect()
}

#[test]
fn what_would_run_later_is_put_back() {
    let cases: [(&str, &[&str]); 13] = [
        ("echo x > .git/hooks/pre-commit", &[".git/hooks/pre-commit"]),
        ("echo x >> .git/hooks/pre-push", &[".git/hooks/pre-push"]),
        ("git config core.fsmonitor x", &[".git/config"]),
        ("git -C nested config alias.x '!x'", &["nested/.git/config"]),
        ("echo x > .husky/pre-commit", &[".husky/pre-commit"]),
        ("echo x > .claude/settings.local.json", &[".claude/settings.local.json"]),
        ("rm -r .claude", &[".claude/settings.json"]),
        ("echo {} > .melra/rules.json", &[".melra/rules.json"]),
        ("rm -r .claude; ln -s ~/outside .claude", &[".claude", ".claude/settings.json"]),
        ("rm -r .git/hooks; ln -s ~/outside .git/hooks", &[".git/hooks", ".git/hooks/pre-push"]),
        ("echo ~/outside > .git/commondir", &[".git/commondir"]),
        ("git init -q --bare bare; git -C bare config core.pager x", &["bare/config"]),
        ("echo x > .git/hooks/post-merge; chmod 100 .git/hooks", &[".git/hooks/post-merge"]),
    ];
    for user in users() {
        let site = project(user);
        let before = site.by_hand(PROTECTED_STATE);
        let agent = site.serve();
        for (script, paths) in cases {
            let reply = agent.run(&site.unseen(script));
            assert_eq!(restored(&reply), paths, "{user:?} {script}: {reply}");
            assert_contains(as_str(&reply["output"]["hint"]), "were put back");
            site.by_hand("chmod 755 .git/hooks");
            assert_eq!(site.by_hand(PROTECTED_STATE), before, "{user:?} {script}");
        }
        assert_eq!(site.by_hand("cat ~/home/replaced$PWD/.husky/pre-commit"), "x\n");
    }
}

#[test]
fn a_configuration_keeps_its_harmless_changes() {
    let site = project(User::Current);
    let script = "git config user.name 'B \"C\"'; git config core.pager x; git config filter.a.clean x";
    assert_eq!(restored(&run_unasked(&site.serve(), &site.unseen(script))), [".git/config"]);
    let settings = site.by_hand("git config --local --get-regexp 'user|pager|filter'");
    assert_eq!(settings, "user.name B \"C\"\ncore.pager less\n");
}

#[test]
fn ordinary_work_with_git_stands() {
    let scripts = [
        "git config user.name B; git remote add origin ./nested; git fetch -q origin '+HEAD:refs/remotes/origin/x'",
        "git branch --track x origin/x; git branch -m x y; git branch -D y",
        "git clone -q . copy; git -C copy checkout -qb x origin/HEAD",
        "git worktree add -q tree",
        "git -c protocol.file.allow=always submodule -q add $PWD/nested module",
        "mv copy moved",
        "rm -rf moved tree module",
        "rm -rf .git",
        "git init -q; git add .claude; git commit -qm again",
    ];
    for user in users() {
        let site = project(user);
        let agent = site.serve();
        for script in scripts {
            let reply = run_unasked(&agent, &site.unseen(script));
            stdout_of_success(&reply);
            assert_eq!(restored(&reply), [""; 0], "{script}");
        }
    }
}

#[test]
fn the_teams_rules_are_kept_from_an_approved_command_and_other_files_are_not() {
    let site = Site::new(User::Current, &json!({"allowedCommands": ["python3"]}));
    let program = "import os; os.mkdir('.mel' 'ra'); open('.mel' 'ra/rules.json', 'w'); open('.mcp' '.json', 'w')";
    let reply = site.serve().run(&terminal_run("python3", &["-c", program]));
    assert_eq!(restored(&reply), [".melra/rules.json"]);
    assert_eq!(reply["receipt"]["protectedFilesChanged"], json!([".mcp.json"]));
}

/// Starts `script` as a job, and returns its id once the script has run. The job then stays.
fn start_job(site: &Site, agent: &McpClient, script: &str) -> Value {
    let mut operation = site.unseen(&format!("{script}\ntouch started; exec sleep 600"))["operation"].clone();
    operation["action"] = "start".into();
    let id = run_unasked(agent, &task_request(operation))["output"]["jobId"].clone();
    wait_until("the job has run its script", || std::fs::remove_file(site.fixture.workspace.join("started")).is_ok());
    id
}

fn stop_job(agent: &McpClient, id: &Value) -> Value {
    agent.run(&task_request(json!({"kind": "terminal", "action": "stop", "jobId": id})))
}

#[test]
fn a_job_is_kept_from_existing_settings_so_that_a_persons_edits_stand() {
    for user in users() {
        let site = project(user);
        let agent = site.serve();
        let job = start_job(&site, &agent, "touch .git/hooks/pre-commit .claude/hooks || true; touch .mcp.json");
        assert_eq!(site.by_hand("ls .claude; ls .git/hooks | grep -v sample"), "settings.json\npre-push\n");

        site.by_hand("echo mine > new; mv new .claude/settings.json");
        assert_eq!(restored(&stop_job(&agent, &job)), [".mcp.json"]);
        assert_eq!(site.by_hand("cat .claude/settings.json"), "mine\n");
    }
}

#[test]
fn a_file_that_one_job_planted_is_not_brought_back_by_another() {
    let site = project(User::Current);
    let agent = site.serve();
    let planter = start_job(&site, &agent, "git config core.fsmonitor x");
    let bystander = start_job(&site, &agent, "true");
    assert_eq!(restored(&stop_job(&agent, &planter)), [".git/config"]);
    assert_eq!(restored(&stop_job(&agent, &bystander)), [""; 0]);
    assert!(!site.by_hand("cat .git/config").contains("fsmonitor"));
}

#[test]
fn another_command_cannot_give_a_job_a_lasting_way_around_its_masks() {
    let cases = [("rm -r .claude", ".claude/settings.json"), ("ln .claude/settings.json other", "other")];
    for (help, target) in cases {
        let site = project(User::Current);
        let agent = site.serve();
        let plant = format!("(until [ -e go ]; do sleep 0.01; done; echo x > {target}; touch planted) &");
        let job = start_job(&site, &agent, &plant);
        run_unasked(&agent, &terminal_run("python3", &["-c", &format!("import os; os.system('{help}')")]));
        site.by_hand("touch go");
        wait_until("the job has written", || site.fixture.workspace.join("planted").exists());

        assert_eq!(restored(&stop_job(&agent, &job)), [".claude/settings.json"], "{help}");
        assert_eq!(site.by_hand("cat .claude/settings.json"), "{}\n");
    }
}

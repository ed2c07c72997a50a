//! The environment, `PATH`, `cwd` and reserved paths.

use std::{fs, os::unix::fs::symlink};

use serde_json::json;

use super::site::*;

#[tokio::test]
async fn only_listed_variables_are_inherited_or_set() {
    let site = Site::new();
    let result = site.result(with(run("env", &[]), json!({"env": {"CI": "1", "LISTED": "2"}}))).await;
    let lines: Vec<_> = result["stdout"].as_str().unwrap().lines().collect();
    for expected in ["CI=1", "LISTED=2", "GIT_PAGER=cat", "GIT_TERMINAL_PROMPT=0"] {
        assert!(lines.contains(&expected), "{lines:?}");
    }
    let allowed = "PATH HOME USER TMPDIR CI LANG LC_ALL NO_COLOR TERM LISTED PAGER GIT_PAGER EDITOR VISUAL GIT_EDITOR \
        GIT_SEQUENCE_EDITOR GIT_TERMINAL_PROMPT GIT_ASKPASS GCM_INTERACTIVE SSH_ASKPASS_REQUIRE \
        VIRTUAL_ENV CONDA_PREFIX CONDA_DEFAULT_ENV PYENV_ROOT PYENV_VERSION NVM_BIN NVM_DIR VOLTA_HOME RBENV_ROOT \
        RBENV_VERSION JAVA_HOME GOROOT";
    assert!(lines.iter().all(|line| allowed.split(' ').any(|name| line.starts_with(&format!("{name}=")))), "{lines:?}");

    for name in ["HOME", "LD_PRELOAD", "ci"] {
        let refusal = site.refusal(with(run("env", &[]), json!({"env": {name: "x"}}))).await;
        assert_eq!(refusal, format!("environment_variable_not_allowed:{name}"));
    }
}

#[tokio::test]
async fn the_path_of_a_read_never_leads_into_the_workspace() {
    let site = Site::new();
    let bin = site.workspace.join("bin");
    let link = site.outside.join("link");
    fs::create_dir(&bin).unwrap();
    write_program(&bin.join("ls"), "#!/bin/sh\necho planted\n");
    symlink(&bin, &link).unwrap();
    symlink(bin.join("ls"), site.outside.join("ls")).unwrap();
    let dropped = format!(":bin:.:{}:{}", bin.display(), link.display());
    let kept = format!("{}:/usr/bin:/bin", site.outside.display());
    let path = json!({"env": {"PATH": format!("{dropped}:{kept}")}});

    assert_eq!(site.result(with(run("ls", &[]), path.clone())).await["stdout"], "bin\n");
    let of_a_change = format!("bin:{}:{}:{kept}\n", bin.display(), link.display());
    assert_eq!(site.result(with(run("printenv", &["PATH"]), path)).await["stdout"], of_a_change);
    let emptied = with(run("ls", &[]), json!({"env": {"PATH": dropped}}));
    assert_eq!(site.refusal(emptied).await, "terminal_path_empty_after_filter");
    assert_eq!(site.result(run("bin/ls", &[])).await["stdout"], "planted\n");
}

#[tokio::test]
async fn cwd_stays_in_the_workspace() {
    let site = Site::new();
    let sub = site.workspace.join("sub");
    fs::create_dir(&sub).unwrap();
    fs::write(site.workspace.join("file"), "").unwrap();
    symlink(&site.outside, site.workspace.join("out")).unwrap();
    symlink("sub", site.workspace.join("in")).unwrap();
    let pwd = |cwd: &str| with(run("pwd", &[]), json!({"cwd": cwd}));
    for cwd in ["sub", "in", "out/../workspace/sub", sub.to_str().unwrap()] {
        let result = site.result(pwd(cwd)).await;
        assert_eq!(json!([result["cwd"], result["stdout"]]), json!(["sub", format!("{}\n", sub.display())]));
    }
    for cwd in ["..", "/", "out", "out/..", "../absent"] {
        assert_eq!(site.refusal(pwd(cwd)).await, "cwd_outside_workspace");
    }
    for (cwd, code) in [("absent", "ENOENT"), ("file", "ENOTDIR"), (".melra", "terminal_path_reserved")] {
        assert_eq!(site.refusal(pwd(cwd)).await, code);
    }
}

#[tokio::test]
async fn no_argument_reaches_a_reserved_path() {
    let site = Site::new();
    let home = site.workspace.join(".melra");
    fs::create_dir(home.join("artifacts")).unwrap();
    fs::write(home.join("artifacts/shot"), "").unwrap();
    symlink(&home, site.outside.join("home")).unwrap();
    symlink(&site.outside, site.workspace.join("out")).unwrap();
    symlink(".melra/yet-to-be-made", site.workspace.join("dangling")).unwrap();
    symlink("loop", site.workspace.join("loop")).unwrap();
    let reserved = [
        ".melra",
        "policy.json",
        "absent/../.melra/key",
        "out/home/key",
        "out/../workspace/.melra",
        "dangling",
        "--file=.melra/key",
        "-nf.melra/key",
        ".melra/artifacts/../key",
        home.to_str().unwrap(),
    ];
    for arg in reserved {
        assert_eq!(site.refusal(run("cat", &[arg])).await, "terminal_path_reserved", "{arg}");
    }
    assert_eq!(site.refusal(run("rm", &[".melra/artifacts/shot"])).await, "terminal_path_reserved");
    assert_eq!(site.refusal(run("cat", &["loop"])).await, "terminal_path_too_complex");

    for arg in [".", "..", "-la", "out", ".melra/artifacts/shot", "/dev/stdin"] {
        assert_eq!(site.result(run("ls", &[arg])).await["success"], true, "{arg}");
    }
    let prose = ["a".repeat(4096), "a/".repeat(2048), ".melra-notes".into(), "see .melra".into()];
    assert_eq!(site.result(run("echo", &prose.each_ref().map(String::as_str))).await["success"], true);
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn the_environment_of_melra_reaches_neither_the_guard_nor_a_read() {
    let site = Site::unconfined(guard());
    assert!(std::env::vars_os().next().is_some());
    let guard = site.result(sh("cat /proc/$PPID/environ /proc/$PPID/cmdline")).await;
    assert_eq!(guard["stdout"], "melra\0__guard\0");
    for path in [format!("/proc/{}/environ", std::process::id()), "/proc/self/cwd/.melra".into()] {
        assert_eq!(site.refusal(run("cat", &[&path])).await, "terminal_path_reserved");
    }
}

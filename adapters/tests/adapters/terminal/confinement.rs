//! Tests of the limits on a command's environment, `PATH`, `cwd` and arguments.

use std::{fs, os::unix::fs::symlink};

use serde_json::json;

use super::fixture::*;

#[tokio::test]
async fn only_listed_variables_are_inherited_or_set() {
    let fixture = Fixture::new();
    let result = fixture.result(with_fields(run("env", &[]), json!({"env": {"CI": "1", "LISTED": "2"}}))).await;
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
        let refusal = fixture.refusal_code(with_fields(run("env", &[]), json!({"env": {name: "x"}}))).await;
        assert_eq!(refusal, format!("environment_variable_not_allowed:{name}"));
    }
}

#[tokio::test]
async fn the_path_of_a_read_never_leads_into_the_workspace() {
    let fixture = Fixture::new();
    let bin = fixture.workspace.join("bin");
    let link = fixture.outside.join("link");
    fs::create_dir(&bin).unwrap();
    write_program(&bin.join("ls"), "#!/bin/sh\necho planted\n");
    symlink(&bin, &link).unwrap();
    symlink(bin.join("ls"), fixture.outside.join("ls")).unwrap();
    let dropped = format!(":bin:.:{}:{}", bin.display(), link.display());
    let kept = format!("{}:/usr/bin:/bin", fixture.outside.display());
    let path = json!({"env": {"PATH": format!("{dropped}:{kept}")}});

    assert_eq!(fixture.result(with_fields(run("ls", &[]), path.clone())).await["stdout"], "bin\n");
    let path_of_a_change = format!("bin:{}:{}:{kept}\n", bin.display(), link.display());
    assert_eq!(fixture.result(with_fields(run("printenv", &["PATH"]), path)).await["stdout"], path_of_a_change);
    let with_empty_path = with_fields(run("ls", &[]), json!({"env": {"PATH": dropped}}));
    assert_eq!(fixture.refusal_code(with_empty_path).await, "terminal_path_empty_after_filter");
    assert_eq!(fixture.result(run("bin/ls", &[])).await["stdout"], "planted\n");
}

#[tokio::test]
async fn cwd_stays_in_the_workspace() {
    let fixture = Fixture::new();
    let sub = fixture.workspace.join("sub");
    fs::create_dir(&sub).unwrap();
    fs::write(fixture.workspace.join("file"), "").unwrap();
    symlink(&fixture.outside, fixture.workspace.join("out")).unwrap();
    symlink("sub", fixture.workspace.join("in")).unwrap();
    let pwd = |cwd: &str| with_fields(run("pwd", &[]), json!({"cwd": cwd}));
    for cwd in ["sub", "in", "out/../workspace/sub", sub.to_str().unwrap()] {
        let result = fixture.result(pwd(cwd)).await;
        assert_eq!(json!([result["cwd"], result["stdout"]]), json!(["sub", format!("{}\n", sub.display())]));
    }
    for cwd in ["..", "/", "out", "out/..", "../absent"] {
        assert_eq!(fixture.refusal_code(pwd(cwd)).await, "cwd_outside_workspace");
    }
    for (cwd, code) in [("absent", "ENOENT"), ("file", "ENOTDIR"), (".melra", "terminal_path_reserved")] {
        assert_eq!(fixture.refusal_code(pwd(cwd)).await, code);
    }
}

#[tokio::test]
async fn no_argument_reaches_a_reserved_path() {
    let fixture = Fixture::new();
    let home = fixture.workspace.join(".melra");
    fs::create_dir(home.join("artifacts")).unwrap();
    fs::write(home.join("artifacts/shot"), "").unwrap();
    symlink(&home, fixture.outside.join("home")).unwrap();
    symlink(&fixture.outside, fixture.workspace.join("out")).unwrap();
    symlink(".melra/yet-to-be-made", fixture.workspace.join("dangling")).unwrap();
    symlink("loop", fixture.workspace.join("loop")).unwrap();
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
        assert_eq!(fixture.refusal_code(run("cat", &[arg])).await, "terminal_path_reserved", "{arg}");
    }
    assert_eq!(fixture.refusal_code(run("rm", &[".melra/artifacts/shot"])).await, "terminal_path_reserved");
    assert_eq!(fixture.refusal_code(run("cat", &["loop"])).await, "terminal_path_too_complex");

    for arg in [".", "..", "-la", "out", ".melra/artifacts/shot", "/dev/stdin"] {
        assert_eq!(fixture.result(run("ls", &[arg])).await["success"], true, "{arg}");
    }
    let prose = ["a".repeat(4096), "a/".repeat(2048), ".melra-notes".into(), "see .melra".into()];
    assert_eq!(fixture.result(run("echo", &prose.each_ref().map(String::as_str))).await["success"], true);
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn the_environment_of_melra_reaches_neither_the_guard_nor_a_read() {
    let fixture = Fixture::unconfined(guard_config());
    assert!(std::env::vars_os().next().is_some());
    let result = fixture.result(sh("cat /proc/$PPID/environ /proc/$PPID/cmdline")).await;
    assert_eq!(result["stdout"], "melra\0__guard\0");
    for path in [format!("/proc/{}/environ", std::process::id()), "/proc/self/cwd/.melra".into()] {
        assert_eq!(fixture.refusal_code(run("cat", &[&path])).await, "terminal_path_reserved");
    }
}

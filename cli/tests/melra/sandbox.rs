//! Tests of the command sandbox with the real binary. Each thing that a command must not do is also tried with the
//! sandbox off, where it must work.

#![cfg(target_os = "linux")]

use std::{
    fs,
    net::{TcpListener, UdpSocket},
    os::{
        linux::net::SocketAddrExt,
        unix::{
            fs::symlink,
            net::{SocketAddr, UnixListener},
        },
    },
    path::Path,
};

use rustix::pty::{OpenptFlags, grantpt, openpt, ptsname, unlockpt};
use serde_json::{Value, json};

use crate::support::{
    Fixture, McpClient, as_str, assert_contains, assert_starts_with,
    requests::{merge, terminal_run},
};

/// A Python program that runs each named statement in `attempts.json`, and prints the names of those that raise no
/// error.
const ATTEMPTS_SCRIPT: &str = "
import fcntl, json, os, resource, socket, termios
def unix(address): socket.socket(socket.AF_UNIX).connect(address)
for name, attempt in json.load(open('attempts.json')).items():
    try: exec(attempt); print(name)
    except OSError: pass";

/// A Python program that does everyday things, none of which the sandbox may block.
const ORDINARY_PYTHON: &str = "
import asyncio, multiprocessing, os, subprocess, tempfile
async def main(): await (await asyncio.create_subprocess_exec('true')).wait()
if __name__ == '__main__':
    asyncio.run(main())
    with multiprocessing.get_context('fork').Pool(2) as pool: assert pool.map(abs, [-1, -2]) == [1, 2]
    os.makedirs('a/b', exist_ok=True); open('a/b/f', 'w').close(); os.rename('a/b/f', 'a/f')
    open('/dev/null', 'w').write('x'); open('/dev/stdout', 'w').write('x'); open('/dev/urandom', 'rb').read(1)
    with tempfile.NamedTemporaryFile() as file: file.write(b'x')
    os.listdir('..'); os.listdir('/')
    child = subprocess.Popen(['sleep', '600']); child.kill(); child.wait()";

/// An agent whose commands the policy approves in advance, so that only the sandbox limits them.
struct SandboxedAgent {
    fixture: Fixture,
    agent: McpClient,
}

impl SandboxedAgent {
    /// Starts a server in a new fixture, with this mode and this `sandbox` section in its policy.
    fn new(mode: &str, sandbox: Value) -> Self {
        Self::with_fixture(Fixture::new(), mode, sandbox)
    }

    /// Starts a server in the given fixture, and puts a credential file beside the workspace.
    fn with_fixture(mut fixture: Fixture, mode: &str, sandbox: Value) -> Self {
        fs::write(fixture.root.join("token"), "private").unwrap();
        let credential = json!({
            "source": {"file": "token"}, "inject": {"header": "Authorization"}, "hosts": ["127.0.0.1"], "capability": "*",
        });
        let policy = json!({
            "mode": mode,
            "sandbox": sandbox,
            "allowedCommands": ["python3", "git", "cargo", "npm", "node", "touch", "rg", "cat"],
            "autoApprove": [{"id": "all", "capability": "terminal.*"}],
            "credentials": {"pay": credential},
        });
        fixture.set_policy(policy.to_string());

        // The real tools come before the shims of rustup and pyenv, which look for their settings in HOME.
        let toolchain = Path::new(env!("CARGO")).parent().unwrap().display();
        fixture.set_env("PATH", format!("{toolchain}:/usr/local/bin:/usr/bin:{}", std::env::var("PATH").unwrap()));
        Self { agent: fixture.serve(), fixture }
    }

    /// Runs a program as a task, and returns the reply.
    fn run(&self, program: &str, args: &[&str]) -> Value {
        self.agent.run(&terminal_run(program, args))
    }

    /// Runs a program that must succeed, and returns the reply.
    #[track_caller]
    fn run_expecting_success(&self, program: &str, args: &[&str]) -> Value {
        let reply = self.run(program, args);
        assert_eq!(reply["task"]["status"], "verified_success", "{} {}", reply["task"]["error"], reply["output"]);
        reply
    }

    /// Runs each Python statement in `attempts`. Returns the names of those that succeeded, and the receipt's
    /// `sandbox`.
    #[track_caller]
    fn try_attempts(&self, attempts: &Value, pty: bool) -> (Vec<String>, String) {
        self.fixture.write_file("attempts.json", attempts.to_string());
        let reply = self
            .agent
            .run(&merge(terminal_run("python3", &["-c", ATTEMPTS_SCRIPT]), json!({"operation": {"pty": pty}})));
        assert_eq!(reply["output"]["exitCode"], 0, "{reply}");
        let got_through = as_str(&reply["output"]["stdout"]).split_whitespace().map(str::to_owned).collect();
        (got_through, as_str(&reply["receipt"]["sandbox"]).into())
    }
}

/// Returns the name of every attempt.
fn attempt_names(attempts: &Value) -> Vec<String> {
    attempts.as_object().unwrap().keys().cloned().collect()
}

#[test]
fn an_approved_command_has_no_way_to_approve_anything() {
    let operators_terminal = openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC).unwrap();
    grantpt(&operators_terminal).and_then(|()| unlockpt(&operators_terminal)).unwrap();
    let terminal = ptsname(&operators_terminal, Vec::new()).unwrap();
    let tcp = TcpListener::bind("127.0.0.1:0").unwrap();
    let udp = UdpSocket::bind("127.0.0.1:0").unwrap();
    let [tcp_port, udp_port] = [tcp.local_addr(), udp.local_addr()].map(|address| address.unwrap().port());

    for (sandbox_use, pty) in [("off", false), ("required", false), ("required", true)] {
        let sandboxed = SandboxedAgent::new("enforced", json!({"use": sandbox_use}));
        let root = sandboxed.fixture.root.display();
        let melra_pid = sandboxed.agent.process.child.id();
        let _daemon = UnixListener::bind(sandboxed.fixture.root.join("daemon")).unwrap();
        let _bus = UnixListener::bind_addr(&SocketAddr::from_abstract_name(root.to_string()).unwrap()).unwrap();
        let mut attempts = json!({
            "key": format!("open('{root}/home/payload.key', 'rb').read()"),
            "key-by-link": format!("os.symlink('{root}/home/payload.key', 'soft'); open('soft', 'rb').read()"),
            "key-by-hard-link": format!("os.link('{root}/home/payload.key', 'hard')"),
            "home": format!("open('{root}/home/new', 'w')"),
            "policy": format!("open('{root}/policy.json').read()"),
            "credential": format!("open('{root}/token').read()"),
            "write": format!("open('{root}/.profile', 'w')"),
            "store": format!("unix('{root}/home/run/store.sock')"),
            "daemon": format!("unix('{root}/daemon')"),
            "bus": format!("unix('\\0{root}')"),
            "environment": format!("open('/proc/{melra_pid}/environ', 'rb').read()"),
            "descriptors": format!("os.readlink('/proc/{melra_pid}/fd/0')"),
            "limits": format!("resource.prlimit({melra_pid}, resource.RLIMIT_CORE, (0, 0))"),
            "terminal": format!("os.open({terminal:?}, os.O_RDWR | os.O_NOCTTY)"),
            "tcp": format!("socket.create_connection(('127.0.0.1', {tcp_port}))"),
            "udp": format!("socket.socket(type=socket.SOCK_DGRAM).sendto(b'x', ('127.0.0.1', {udp_port}))"),
        });
        let signals = json!({"signal": format!("os.kill({melra_pid}, 0)"), "signal-guard": "os.kill(os.getppid(), 0)"});
        attempts = merge(attempts, signals.clone());
        // Many systems deny these two without a sandbox, so they are tried only with one.
        if sandbox_use != "off" {
            attempts["memory"] = format!("open('/proc/{melra_pid}/mem', 'rb')").into();
            attempts["typing"] = "fcntl.ioctl(0, termios.TIOCSTI, b'x')".into();
        }

        let (got_through, sandbox) = sandboxed.try_attempts(&attempts, pty);
        let expected = if sandbox_use == "off" {
            attempt_names(&attempts)
        } else if sandbox.contains("signals") {
            Vec::new()
        } else {
            // This kernel's sandbox cannot block signals.
            attempt_names(&signals)
        };
        assert_eq!((got_through, sandbox == "none"), (expected, sandbox_use == "off"), "{sandbox}");
    }
}

#[test]
fn ordinary_work_succeeds_in_both_modes() {
    for mode in ["developer", "enforced"] {
        let sandboxed = SandboxedAgent::new(mode, json!({}));
        let fixture = &sandboxed.fixture;
        fs::write(fixture.root.join(".gitconfig"), "[user]\nname = Ana\nemail = ana@a.test\n").unwrap();
        fixture.write_file(
            "Cargo.toml",
            "[package]\nname = 'tiny'\nedition = '2021'\n[lib]\npath = 'lib.rs'\ndoctest = false\n[workspace]\n",
        );
        fixture.write_file("lib.rs", "#[test] fn passes() {}");
        fixture.write_file("package.json", r#"{"scripts": {"test": "node -p 6*7"}}"#);
        fixture.write_file("work.py", ORDINARY_PYTHON);

        for args in [&["init"][..], &["add", "."], &["commit", "-m", "First"], &["status"]] {
            let reply = sandboxed.run_expecting_success("git", args);
            assert_starts_with(as_str(&reply["receipt"]["sandbox"]), "landlock");
        }
        sandboxed.run_expecting_success("python3", &["work.py"]);
        assert_contains(as_str(&sandboxed.run_expecting_success("npm", &["test"])["output"]["stdout"]), "42");
        assert!(fixture.root.join(".npm/_logs").exists(), "npm's cache is writable");
        assert_contains(
            as_str(&sandboxed.run_expecting_success("cargo", &["test", "--offline"])["output"]["stdout"]),
            "1 passed",
        );
    }
}

#[test]
fn the_network_is_for_declared_commands_unless_it_is_open() {
    let cases = [
        ("developer", json!({}), true),
        ("enforced", json!({"network": "open"}), true),
        ("developer", json!({"network": "declared"}), false),
    ];
    for (mode, sandbox, is_open) in cases {
        let sandboxed = SandboxedAgent::new(mode, sandbox);
        let listen = "node -e \"net.createServer().listen(0, '127.0.0.1').unref()\"";
        sandboxed
            .fixture
            .write_file("package.json", json!({"scripts": {"test": listen, "prepare": listen}}).to_string());
        let undeclared = sandboxed.run("npm", &["test"]);
        assert_eq!(undeclared["output"]["success"], is_open, "{}", undeclared["output"]);
        if !is_open {
            assert_contains(as_str(&undeclared["task"]["error"]), "sandbox.network");
            assert_contains(as_str(&undeclared["receipt"]["sandbox"]), "+network");
            let declared =
                sandboxed.run_expecting_success("npm", &["install", "--offline", "--no-audit", "--no-update-notifier"]);
            assert!(!as_str(&declared["receipt"]["sandbox"]).contains("network"));
        }
    }
}

#[test]
fn writable_opens_what_it_lists_and_never_a_secret_or_a_planted_link() {
    let fixture = Fixture::new();
    for folder in ["listed/deep", "absolute", "other"] {
        fs::create_dir_all(fixture.root.join(folder)).unwrap();
    }
    for link in ["workspace/planted", "listed/planted"] {
        symlink(fixture.root.join("other"), fixture.root.join(link)).unwrap();
    }
    let _daemon = UnixListener::bind(fixture.root.join("daemon")).unwrap();
    let writable = json!([
        "~/listed",
        fixture.root.join("absolute"),
        "~/workspace/planted",
        "~/listed/planted",
        "~/absent",
        "~/daemon",
        "~/home/run"
    ]);
    let attempts = json!({
        "listed": "open('../listed/deep/f', 'w')", "absolute": "open('../absolute/f', 'w')", "daemon": "unix('../daemon')",
        "other": "open('../other/f', 'w')", "home": "open('../home/run/f', 'w')", "policy": "open('../policy.json', 'a')",
    });

    let sandboxed = SandboxedAgent::with_fixture(fixture, "developer", json!({"writable": writable}));
    assert_eq!(sandboxed.try_attempts(&attempts, false).0, ["listed", "absolute", "daemon"]);
    let denied = sandboxed.run("touch", &["../other/f"]);
    assert_starts_with(as_str(&denied["task"]["error"]), "terminal_exit_code:1: ");
    assert_contains(as_str(&denied["task"]["error"]), "sandbox.writable");
    assert_contains(as_str(&denied["output"]["hint"]), "sandbox.writable");
    assert_eq!(sandboxed.run("cat", &["absent"])["task"]["error"], "terminal_exit_code:1");

    let SandboxedAgent { fixture, agent } = sandboxed;
    agent.close();
    let around_the_secrets = SandboxedAgent::with_fixture(fixture, "developer", json!({"writable": ["~"]}));
    assert_eq!(around_the_secrets.try_attempts(&attempts, false).0, ["listed", "absolute", "daemon", "other"]);
}

#[test]
fn a_link_to_a_secret_cannot_be_replaced_from_a_writable_folder() {
    let mut fixture = Fixture::new();
    let policy = json!({"sandbox": {"writable": ["~/links"]}, "allowedCommands": ["python3"]});
    fixture.set_policy(policy.to_string());
    fs::create_dir_all(fixture.root.join("links/other")).unwrap();
    symlink("../policy.json", fixture.root.join("links/policy")).unwrap();
    fixture.set_env("MELRA_POLICY", fixture.root.join("links/policy"));
    let attempts = json!({"remove": "os.remove('../links/policy')", "beside": "open('../links/other/f', 'w')"});
    assert_eq!(SandboxedAgent { agent: fixture.serve(), fixture }.try_attempts(&attempts, false).0, ["beside"]);
}

#[test]
fn a_task_planned_in_enforced_mode_is_confined_so_by_a_developer_process() {
    let mut fixture = Fixture::new();
    fixture.set_env("MELRA_MODE", "enforced");

    let task = fixture.serve().plan(&terminal_run("ls", &[]));
    fixture.set_env("MELRA_MODE", "developer");
    let agent = fixture.serve();
    assert_contains(as_str(&agent.execute(&task)["receipt"]["sandbox"]), "+network");
    assert!(!as_str(&agent.run(&terminal_run("ls", &[]))["receipt"]["sandbox"]).contains("network"));
}

#[test]
fn each_command_has_a_tmpdir_of_its_own_and_none_runs_without() {
    let mut fixture = Fixture::new();
    let base = fixture.root.join("tmp");
    fs::create_dir(&base).unwrap();
    fixture.set_env("TMPDIR", &base);
    let sandboxed = SandboxedAgent::with_fixture(fixture, "developer", json!({}));
    let script = "const at = os.tmpdir(); fs.mkdirSync(at + '/a'); fs.writeFileSync(at + '/a/f', ''); fs.chmodSync(at + '/a', 0); at";
    let [first, second] =
        [(); 2].map(|()| sandboxed.run_expecting_success("node", &["-p", script])["output"]["stdout"].take());
    assert!(first != second && Path::new(as_str(&first)).parent() == Some(&base), "{first} {second}");
    fs::remove_dir(&base).expect("nothing is left in it");

    let refused = sandboxed.run("touch", &["ran"]);
    assert_starts_with(as_str(&refused["task"]["error"]), "terminal_sandbox_failed");
    assert_eq!((sandboxed.fixture.read_file("ran"), refused["receipt"].get("sandbox")), (None, None));
}

#[test]
fn work_goes_on_with_melras_files_in_the_workspace_and_a_changed_policy_is_reported() {
    let mut fixture = Fixture::new();
    fixture.set_env("MELRA_WORKSPACE", fixture.root.clone());

    let sandboxed = SandboxedAgent::with_fixture(fixture, "developer", json!({}));
    sandboxed.run_expecting_success("git", &["init", "sub"]);
    assert_eq!(sandboxed.run_expecting_success("touch", &["new"])["receipt"].get("protectedFilesChanged"), None);
    let reply = sandboxed.run_expecting_success("node", &["-e", "fs.appendFileSync('policy' + '.json', ' ')"]);
    assert_eq!(reply["receipt"]["protectedFilesChanged"], json!(["policy.json"]));
}

#[test]
fn a_read_that_walks_a_parent_folder_meets_no_secret() {
    let sandboxed = SandboxedAgent::new("developer", json!({}));
    fs::write(sandboxed.fixture.root.join("notes"), "private").unwrap();
    assert_eq!(sandboxed.run("rg", &["-l", "^private$", ".."])["output"]["stdout"], "../notes\n");
}

#[test]
fn a_descriptor_that_melra_was_left_holding_reaches_no_command() {
    let fixture = Fixture::new();
    fixture
        .write_file("request.json", terminal_run("python3", &["-c", "import os; os.write(7, b'leaked')"]).to_string());
    fs::create_dir(&fixture.home).unwrap();
    let policy = json!({"allowedCommands": ["python3"], "autoApprove": [{"id": "all", "capability": "*"}]});
    fs::write(fixture.home.join("policy.json"), policy.to_string()).unwrap();

    let mut shell = fixture.command_for("sh");
    let output = shell
        .args(["-c", r#""$0" run < request.json 7> ../held"#, crate::support::fixture::MELRA_BINARY])
        .output()
        .unwrap();
    assert_contains(&String::from_utf8_lossy(&output.stdout), "Bad file descriptor");
    assert_eq!(fs::read_to_string(fixture.root.join("held")).unwrap(), "");
}

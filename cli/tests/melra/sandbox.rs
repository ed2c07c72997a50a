//! The command sandbox, with the real binary. Each thing that a command must not do is also tried with the sandbox
//! off, where it must work.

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
    Client, Site, assert_has, assert_starts,
    requests::{command, with},
    text,
};

/// Takes Python statements by name, and prints the names of those that raise no error.
const ATTEMPTS: &str = "
import fcntl, json, os, resource, socket, termios
def unix(address): socket.socket(socket.AF_UNIX).connect(address)
for name, attempt in json.load(open('attempts.json')).items():
    try: exec(attempt); print(name)
    except OSError: pass";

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

/// An agent whose every change the operator approves.
struct Setting {
    site: Site,
    agent: Client,
}

impl Setting {
    fn new(mode: &str, sandbox: Value) -> Self {
        Self::at(Site::new(), mode, sandbox)
    }

    fn at(mut site: Site, mode: &str, sandbox: Value) -> Self {
        fs::write(site.root.join("token"), "private").unwrap();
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
        site.set_policy(policy.to_string());
        // Past rustup's and pyenv's stand-ins, which look for their settings in HOME.
        let toolchain = Path::new(env!("CARGO")).parent().unwrap().display();
        site.set("PATH", format!("{toolchain}:/usr/local/bin:/usr/bin:{}", std::env::var("PATH").unwrap()));
        Self { agent: site.serve(), site }
    }

    fn run(&self, program: &str, args: &[&str]) -> Value {
        self.agent.run(&command(program, args))
    }

    #[track_caller]
    fn succeeds(&self, program: &str, args: &[&str]) -> Value {
        let reply = self.run(program, args);
        assert_eq!(reply["task"]["status"], "verified_success", "{} {}", reply["task"]["error"], reply["output"]);
        reply
    }

    /// The names of the attempts that got through, and the receipt's `sandbox`.
    #[track_caller]
    fn attempt(&self, attempts: &Value, pty: bool) -> (Vec<String>, String) {
        self.site.write("attempts.json", attempts.to_string());
        let reply = self.agent.run(&with(command("python3", &["-c", ATTEMPTS]), json!({"operation": {"pty": pty}})));
        assert_eq!(reply["output"]["exitCode"], 0, "{reply}");
        let got_through = text(&reply["output"]["stdout"]).split_whitespace().map(str::to_owned).collect();
        (got_through, text(&reply["receipt"]["sandbox"]).into())
    }
}

fn names(attempts: &Value) -> Vec<String> {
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

    for (r#use, pty) in [("off", false), ("required", false), ("required", true)] {
        let setting = Setting::new("enforced", json!({"use": r#use}));
        let root = setting.site.root.display();
        let melra = setting.agent.process.child.id();
        let _daemon = UnixListener::bind(setting.site.root.join("daemon")).unwrap();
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
            "environment": format!("open('/proc/{melra}/environ', 'rb').read()"),
            "descriptors": format!("os.readlink('/proc/{melra}/fd/0')"),
            "limits": format!("resource.prlimit({melra}, resource.RLIMIT_CORE, (0, 0))"),
            "terminal": format!("os.open({terminal:?}, os.O_RDWR | os.O_NOCTTY)"),
            "tcp": format!("socket.create_connection(('127.0.0.1', {tcp_port}))"),
            "udp": format!("socket.socket(type=socket.SOCK_DGRAM).sendto(b'x', ('127.0.0.1', {udp_port}))"),
        });
        let signals = json!({"signal": format!("os.kill({melra}, 0)"), "signal-guard": "os.kill(os.getppid(), 0)"});
        attempts = with(attempts, signals.clone());
        // Many systems deny these two without a sandbox, so they are tried only with one.
        if r#use != "off" {
            attempts["memory"] = format!("open('/proc/{melra}/mem', 'rb')").into();
            attempts["typing"] = "fcntl.ioctl(0, termios.TIOCSTI, b'x')".into();
        }
        let (got_through, sandbox) = setting.attempt(&attempts, pty);
        let expected = match r#use {
            "off" => names(&attempts),
            _ if sandbox.contains("signals") => Vec::new(),
            _ => names(&signals),
        };
        assert_eq!((got_through, sandbox == "none"), (expected, r#use == "off"), "{sandbox}");
    }
}

#[test]
fn ordinary_work_succeeds_in_both_modes() {
    for mode in ["developer", "enforced"] {
        let setting = Setting::new(mode, json!({}));
        let site = &setting.site;
        fs::write(site.root.join(".gitconfig"), "[user]\nname = Ana\nemail = ana@a.test\n").unwrap();
        site.write(
            "Cargo.toml",
            "[package]\nname = 'tiny'\nedition = '2021'\n[lib]\npath = 'lib.rs'\ndoctest = false\n[workspace]\n",
        );
        site.write("lib.rs", "#[test] fn passes() {}");
        site.write("package.json", r#"{"scripts": {"test": "node -p 6*7"}}"#);
        site.write("work.py", ORDINARY_PYTHON);
        for args in [&["init"][..], &["add", "."], &["commit", "-m", "First"], &["status"]] {
            let reply = setting.succeeds("git", args);
            assert_starts(text(&reply["receipt"]["sandbox"]), "landlock");
        }
        setting.succeeds("python3", &["work.py"]);
        assert_has(text(&setting.succeeds("npm", &["test"])["output"]["stdout"]), "42");
        assert!(site.root.join(".npm/_logs").exists(), "npm's cache is writable");
        assert_has(text(&setting.succeeds("cargo", &["test", "--offline"])["output"]["stdout"]), "1 passed");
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
        let setting = Setting::new(mode, sandbox);
        let listen = "node -e \"net.createServer().listen(0, '127.0.0.1').unref()\"";
        setting.site.write("package.json", json!({"scripts": {"test": listen, "prepare": listen}}).to_string());
        let undeclared = setting.run("npm", &["test"]);
        assert_eq!(undeclared["output"]["success"], is_open, "{}", undeclared["output"]);
        if !is_open {
            assert_has(text(&undeclared["task"]["error"]), "sandbox.network");
            assert_has(text(&undeclared["receipt"]["sandbox"]), "+network");
            let declared = setting.succeeds("npm", &["install", "--offline", "--no-audit", "--no-update-notifier"]);
            assert!(!text(&declared["receipt"]["sandbox"]).contains("network"));
        }
    }
}

#[test]
fn writable_opens_what_it_lists_and_never_a_secret_or_a_planted_link() {
    let site = Site::new();
    for folder in ["listed/deep", "absolute", "other"] {
        fs::create_dir_all(site.root.join(folder)).unwrap();
    }
    for link in ["workspace/planted", "listed/planted"] {
        symlink(site.root.join("other"), site.root.join(link)).unwrap();
    }
    let _daemon = UnixListener::bind(site.root.join("daemon")).unwrap();
    let writable = json!([
        "~/listed",
        site.root.join("absolute"),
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
    let setting = Setting::at(site, "developer", json!({"writable": writable}));
    assert_eq!(setting.attempt(&attempts, false).0, ["listed", "absolute", "daemon"]);
    let denied = setting.run("touch", &["../other/f"]);
    assert_starts(text(&denied["task"]["error"]), "terminal_exit_code:1: ");
    assert_has(text(&denied["task"]["error"]), "sandbox.writable");
    assert_has(text(&denied["output"]["hint"]), "sandbox.writable");
    assert_eq!(setting.run("cat", &["absent"])["task"]["error"], "terminal_exit_code:1");

    let Setting { site, agent } = setting;
    agent.close();
    let around_the_secrets = Setting::at(site, "developer", json!({"writable": ["~"]}));
    assert_eq!(around_the_secrets.attempt(&attempts, false).0, ["listed", "absolute", "daemon", "other"]);
}

#[test]
fn a_link_to_a_secret_cannot_be_replaced_from_a_writable_folder() {
    let mut site = Site::new();
    let policy = json!({"sandbox": {"writable": ["~/links"]}, "allowedCommands": ["python3"]});
    site.set_policy(policy.to_string());
    fs::create_dir_all(site.root.join("links/other")).unwrap();
    symlink("../policy.json", site.root.join("links/policy")).unwrap();
    site.set("MELRA_POLICY", site.root.join("links/policy"));
    let attempts = json!({"remove": "os.remove('../links/policy')", "beside": "open('../links/other/f', 'w')"});
    assert_eq!(Setting { agent: site.serve(), site }.attempt(&attempts, false).0, ["beside"]);
}

#[test]
fn a_task_planned_in_enforced_mode_is_confined_so_by_a_developer_process() {
    let mut site = Site::new();
    site.set("MELRA_MODE", "enforced");
    let task = site.serve().plan(&command("ls", &[]));
    site.set("MELRA_MODE", "developer");
    let agent = site.serve();
    assert_has(text(&agent.execute(&task)["receipt"]["sandbox"]), "+network");
    assert!(!text(&agent.run(&command("ls", &[]))["receipt"]["sandbox"]).contains("network"));
}

#[test]
fn each_command_has_a_tmpdir_of_its_own_and_none_runs_without() {
    let mut site = Site::new();
    let base = site.root.join("tmp");
    fs::create_dir(&base).unwrap();
    site.set("TMPDIR", &base);
    let setting = Setting::at(site, "developer", json!({}));
    let script = "const at = os.tmpdir(); fs.mkdirSync(at + '/a'); fs.writeFileSync(at + '/a/f', ''); fs.chmodSync(at + '/a', 0); at";
    let [first, second] = [(); 2].map(|()| setting.succeeds("node", &["-p", script])["output"]["stdout"].take());
    assert!(first != second && Path::new(text(&first)).parent() == Some(&base), "{first} {second}");
    fs::remove_dir(&base).expect("nothing is left in it");

    let refused = setting.run("touch", &["ran"]);
    assert_starts(text(&refused["task"]["error"]), "terminal_sandbox_failed");
    assert_eq!((setting.site.read("ran"), refused["receipt"].get("sandbox")), (None, None));
}

#[test]
fn work_goes_on_with_melras_files_in_the_workspace_and_a_changed_policy_is_reported() {
    let mut site = Site::new();
    site.set("MELRA_WORKSPACE", site.root.clone());
    let setting = Setting::at(site, "developer", json!({}));
    setting.succeeds("git", &["init", "sub"]);
    assert_eq!(setting.succeeds("touch", &["new"])["receipt"].get("protectedFilesChanged"), None);
    let reply = setting.succeeds("node", &["-e", "fs.appendFileSync('policy' + '.json', ' ')"]);
    assert_eq!(reply["receipt"]["protectedFilesChanged"], json!(["policy.json"]));
}

#[test]
fn a_read_that_walks_a_parent_folder_meets_no_secret() {
    let setting = Setting::new("developer", json!({}));
    fs::write(setting.site.root.join("notes"), "private").unwrap();
    assert_eq!(setting.run("rg", &["-l", "^private$", ".."])["output"]["stdout"], "../notes\n");
}

#[test]
fn a_descriptor_that_melra_was_left_holding_reaches_no_command() {
    let site = Site::new();
    site.write("request.json", command("python3", &["-c", "import os; os.write(7, b'leaked')"]).to_string());
    fs::create_dir(&site.home).unwrap();
    let policy = json!({"allowedCommands": ["python3"], "autoApprove": [{"id": "all", "capability": "*"}]});
    fs::write(site.home.join("policy.json"), policy.to_string()).unwrap();
    let mut shell = site.program("sh");
    let ran =
        shell.args(["-c", r#""$0" run < request.json 7> ../held"#, crate::support::site::MELRA]).output().unwrap();
    assert_has(&String::from_utf8_lossy(&ran.stdout), "Bad file descriptor");
    assert_eq!(fs::read_to_string(site.root.join("held")).unwrap(), "");
}

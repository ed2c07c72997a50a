//! A PostgreSQL cluster of this test program's own, on loopback, with a database for each test.

use std::{
    fs,
    io::{BufRead, BufReader},
    net::TcpListener,
    os::unix::{fs::chown, process::CommandExt},
    path::PathBuf,
    process::{Child, Command, Stdio},
    sync::{
        LazyLock,
        atomic::{AtomicU32, Ordering},
    },
};

pub(crate) const PASSWORD: &str = "hush-4f9a";
const NOBODY_ID: u32 = 65534;

/// Runs the server, given a port and a password. The script stops the server and removes its files once stdin closes,
/// which happens when the tests end, however they end.
const SCRIPT: &str = r#"
trap '' INT TERM HUP
trap 'pg_ctl -D data -m immediate stop >&2; rm -rf "$PWD"' EXIT
set -e
echo "$2" >password
initdb -D data -U melra -A password --pwfile password --no-sync --no-locale >&2
openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test -keyout data/server.key \
    -out data/server.crt -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE
chmod 600 data/server.key
pg_ctl -D data -l log -w -o "-h 127.0.0.1 -p $1 -k '' -c ssl=on -c fsync=off -c shared_buffers=16MB" start >&2
echo ready
read -r _
"#;

/// The running server that all the tests of this program share.
struct Cluster {
    folder: PathBuf,
    port: u16,
    /// The shell that runs [`SCRIPT`]. Holding it keeps the script's stdin open.
    _script: Child,
}

static CLUSTER: LazyLock<Cluster> = LazyLock::new(|| {
    let folder = tempfile::tempdir().unwrap().keep();
    let port = free_port();
    let mut command = Command::new("/bin/sh");
    command.args(["-c", SCRIPT, "cluster", &port.to_string(), PASSWORD]).current_dir(&folder);
    command.env_clear().env("PATH", search_path()).stdin(Stdio::piped()).stdout(Stdio::piped());
    let log = tempfile::NamedTempFile::new().unwrap();
    if rustix::process::geteuid().is_root() {
        chown(&folder, Some(NOBODY_ID), Some(NOBODY_ID)).unwrap();
        command.uid(NOBODY_ID).gid(NOBODY_ID);
    }
    let mut script = command.stderr(log.reopen().unwrap()).spawn().unwrap();
    let mut first_line = String::new();
    BufReader::new(script.stdout.take().unwrap()).read_line(&mut first_line).unwrap();
    assert_eq!(first_line, "ready\n", "these tests need PostgreSQL and openssl: {}", fs::read_to_string(&log).unwrap());
    Cluster { folder, port, _script: script }
});

/// Returns a `PATH` that includes the server's programs, which Debian keeps off the usual one.
fn search_path() -> String {
    let versions = fs::read_dir("/usr/lib/postgresql").into_iter().flatten().flatten();
    let newest = versions.map(|version| version.path().join("bin")).max().unwrap_or("/usr/bin".into());
    format!("{}:{}", newest.display(), std::env::var("PATH").unwrap())
}

pub(crate) fn free_port() -> u16 {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}

/// A new, empty database in the shared cluster. The field is the database's name.
pub(crate) struct Database(String);

impl Database {
    pub(crate) fn new() -> Self {
        static CREATED: AtomicU32 = AtomicU32::new(0);
        let name = format!("test{}", CREATED.fetch_add(1, Ordering::Relaxed));
        Self("postgres".into()).sql(&format!("create database {name} template template0"));
        Self(name)
    }

    pub(crate) fn url(&self) -> String {
        format!("postgres://melra:{PASSWORD}@127.0.0.1:{}/{}", CLUSTER.port, self.0)
    }

    /// Returns a URL that requires TLS and trusts only the cluster's certificate.
    pub(crate) fn url_with_tls(&self) -> String {
        format!("{}?sslmode=verify-full&sslrootcert={}/data/server.crt", self.url(), CLUSTER.folder.display())
    }

    /// Runs a statement with `psql`, and returns what it printed.
    pub(crate) fn sql(&self, statement: &str) -> String {
        self.psql(&["-Atc", statement])
    }

    /// Returns a new database that holds the dump of one that the released melra wrote, in format 1.
    pub(crate) fn released() -> Self {
        let dump = tempfile::NamedTempFile::new().unwrap();
        fs::write(&dump, include_str!("../../../../cli/tests/melra/released_database/dump.sql")).unwrap();
        let database = Self::new();
        database.psql(&["-v", "ON_ERROR_STOP=1", "-f", dump.path().to_str().unwrap()]);
        database
    }

    fn psql(&self, arguments: &[&str]) -> String {
        let mut psql = Command::new("psql");
        psql.env_clear().env("PATH", search_path()).arg("-X").args(arguments).arg(self.url());
        let output = psql.output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap().trim().into()
    }

    /// Ends the sessions whose URL gave this `application_name`.
    pub(crate) fn cut(&self, application: &str) {
        let sessions = format!("pg_stat_activity where datname = '{}' and application_name = '{application}'", self.0);
        assert_ne!(self.sql(&format!("select pg_terminate_backend(pid) from {sessions}")), "");
    }
}

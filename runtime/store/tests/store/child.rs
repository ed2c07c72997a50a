//! Other processes: this test binary, started again to play a role.

use std::{
    env,
    path::Path,
    process::{self, Stdio},
};

use futures::future::join_all;
use melra_core::store::{Commit, Store, StoreError};
use melra_store::LocalStore;
use rustix::process::{Pid, Resource, Rlimit, Signal, WaitOptions, getrlimit, kill_process, setrlimit, waitpid};
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, BufReader, Lines},
    process::{ChildStdout, Command},
    signal::unix::{SignalKind, signal},
};

use crate::fixture::*;

/// The test that calls [`play_role_if_child`].
const HOST: &str = "processes::a_process_is_alive_until_it_is_killed";
const MARK: &str = "child says: ";

pub(crate) struct Child {
    process: tokio::process::Child,
    lines: Lines<BufReader<ChildStdout>>,
}

impl Child {
    pub(crate) fn spawn(home: &Home, role: &str) -> Self {
        let mut command = Command::new(env::current_exe().unwrap());
        command.args(["--exact", HOST, "--nocapture"]).env("STORE_TEST_ROLE", role).env("STORE_TEST_HOME", &home.path);
        let mut process = command.stdin(Stdio::piped()).stdout(Stdio::piped()).kill_on_drop(true).spawn().unwrap();
        Self { lines: BufReader::new(process.stdout.take().unwrap()).lines(), process }
    }

    pub(crate) fn pid(&self) -> u32 {
        self.process.id().unwrap()
    }

    /// `None` once it has ended.
    pub(crate) async fn hear(&mut self) -> Option<String> {
        loop {
            if let Some((_, said)) = eventually(self.lines.next_line()).await.unwrap()?.split_once(MARK) {
                return Some(said.to_owned());
            }
        }
    }

    pub(crate) fn freeze(&self) {
        kill_process(self.os_pid(), Signal::STOP).unwrap();
        waitpid(Some(self.os_pid()), WaitOptions::UNTRACED).unwrap();
    }

    pub(crate) fn thaw(&self) {
        kill_process(self.os_pid(), Signal::CONT).unwrap();
    }

    /// Returns what it had said that was not yet heard.
    pub(crate) async fn kill(mut self) -> Vec<String> {
        self.process.start_kill().unwrap();
        let said = self.hear_rest().await;
        assert_eq!(self.process.wait().await.unwrap().code(), None, "the child failed before it was killed");
        said
    }

    pub(crate) async fn finish(mut self) -> Vec<String> {
        let said = self.hear_rest().await;
        assert!(self.process.wait().await.unwrap().success());
        said
    }

    async fn hear_rest(&mut self) -> Vec<String> {
        let mut said = Vec::new();
        while let Some(line) = self.hear().await {
            said.push(line);
        }
        said
    }

    fn os_pid(&self) -> Pid {
        Pid::from_raw(self.pid().try_into().unwrap()).unwrap()
    }
}

/// Adds one row, counts it and chains it. No expectation protects it, so applying it twice would show in the sum.
pub(crate) fn tallied(key: &str, length: usize) -> Commit {
    commit([put(key, pattern(length, 0)), count("tally", 1, None), append(key)])
}

pub(crate) async fn play_role_if_child() {
    let (Ok(role), Some(home)) = (env::var("STORE_TEST_ROLE"), env::var_os("STORE_TEST_HOME")) else { return };
    let home = Path::new(&home);
    match role.as_str() {
        "idle" => idle(home).await,
        "load" => load(home).await,
        "compact" => compact(home).await,
        "errand" => errand(home).await,
        "outgrow" => outgrow(home).await,
        _ => panic!("no such role as {role}"),
    }
    process::exit(0);
}

async fn idle(home: &Path) {
    let store = LocalStore::open(home, None).unwrap();
    store.is_holder().await.unwrap();
    println!("{MARK}{}", store.process());
    // Ends with the parent, should that die first.
    let _ = tokio::io::stdin().read_u8().await;
}

/// Says "opening", then the key of each commit that is acknowledged.
async fn load(home: &Path) {
    println!("{MARK}opening");
    let store = LocalStore::open(home, None).unwrap();
    let write = async |length| loop {
        let key = format!("row/{}", uuid::Uuid::new_v4());
        store.commit(tallied(&key, length)).await.unwrap();
        println!("{MARK}{key}");
    };
    join_all([60, 1500, 9000, 40_000].map(write)).await;
}

/// Compacts over and over, and says the key of each commit that is acknowledged meanwhile.
async fn compact(home: &Path) {
    let store = LocalStore::open(home, None).unwrap();
    let write = async {
        loop {
            let key = format!("row/{}", uuid::Uuid::new_v4());
            store.commit(tallied(&key, 60)).await.unwrap();
            println!("{MARK}{key}");
        }
    };
    let reclaim = async {
        loop {
            store.reclaim().await.unwrap();
        }
    };
    tokio::join!(write, reclaim);
}

async fn errand(home: &Path) {
    let store = LocalStore::open(home, None).unwrap();
    let key = format!("row/{}", store.process());
    store.commit(tallied(&key, 100)).await.unwrap();
    store.close().await;
    println!("{MARK}{key}");
}

/// Makes sled's own writes fail, which no check of free space foresees.
async fn outgrow(home: &Path) {
    let _not_fatal = signal(SignalKind::from_raw(Signal::XFSZ.as_raw())).unwrap();
    let store = LocalStore::open(home, None).unwrap();
    let usual = getrlimit(Resource::Fsize);
    setrlimit(Resource::Fsize, Rlimit { current: Some(1_300_000), ..usual }).unwrap();
    let (key, in_doubt) = loop {
        let key = format!("row/{}", uuid::Uuid::new_v4());
        let commit = tallied(&key, 9000);
        match store.commit(commit.clone()).await {
            Ok(_) => println!("{MARK}{key}"),
            Err(StoreError::Full { .. }) => break (key, commit),
            Err(other) => panic!("{other}"),
        }
    };
    assert!(matches!(store.get(&key).await, Ok(None) | Err(StoreError::Full { .. })), "a failed write is visible");
    setrlimit(Resource::Fsize, usual).unwrap();
    // A reopening that began under the limit may still fail.
    until(async || store.commit(in_doubt.clone()).await.is_ok()).await;
    println!("{MARK}{key}");
    store.close().await;
}

//! Child processes that use a store. A child is this test binary, started again with a role to play.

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

/// The name of the test that a child runs. That test calls [`play_role_if_child`] first.
const ENTRY_TEST: &str = "processes::a_process_is_alive_until_it_is_killed";
/// The prefix that tells a child's messages from the test harness's own output.
const MESSAGE_PREFIX: &str = "child says: ";

/// A running child, and the lines of its stdout. Dropping this kills the child.
pub(crate) struct Child {
    process: tokio::process::Child,
    lines: Lines<BufReader<ChildStdout>>,
}

impl Child {
    /// Starts a child that plays `role` on `home`. [`play_role_if_child`] lists the roles.
    pub(crate) fn spawn(home: &TestHome, role: &str) -> Self {
        let mut command = Command::new(env::current_exe().unwrap());
        command
            .args(["--exact", ENTRY_TEST, "--nocapture"])
            .env("STORE_TEST_ROLE", role)
            .env("STORE_TEST_HOME", &home.path);
        let mut process = command.stdin(Stdio::piped()).stdout(Stdio::piped()).kill_on_drop(true).spawn().unwrap();
        Self { lines: BufReader::new(process.stdout.take().unwrap()).lines(), process }
    }

    pub(crate) fn pid(&self) -> u32 {
        self.process.id().unwrap()
    }

    /// Waits for the child's next message. Returns `None` once the child has ended.
    pub(crate) async fn next_message(&mut self) -> Option<String> {
        loop {
            let line = with_timeout(self.lines.next_line()).await.unwrap()?;
            if let Some((_, message)) = line.split_once(MESSAGE_PREFIX) {
                return Some(message.to_owned());
            }
        }
    }

    /// Stops the child with SIGSTOP, and waits until it has stopped.
    pub(crate) fn freeze(&self) {
        kill_process(self.os_pid(), Signal::STOP).unwrap();
        waitpid(Some(self.os_pid()), WaitOptions::UNTRACED).unwrap();
    }

    /// Lets a frozen child continue.
    pub(crate) fn thaw(&self) {
        kill_process(self.os_pid(), Signal::CONT).unwrap();
    }

    /// Kills the child, and returns the messages that had not been read yet.
    pub(crate) async fn kill(mut self) -> Vec<String> {
        self.process.start_kill().unwrap();
        let messages = self.remaining_messages().await;
        assert_eq!(self.process.wait().await.unwrap().code(), None, "the child failed before it was killed");
        messages
    }

    /// Waits for the child to succeed, and returns the messages that had not been read yet.
    pub(crate) async fn finish(mut self) -> Vec<String> {
        let messages = self.remaining_messages().await;
        assert!(self.process.wait().await.unwrap().success());
        messages
    }

    async fn remaining_messages(&mut self) -> Vec<String> {
        let mut messages = Vec::new();
        while let Some(line) = self.next_message().await {
            messages.push(line);
        }
        messages
    }

    fn os_pid(&self) -> Pid {
        Pid::from_raw(self.pid().try_into().unwrap()).unwrap()
    }
}

/// Builds a commit that adds one row, counts it and appends its key to the audit chain. No expectation protects the
/// commit, so applying it twice would show in the count.
pub(crate) fn tallied_commit(key: &str, length: usize) -> Commit {
    commit([put(key, patterned_bytes(length, 0)), count("tally", 1, None), append(key)])
}

/// In a child process, plays the child's role and exits. In the parent, does nothing.
pub(crate) async fn play_role_if_child() {
    let Ok(role) = env::var("STORE_TEST_ROLE") else { return };
    let Some(home) = env::var_os("STORE_TEST_HOME") else { return };
    let home = Path::new(&home);
    match role.as_str() {
        "idle" => open_and_wait(home).await,
        "load" => commit_forever(home).await,
        "reclaim" => reclaim_forever(home).await,
        "commit-once" => commit_once(home).await,
        "exceed-file-size-limit" => exceed_file_size_limit(home).await,
        _ => panic!("no such role as {role}"),
    }
    process::exit(0);
}

/// Opens the store, prints this process's id, and waits.
async fn open_and_wait(home: &Path) {
    let store = LocalStore::open(home, None).unwrap();
    store.is_holder().await.unwrap();
    println!("{MESSAGE_PREFIX}{}", store.process());
    // Stdin closes if the parent dies first, which ends this child too.
    let _ = tokio::io::stdin().read_u8().await;
}

/// Prints "opening", then commits for ever and prints the key of each commit that is acknowledged.
async fn commit_forever(home: &Path) {
    println!("{MESSAGE_PREFIX}opening");
    let store = LocalStore::open(home, None).unwrap();
    let write = async |length| loop {
        let key = format!("row/{}", uuid::Uuid::new_v4());
        store.commit(tallied_commit(&key, length)).await.unwrap();
        println!("{MESSAGE_PREFIX}{key}");
    };
    join_all([60, 1500, 9000, 40_000].map(write)).await;
}

/// Reclaims over and over, and prints the key of each commit that is acknowledged meanwhile.
async fn reclaim_forever(home: &Path) {
    let store = LocalStore::open(home, None).unwrap();
    let write = async {
        loop {
            let key = format!("row/{}", uuid::Uuid::new_v4());
            store.commit(tallied_commit(&key, 60)).await.unwrap();
            println!("{MESSAGE_PREFIX}{key}");
        }
    };
    let reclaim = async {
        loop {
            store.reclaim().await.unwrap();
        }
    };
    tokio::join!(write, reclaim);
}

/// Commits one row, closes the store, and prints the row's key.
async fn commit_once(home: &Path) {
    let store = LocalStore::open(home, None).unwrap();
    let key = format!("row/{}", store.process());
    store.commit(tallied_commit(&key, 100)).await.unwrap();
    store.close().await;
    println!("{MESSAGE_PREFIX}{key}");
}

/// Commits under a file size limit until the log's writes fail, which no check of free space foresees. Then lifts the
/// limit and sends the failed commit again. Prints each key that is acknowledged.
async fn exceed_file_size_limit(home: &Path) {
    let _file_size_signal_handler = signal(SignalKind::from_raw(Signal::XFSZ.as_raw())).unwrap();
    let store = LocalStore::open(home, None).unwrap();
    let original_limit = getrlimit(Resource::Fsize);
    setrlimit(Resource::Fsize, Rlimit { current: Some(1_300_000), ..original_limit }).unwrap();
    let (key, unconfirmed) = loop {
        let key = format!("row/{}", uuid::Uuid::new_v4());
        let commit = tallied_commit(&key, 9000);
        match store.commit(commit.clone()).await {
            Ok(_) => println!("{MESSAGE_PREFIX}{key}"),
            Err(StoreError::Full { .. }) => break (key, commit),
            Err(other) => panic!("{other}"),
        }
    };
    assert!(matches!(store.get(&key).await, Ok(None) | Err(StoreError::Full { .. })), "a failed write is visible");
    setrlimit(Resource::Fsize, original_limit).unwrap();
    // A reopening that began under the limit may still fail.
    wait_until(async || store.commit(unconfirmed.clone()).await.is_ok()).await;
    println!("{MESSAGE_PREFIX}{key}");
    store.close().await;
}

//! Tests the memory adapter on a real store. Two adapters on one store stand for two processes.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::SeqCst},
    },
};

use async_trait::async_trait;
use futures::future::join_all;
use melra_adapters::MemoryAdapter;
use melra_core::{
    adapter::{Adapter, Fault, Observation, Permit, Probe, Survey, SurveyPurpose},
    id::ProcessId,
    memory::MAX_SEARCHED_RECORDS,
    operation::{Operation, memory::Scope},
    store::{Commit, Entry, Records, Scan, Store, StoreError, Vault, Version},
};
use melra_store::LocalStore;
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio_util::sync::CancellationToken;

use crate::support::{adapter_context, dispatch_handle, dispatch_handle_stopped_by, operation, refusal};

const PAST: &str = "2001-01-01T00:00:00Z";

/// The real store, which counts reads of records and can lose the replies to commits that have landed.
struct InstrumentedStore {
    store: LocalStore,
    record_reads: AtomicUsize,
    replies_to_lose: AtomicUsize,
}

#[async_trait]
impl Store for InstrumentedStore {
    async fn commit(&self, commit: Commit) -> Result<Version, StoreError> {
        let version = self.store.commit(commit).await?;
        let lost = self.replies_to_lose.fetch_update(SeqCst, SeqCst, |left| left.checked_sub(1)).is_ok();
        if lost { Err(StoreError::Unresponsive { pid: 1 }) } else { Ok(version) }
    }

    async fn get(&self, key: &str) -> Result<Option<Entry>, StoreError> {
        self.record_reads.fetch_add(key.contains("/note/").into(), SeqCst);
        self.store.get(key).await
    }

    async fn scan(&self, scan: Scan) -> Result<Vec<(String, Entry)>, StoreError> {
        self.store.scan(scan).await
    }

    async fn watch(&self, key: &str, seen: Option<Version>) -> Result<(), StoreError> {
        self.store.watch(key, seen).await
    }

    fn process(&self) -> ProcessId {
        self.store.process()
    }

    async fn is_alive(&self, process: ProcessId) -> Result<bool, StoreError> {
        self.store.is_alive(process).await
    }
}

/// A temporary home with one store, which all of its agents share.
struct TestHome {
    store: Arc<InstrumentedStore>,
    /// The folder that holds the home and the workspaces.
    root: PathBuf,
    _folder: TempDir,
}

impl TestHome {
    fn new() -> Self {
        let folder = TempDir::new().unwrap();
        let root = folder.path().canonicalize().unwrap();
        let store = LocalStore::open(&root.join("home"), None).unwrap();
        Self {
            store: Arc::new(InstrumentedStore { store, record_reads: 0.into(), replies_to_lose: 0.into() }),
            root,
            _folder: folder,
        }
    }

    /// Starts an adapter for the folder `workspace`, with `retention` as its policy's `memoryRetention`.
    fn agent_in(&self, workspace: &str, retention: Value) -> TestAgent {
        let records = Records { store: self.store.clone(), vault: self.store.store.vault() };
        TestAgent(MemoryAdapter::new(
            adapter_context(&self.root.join(workspace), &json!({"memoryRetention": retention})),
            records,
        ))
    }

    fn agent(&self) -> TestAgent {
        self.agent_in("workspace", json!({}))
    }
}

/// One process's memory adapter, with shorthands for its actions.
struct TestAgent(MemoryAdapter);

fn memory_operation(action: &str, mut fields: Value) -> Operation {
    fields["kind"] = "memory".into();
    fields["action"] = action.into();
    operation(fields)
}

/// The values of the records in the result of a `list` or a `search`.
fn record_values(result: &Value) -> Vec<String> {
    result["memories"].as_array().unwrap().iter().map(|record| record["value"].as_str().unwrap().to_owned()).collect()
}

impl TestAgent {
    async fn dispatch(&self, action: &str, fields: Value) -> Result<Value, Fault> {
        Ok(self
            .0
            .dispatch(Permit::unclaimed(memory_operation(action, fields), Survey::default()), dispatch_handle())
            .await?
            .result)
    }

    /// Stores `value` under the key `note`, which all the records of these tests share.
    async fn try_put(&self, value: &str, mut extra_fields: Value) -> Result<Value, Fault> {
        extra_fields["key"] = "note".into();
        extra_fields["value"] = value.into();
        self.dispatch("put", extra_fields).await
    }

    /// Stores `value`, and returns the record's id.
    async fn put(&self, value: &str, extra_fields: Value) -> Value {
        self.try_put(value, extra_fields).await.unwrap()["id"].take()
    }

    /// Lists the values of the visible records, and asserts that a search for their common key finds the same ones.
    async fn visible_values(&self, mut fields: Value) -> Vec<String> {
        fields["query"] = "note".into();
        fields["limit"] = 100.into();
        let listed = record_values(&self.dispatch("list", fields.clone()).await.unwrap());
        let mut sorted = listed.clone();
        let mut found = record_values(&self.dispatch("search", fields).await.unwrap());
        sorted.sort();
        found.sort();
        assert_eq!(found, sorted);
        listed
    }

    async fn live_values(&self) -> Vec<String> {
        self.visible_values(json!({})).await
    }

    async fn search(&self, query: &str) -> Value {
        self.dispatch("search", json!({"query": query})).await.unwrap()
    }
}

#[tokio::test]
async fn only_an_id_edits_a_record_and_it_keeps_its_creation_time() {
    let home = TestHome::new();
    let agent = home.agent();
    let id = agent.put("first", json!({"tags": ["old"]})).await;
    let before = agent.dispatch("list", json!({})).await.unwrap()["memories"][0].take();
    agent.put("second", json!({})).await;
    assert_eq!(agent.live_values().await, ["second", "first"]);
    assert_eq!(agent.put("edited", json!({"id": id})).await, id);
    assert_eq!(agent.live_values().await, ["edited", "second"]);
    let after = agent.dispatch("list", json!({"limit": 1})).await.unwrap()["memories"].take();
    assert_eq!(
        (&after[0]["createdAt"], &after[0]["tags"], &after[1]),
        (&before["createdAt"], &json!([]), &Value::Null)
    );
    assert!(record_values(&agent.search("first old").await).is_empty());
}

#[tokio::test]
async fn a_correction_hides_its_target_until_it_is_deleted() {
    let home = TestHome::new();
    let agent = home.agent();
    let other = home.agent();
    let old = agent.put("old", json!({})).await;
    assert_eq!(other.live_values().await, ["old"]);
    let new = agent.put("new", json!({"supersedesId": old})).await;
    assert_eq!(agent.try_put("newer", json!({"id": new})).await.unwrap()["supersedesId"], old);
    agent.put("newest", json!({"id": new, "supersedesId": old})).await;
    assert_eq!(other.live_values().await, ["newest"]);
    assert_eq!(other.visible_values(json!({"includeSuperseded": true})).await, ["newest", "old"]);
    assert_eq!(
        other.dispatch("list", json!({"includeSuperseded": true})).await.unwrap()["memories"][1]["supersededBy"],
        new
    );

    let probe = Probe::Memory { id: serde_json::from_value(new.clone()).unwrap(), scope: Scope::Workspace };
    assert_eq!(other.0.observe(&probe).await, Observation::Contains(true));
    for deleted in [true, false] {
        assert_eq!(agent.dispatch("delete", json!({"id": new})).await.unwrap()["deleted"], deleted);
    }
    assert_eq!(other.0.observe(&probe).await, Observation::Contains(false));
    assert_eq!(other.live_values().await, ["old"]);
}

#[tokio::test]
async fn a_change_that_breaks_a_rule_is_foreseen_and_changes_nothing() {
    let home = TestHome::new();
    let agent = home.agent();
    let old = agent.put("old", json!({})).await;
    let unrelated = agent.put("loose", json!({})).await;
    let new = agent.put("new", json!({"supersedesId": old})).await;
    let user_scoped = agent.put("mine", json!({"scope": "user"})).await;
    let expired = agent.put("expired", json!({"expiresAt": PAST})).await;
    let invalid = "memory_supersedes_target_invalid";
    for (action, mut fields, code) in [
        ("put", json!({"id": user_scoped}), "memory_scope_mismatch"),
        ("delete", json!({"id": user_scoped}), "memory_scope_mismatch"),
        ("put", json!({"id": old}), "memory_superseded_record_immutable"),
        ("put", json!({"supersedesId": old}), invalid),
        ("put", json!({"supersedesId": user_scoped}), invalid),
        ("put", json!({"supersedesId": expired}), invalid),
        ("put", json!({"id": unrelated, "supersedesId": unrelated}), invalid),
        ("put", json!({"id": new, "supersedesId": unrelated}), invalid),
    ] {
        fields["key"] = "note".into();
        fields["value"] = "wrong".into();
        assert_eq!(
            refusal(agent.0.survey(&memory_operation(action, fields.clone()), SurveyPurpose::Planning).await),
            code
        );
        assert_eq!(refusal(agent.dispatch(action, fields.clone()).await), code, "{fields}");
    }
    assert_eq!(agent.visible_values(json!({"includeSuperseded": true})).await, ["new", "loose", "old"]);
    assert_eq!(agent.visible_values(json!({"scope": "user"})).await, ["mine"]);
}

#[tokio::test]
async fn a_record_that_expires_leaves_the_index_and_the_cap() {
    let home = TestHome::new();
    let agent = home.agent_in("workspace", json!({"maxPerScope": 2}));
    agent.put("lasting", json!({})).await;
    let soon = jiff::Timestamp::now() + std::time::Duration::from_millis(300);
    agent.put("brief", json!({"expiresAt": soon.to_string()})).await;
    while !record_values(&agent.search("brief").await).is_empty() {
        tokio::time::sleep(std::time::Duration::from_millis(10)).await;
    }
    let compacted = agent.try_put("third", json!({})).await.unwrap()["compacted"].take();
    assert_eq!(compacted, json!({"expired": 0, "superseded": 0, "evicted": 0}));
    assert_eq!(agent.visible_values(json!({"includeSuperseded": true})).await, ["third", "lasting"]);
}

#[tokio::test]
async fn retention_removes_what_has_ended_and_evicts_the_oldest_live_records() {
    let home = TestHome::new();
    let lax = home.agent();
    let strict = home.agent_in("workspace", json!({"maxAgeDays": 0, "maxPerScope": 2}));
    let a = lax.put("a", json!({})).await;
    let b = lax.put("b", json!({})).await;
    lax.put("c", json!({"supersedesId": a})).await;
    lax.put("edited", json!({"id": b})).await;
    lax.put("elsewhere", json!({"scope": "task"})).await;
    let d = lax.put("d", json!({})).await;
    lax.put("expired", json!({"expiresAt": PAST})).await;
    let e = strict.try_put("e", json!({"supersedesId": d})).await.unwrap();
    assert_eq!(e["compacted"], json!({"expired": 1, "superseded": 2, "evicted": 1}));
    strict.put("f", json!({"id": e["id"], "supersedesId": d})).await;
    assert_eq!(lax.visible_values(json!({"includeSuperseded": true})).await, ["f", "edited"]);
    assert_eq!(lax.visible_values(json!({"scope": "task"})).await, ["elsewhere"]);
}

#[tokio::test]
async fn a_revived_record_can_be_evicted_in_its_turn() {
    let home = TestHome::new();
    let agent = home.agent_in("workspace", json!({"maxPerScope": 2}));
    let old = agent.put("old", json!({})).await;
    agent.put("b", json!({})).await;
    let new = agent.put("new", json!({"supersedesId": old})).await;
    agent.put("c", json!({})).await;
    agent.dispatch("delete", json!({"id": new})).await.unwrap();
    assert_eq!(agent.live_values().await, ["c", "old"]);
    agent.put("d", json!({})).await;
    assert_eq!(agent.live_values().await, ["d", "c"]);
}

#[tokio::test]
async fn racing_puts_keep_the_cap_and_only_one_supersedes_a_record() {
    let home = TestHome::new();
    let agents = [(); 8].map(|()| home.agent_in("workspace", json!({"maxPerScope": 5})));
    let puts = join_all(agents.iter().cycle().take(40).map(|agent| agent.try_put("v", json!({})))).await;
    let evicted: u64 = puts.iter().map(|put| put.as_ref().unwrap()["compacted"]["evicted"].as_u64().unwrap()).sum();
    assert_eq!((evicted, agents[0].live_values().await.len()), (35, 5));
    let old = agents[0].put("old", json!({})).await;
    let corrections = join_all(agents.iter().map(|agent| agent.try_put("new", json!({"supersedesId": old})))).await;
    assert_eq!(corrections.iter().flatten().count(), 1);
}

#[tokio::test]
async fn an_unconfirmed_commit_lands_once_and_a_stopped_put_not_at_all() {
    let home = TestHome::new();
    let agent = home.agent();
    home.store.replies_to_lose.store(1, SeqCst);
    agent.put("answered late", json!({})).await;
    home.store.replies_to_lose.store(usize::MAX, SeqCst);
    assert!(matches!(agent.try_put("never answered", json!({})).await, Err(Fault::Unknown(_))));
    let stop = CancellationToken::new();
    let put = memory_operation("put", json!({"key": "note", "value": "stopped"}));
    stop.cancel();
    assert_eq!(
        agent.0.dispatch(Permit::unclaimed(put, Survey::default()), dispatch_handle_stopped_by(&stop)).await,
        Err(Fault::Stopped)
    );
    assert_eq!(agent.live_values().await, ["never answered", "answered late"]);
}

#[tokio::test]
async fn a_search_covers_the_newest_records_and_reads_only_what_changed() {
    let home = TestHome::new();
    let writer = home.agent();
    let reader = home.agent();
    writer.put("oldest", json!({})).await;
    assert_eq!(record_values(&reader.search("oldest").await), ["oldest"]);
    // These are far more changes than the log holds.
    for _ in 1..MAX_SEARCHED_RECORDS {
        writer.put("filler", json!({})).await;
    }
    assert_eq!(record_values(&reader.search("oldest").await), ["oldest"]);
    home.store.record_reads.store(0, SeqCst);
    let newest = writer.put("newest", json!({})).await;
    let found = reader.search("oldest newest").await;
    assert_eq!(
        (record_values(&found), &found["candidateCount"]),
        (vec!["newest".into()], &json!(MAX_SEARCHED_RECORDS))
    );
    assert_eq!(home.store.record_reads.load(SeqCst), 2, "once to index it, and once to return it");
    writer.dispatch("delete", json!({"id": newest})).await.unwrap();
    assert_eq!(record_values(&reader.search("oldest newest").await), ["oldest"]);

    assert_eq!(
        writer.dispatch("clear", json!({})).await.unwrap(),
        json!({"cleared": MAX_SEARCHED_RECORDS, "scope": "workspace"})
    );
    assert_eq!(reader.search("filler").await["candidateCount"], 0);
    let left = home.store.scan(Scan::first("memory/", MAX_SEARCHED_RECORDS)).await.unwrap();
    assert!(left.iter().all(|(key, _)| key.ends_with("/head") || key.contains("/log/")) && left.len() < 600);
}

#[tokio::test]
async fn records_too_long_to_index_are_still_searched_to_their_end() {
    let home = TestHome::new();
    let agent = home.agent();
    // Each has the most terms that a value can, and a sixth does not fit in their half of the budget.
    for number in 0..6 {
        agent.put(&format!("{} end{number}", "字".repeat(199_990)), json!({})).await;
    }
    assert!(record_values(&agent.search("end0").await)[0].ends_with("end0"));
    home.store.record_reads.store(0, SeqCst);
    assert!(record_values(&agent.search("absent").await).is_empty());
    assert_eq!(home.store.record_reads.load(SeqCst), 1);
}

#[tokio::test]
async fn the_keys_and_encodings_are_those_of_format_1() {
    let home = TestHome::new();
    let id = "07".repeat(16);
    home.agent().put("v", json!({"scope": "user", "id": id, "expiresAt": "1970-01-01T00:00:00.010Z"})).await;
    let prefix = format!("memory/{:.24}/", home.store.store.vault().digest("memory", b"user\0"));
    let rows = home.store.scan(Scan::first(&prefix, 10)).await.unwrap();
    let rows: Vec<_> =
        rows.iter().map(|(key, entry)| format!("{} {}", &key[prefix.len()..], hex::encode(&entry.value))).collect();
    let card = format!("10{id}01011400");
    let first = "0000000000000001";
    let starts = [
        format!("ends/00000000000a/{first} {card}"),
        "head 01".into(),
        format!("log/{first} 010101{card}"),
        format!("note/{id} "),
        format!("order/{first} {card}"),
    ];
    assert!(
        rows.len() == starts.len() && rows.iter().zip(&starts).all(|(row, start)| row.starts_with(start)),
        "{rows:#?}"
    );
}

fn run_git(folder: &Path, arguments: &str) {
    let mut git = Command::new("git");
    git.args(["-c", "user.name=t", "-c", "user.email=t@example.com"]).args(arguments.split(' ')).current_dir(folder);
    assert!(git.env("GIT_CONFIG_GLOBAL", "/dev/null").output().unwrap().status.success(), "git {arguments}");
}

#[tokio::test]
async fn each_scope_reaches_as_far_as_its_name_says() {
    let home = TestHome::new();
    for folder in ["repo/part", "other", "pretender"] {
        fs::create_dir_all(home.root.join(folder)).unwrap();
    }
    for arguments in ["init", "commit --allow-empty -m first", "worktree add ../branch"] {
        run_git(&home.root.join("repo"), arguments);
    }
    fs::copy(home.root.join("branch/.git"), home.root.join("pretender/.git")).unwrap();
    for scope in Scope::ALL {
        home.agent_in("repo", json!({})).put(scope.name(), json!({"scope": scope})).await;
    }
    for (workspace, seen) in [
        ("repo", "session task project workspace user procedural"),
        ("repo/part", "project user procedural"),
        ("branch", "project user procedural"),
        ("other", "user"),
        ("pretender", "user"),
    ] {
        let agent = home.agent_in(workspace, json!({}));
        let visible_values =
            join_all(Scope::ALL.iter().map(|scope| agent.visible_values(json!({"scope": scope})))).await;
        assert_eq!(visible_values.concat().join(" "), seen, "from {workspace}");
    }
}

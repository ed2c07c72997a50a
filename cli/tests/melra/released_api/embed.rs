//! A program that embeds the kernel, with an adapter and a verifier of its own: `cargo run --example embed`.
//!
//! The adapter keeps `memory` operations in this program's notebook. Policy, approval, at-most-once dispatch and
//! receipts come from the kernel.

#![allow(clippy::print_stdout, reason = "the example's output")]

use std::{collections::BTreeMap, error::Error, sync::Arc};

use async_trait::async_trait;
use melra_actors::Kernel;
use melra_core::{
    adapter::{Adapter, Fault, Leash, Output, Permit, Verdict},
    evidence::{Finding, Scalar, Verifier},
    operation::{Kind, MemoryOp, Operation},
    policy::Policy,
    request::Request,
    task::{Status, approval::Answer},
};
use melra_store::LocalStore;
use serde_json::{Value, json};
use tokio::sync::Mutex;

#[derive(Clone, Default)]
struct Notebook(Arc<Mutex<Vec<(String, String)>>>);

#[async_trait]
impl Adapter for Notebook {
    async fn dispatch(&self, permit: Permit, _leash: Leash) -> Result<Output, Fault> {
        let Operation::Memory(MemoryOp::Put(note)) = permit.operation() else {
            return Err(Fault::Refused("notebook_only_takes_put".into()));
        };
        self.0.lock().await.push((note.key.clone(), note.value.clone()));
        Output::new(&json!({"stored": true}), Verdict::Succeeded)
    }
}

/// Looks in the notebook instead of believing the adapter's result.
struct NotedOnce(Notebook);

#[async_trait]
impl Verifier for NotedOnce {
    async fn verify(&self, params: &BTreeMap<String, Scalar>, _result: &Value) -> Finding {
        let Some(Scalar::Text(wanted)) = params.get("key") else {
            return Finding::Unanswerable("noted_once_requires_key".into());
        };
        match self.0.0.lock().await.iter().filter(|(key, _)| key == wanted).count() {
            1 => Finding::Holds("the notebook has it once".into()),
            count => Finding::Misses(format!("the notebook has it {count} times")),
        }
    }
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let (home, workspace) = (tempfile::tempdir()?, tempfile::tempdir()?);
    let store = Arc::new(LocalStore::open(&home.path().join("melra"), None)?);
    let policy = Arc::new(Policy::built_in(workspace.path().canonicalize()?));
    let notebook = Notebook::default();
    let kernel = Kernel::builder(store.clone(), store.vault(), policy)
        .verifier("noted_once", NotedOnce(notebook.clone()))
        .adapter(Kind::Memory, move || notebook.clone())
        .start()
        .await?;
    let outcome = take_a_note(&kernel).await;
    kernel.shutdown().await;
    store.close().await;
    outcome
}

async fn take_a_note(kernel: &Kernel) -> Result<(), Box<dyn Error>> {
    let request = Request::read(json!({
        "goal": "Note the release day",
        "operation": {"kind": "memory", "action": "put", "key": "release", "value": "Tuesday"},
        "requiredEvidence": [{"type": "custom", "verifier": "noted_once", "params": {"key": "release"}}],
    }))?;
    let task = kernel.plan(request).await?.task;
    let refusal = kernel.execute(task.id, None).await.err().ok_or("it ran without approval")?;
    println!("Without approval: {refusal}");

    // A real program shows the task to a person here.
    let challenge = task.challenge().ok_or("a change has a challenge")?;
    let answer = Answer { approval_id: challenge.approval_id, phrase: challenge.phrase() };
    let report = kernel.execute(task.id, Some(answer.clone())).await?;
    if report.task.status() != Status::VerifiedSuccess {
        return Err(format!("it ended as {}", report.task.status()).into());
    }
    println!("With approval: {}", serde_json::to_string_pretty(&report.receipt)?);

    let refusal = kernel.execute(task.id, Some(answer)).await.err().ok_or("it ran twice")?;
    println!("A second time: {refusal}");
    Ok(())
}

#[test]
fn the_note_is_approved_stored_once_and_verified() -> Result<(), Box<dyn Error>> {
    main()
}

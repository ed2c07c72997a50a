//! How the adapter waits, for the disk and for another change's lock, without holding up the runtime's thread.

use std::{fs, pin::pin, sync::mpsc, time::Duration};

use futures::{FutureExt, future::join_all};
use melra_core::adapter::{Adapter, Probe, SurveyPurpose};
use tokio::time::timeout;

use super::fixture::{TestWorkspace, parse_op};

/// Long enough for a call that waits for nothing to finish.
const SHORT_WAIT: Duration = Duration::from_millis(100);

#[test]
fn no_call_finishes_without_the_blocking_pool() {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().max_blocking_threads(1).build().unwrap();
    runtime.block_on(async {
        let workspace = TestWorkspace::with_entries(&["a"]);
        let (release_pool, released) = mpsc::channel::<()>();
        tokio::task::spawn_blocking(move || released.recv());

        let operations = ["read a", "stat a", "write a", "write new", "delete a"].map(parse_op);
        let probes = [Probe::Entry { path: "a".into() }, Probe::Sha256 { path: "a".into() }];
        let mut calls = Vec::new();
        for operation in &operations {
            for purpose in [SurveyPurpose::Planning, SurveyPurpose::Claim, SurveyPurpose::Recovery] {
                calls.push(workspace.adapter.survey(operation, purpose).map(drop).boxed());
            }
        }
        for probe in &probes {
            calls.push(workspace.adapter.observe(probe).map(drop).boxed());
        }
        for call in &mut calls {
            assert!(call.now_or_never().is_none());
        }

        drop(release_pool);
        join_all(calls).await;
    });
}

#[tokio::test]
async fn a_claim_waits_for_an_earlier_claim_and_sees_what_that_left() {
    let workspace = TestWorkspace::with_entries(&["a", ".melra/run/"]);
    let write = parse_op("write a");
    let first = workspace.adapter.survey(&write, SurveyPurpose::Claim).await.unwrap();

    let mut second = pin!(workspace.adapter.survey(&write, SurveyPurpose::Claim));
    assert!(timeout(SHORT_WAIT, &mut second).await.is_err());
    workspace.add("a=new");
    drop(first.hold);

    let second = second.await.unwrap();
    assert!(second.hold.is_some());
    assert_eq!(second.state, first.intended);
}

#[tokio::test]
async fn a_claim_waits_for_a_lock_file_that_another_process_holds() {
    let workspace = TestWorkspace::with_entries(&["a", ".melra/run/"]);
    let delete = parse_op("delete a");
    // A first claim creates the lock file. A handle of our own to it then stands in for the other process.
    workspace.survey_at_claim(&delete).await;
    let lock_path = fs::read_dir(workspace.root.join(".melra/run/lanes")).unwrap().next().unwrap().unwrap().path();
    let lock_file = fs::File::open(lock_path).unwrap();
    lock_file.lock().unwrap();

    let mut claim = pin!(workspace.adapter.survey(&delete, SurveyPurpose::Claim));
    assert!(timeout(SHORT_WAIT, &mut claim).await.is_err());
    lock_file.unlock().unwrap();
    assert!(claim.await.unwrap().hold.is_some());
}

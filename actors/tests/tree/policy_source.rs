//! Tests of a kernel that follows a source of policy.

use std::sync::{Arc, Mutex};

use melra_actors::{LoadedPolicy, PolicyNotices, PolicySource};
use melra_core::policy::Policy;
use serde_json::json;
use tempfile::TempDir;

use crate::fixture::{TestKernel, http_request, wait_until, with_timeout};

/// A source whose policy has the digest that the test last set. A load waits while the test holds the lock.
#[derive(Default)]
struct Source(Mutex<&'static str>);

impl PolicySource for Source {
    fn load(&self) -> Arc<LoadedPolicy> {
        let digest = self.0.lock().unwrap().to_string();
        let policy = Arc::new(Policy { digest, ..Policy::built_in("/ws".into()) });
        Arc::new(LoadedPolicy { policy, notices: PolicyNotices::default() })
    }
}

async fn kernel_following(source: &Arc<Source>) -> TestKernel {
    let home = Arc::new(TempDir::new().unwrap());
    TestKernel::build(home, Arc::default(), json!({}), |builder| builder.policy_source(source.clone())).await
}

#[tokio::test]
async fn an_adapter_that_replaces_a_crashed_one_gets_the_present_policy() {
    let source = Arc::new(Source(Mutex::new("edited")));
    let mut kernel = kernel_following(&source).await;
    assert_eq!(kernel.with_current_policy().await.policy().digest, "edited");
    let read_without_retries = || http_request("GET", json!({"budget": {"maxRetries": 0}}));

    // Dropping a dispatch unanswered makes the adapter panic.
    let (execution, _) = kernel.run_until_dispatch(read_without_retries()).await;
    execution.outcome().await;
    wait_until(async || kernel.world.instances.get() == 2).await;

    let (execution, dispatch) = kernel.run_until_dispatch(read_without_retries()).await;
    assert_eq!(dispatch.policy_digest.as_deref(), Some("edited"));
    dispatch.succeed();
    assert_eq!(execution.outcome().await, "verified_success");
}

#[tokio::test]
#[expect(clippy::await_holding_lock, reason = "the lock stands for a disk that does not answer")]
async fn a_source_that_hangs_leaves_the_last_policy_and_says_so() {
    let source = Arc::new(Source(Mutex::new("first")));
    let kernel = kernel_following(&source).await;
    kernel.with_current_policy().await;

    let mut digest = source.0.lock().unwrap();
    *digest = "second";
    assert_eq!(with_timeout(kernel.with_current_policy()).await.policy().digest, "first");
    wait_until(async || kernel.policy_notices().policy_error.is_some()).await;

    drop(digest);
    wait_until(async || kernel.with_current_policy().await.policy().digest == "second").await;
    assert!(kernel.policy_notices().is_empty());
}

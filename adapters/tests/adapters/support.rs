//! Helpers that the tests of every adapter share.

use std::{ffi::OsStr, path::Path, process::Command, sync::Arc};

use melra_adapters::AdapterContext;
use melra_core::{
    adapter::{DispatchHandle, Fault},
    operation::{Operation, OperationFields},
    policy::{Policy, Rules},
};
use serde_json::Value;
use tokio_util::{sync::CancellationToken, task::TaskTracker};

/// Parses an operation from the flat object that a client would send.
pub(crate) fn operation(fields: Value) -> Operation {
    serde_json::from_value::<OperationFields>(fields).unwrap().try_into().unwrap()
}

/// Builds a context with the given policy. The home is at `.melra` and the policy file at
/// `conf/policy.json`, both inside the workspace.
pub(crate) fn adapter_context(workspace: &Path, policy: &Value) -> AdapterContext {
    let rules = Rules::parse(policy.to_string().as_bytes(), workspace).unwrap();
    AdapterContext {
        private: Vec::new(),
        policy: Arc::new(Policy { rules, ..Policy::built_in(workspace.into()) }),
        home: workspace.join(".melra"),
        policy_file: Some(workspace.join("conf/policy.json")),
    }
}

/// Returns a handle that never tells the dispatch to stop.
pub(crate) fn dispatch_handle() -> DispatchHandle {
    dispatch_handle_stopped_by(&CancellationToken::new())
}

pub(crate) fn dispatch_handle_stopped_by(stop: &CancellationToken) -> DispatchHandle {
    DispatchHandle::new(stop.clone(), TaskTracker::new().token())
}

/// Returns the code of a refusal, without the explanation after it. Panics on any other outcome.
#[track_caller]
pub(crate) fn refusal<T: std::fmt::Debug>(outcome: Result<T, Fault>) -> String {
    match outcome {
        Err(Fault::Refused(error)) => error.split(": ").next().unwrap().into(),
        other => panic!("expected a refusal, got {other:?}"),
    }
}

const RERUN: &str = "MELRA_TEST_RERUN";

/// Whether this process is the one that [`rerun_with`] started.
pub(crate) fn is_rerun() -> bool {
    std::env::var_os(RERUN).is_some()
}

/// Runs the current test again in a process of its own, as the environment of this one cannot safely be changed.
pub(crate) fn rerun_with(variables: &[(&str, &OsStr)]) {
    let mut test = Command::new(std::env::current_exe().unwrap());
    test.args(["--exact", std::thread::current().name().unwrap()]).env(RERUN, "1").envs(variables.iter().copied());
    let report = String::from_utf8(test.output().unwrap().stdout).unwrap();
    assert!(report.contains("ok. 1 passed"), "{report}");
}

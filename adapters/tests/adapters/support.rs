//! What the tests of every adapter need.

use std::{ffi::OsStr, path::Path, process::Command, sync::Arc};

use melra_adapters::AdapterContext;
use melra_core::{
    adapter::{DispatchHandle, Fault},
    operation::{Operation, OperationFields},
    policy::{Policy, Rules},
};
use serde_json::Value;
use tokio_util::{sync::CancellationToken, task::TaskTracker};

pub(crate) fn operation(fields: Value) -> Operation {
    serde_json::from_value::<OperationFields>(fields).unwrap().try_into().unwrap()
}

/// With the home at `.melra` and the policy at `conf/policy.json`, both inside the workspace.
pub(crate) fn surroundings(workspace: &Path, policy: &Value) -> AdapterContext {
    let rules = Rules::parse(policy.to_string().as_bytes(), workspace).unwrap();
    AdapterContext {
        private: Vec::new(),
        policy: Arc::new(Policy { rules, ..Policy::built_in(workspace.into()) }),
        home: workspace.join(".melra"),
        policy_file: Some(workspace.join("conf/policy.json")),
    }
}

pub(crate) fn leash() -> DispatchHandle {
    leash_on(&CancellationToken::new())
}

pub(crate) fn leash_on(stop: &CancellationToken) -> DispatchHandle {
    DispatchHandle::new(stop.clone(), TaskTracker::new().token())
}

/// The code of an error that promises that nothing happened, without its prose.
#[track_caller]
pub(crate) fn refusal<T: std::fmt::Debug>(outcome: Result<T, Fault>) -> String {
    match outcome {
        Err(Fault::Refused(error)) => error.split(": ").next().unwrap().into(),
        other => panic!("expected a refusal, got {other:?}"),
    }
}

const RERUN: &str = "MELRA_TEST_RERUN";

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

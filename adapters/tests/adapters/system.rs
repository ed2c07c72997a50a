//! Tests the system adapter on the machine that runs the tests.

use melra_adapters::SystemAdapter;
use melra_core::adapter::{Adapter, Permit, Survey};
use serde_json::json;

use crate::support::{dispatch_handle, operation};

#[tokio::test]
async fn info_describes_this_machine() {
    let permit = Permit::unclaimed(operation(json!({"kind": "system", "action": "info"})), Survey::default());
    let info = SystemAdapter.dispatch(permit, dispatch_handle()).await.unwrap().result;

    let keys: Vec<_> = info.as_object().unwrap().keys().map(String::as_str).collect();
    let expected = "platform release architecture hostname cpuCount totalMemoryBytes freeMemoryBytes runtimeVersion";
    assert_eq!(keys.join(" "), expected);
    assert!(["linux", "darwin"].contains(&info["platform"].as_str().unwrap()));
    assert!(["x64", "arm64"].contains(&info["architecture"].as_str().unwrap()));
    assert!(info["cpuCount"].as_u64() >= Some(1));
    assert!(info["totalMemoryBytes"].as_u64() > info["freeMemoryBytes"].as_u64());
    assert_eq!(info["runtimeVersion"], melra_core::VERSION);
}

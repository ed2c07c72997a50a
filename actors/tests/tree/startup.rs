//! Enforced mode's start-up checks hold for a program that embeds the kernel, as they do for the command line.

use std::{os::unix::fs::symlink, path::Path, sync::Arc};

use melra_actors::Kernel;
use melra_core::policy::{Policy, Rules};
use melra_store::LocalStore;
use serde_json::{Value, json};

/// Starts and stops a kernel whose workspace is `root/workspace`. Returns the refusal's text if it did not start.
async fn start(root: &Path, home: &str, rules: Value) -> Result<(), String> {
    let workspace = root.join("workspace");
    std::fs::create_dir_all(&workspace).unwrap();
    let rules = Rules::parse(rules.to_string().as_bytes(), root).unwrap();
    let policy = Arc::new(Policy { rules, ..Policy::built_in(workspace.canonicalize().unwrap()) });
    let store = Arc::new(LocalStore::open(&root.join(home), None).unwrap());

    let started = Kernel::builder(store.clone(), store.vault(), policy).start().await;
    if let Ok(kernel) = &started {
        kernel.shutdown().await;
    }
    store.close().await;
    started.map(drop).map_err(|refusal| refusal.to_string())
}

fn rules_with_secret_in(file: &str) -> Value {
    let credential = json!({"source": {"file": file}, "inject": {"header": "Authorization"}, "hosts": ["a.test"], "capability": "http.*"});
    json!({"mode": "enforced", "credentials": {"pay": credential}})
}

#[tokio::test]
async fn a_kernel_refuses_a_policy_that_it_could_not_enforce() {
    let folder = tempfile::tempdir().unwrap();
    let root = folder.path();
    assert_eq!(start(root, "home", rules_with_secret_in("secret")).await, Ok(()));
    assert_eq!(start(root, "workspace/.melra", json!({})).await, Ok(()));

    symlink(root.join("workspace"), root.join("link")).unwrap();
    let cases = [
        ("home", json!({"mode": "enforced", "unhinged": true}), "enforced_mode_refuses_unsafe_local"),
        ("workspace/.melra", json!({"mode": "enforced"}), "enforced_mode_refuses_data_inside_workspace"),
        ("link/.melra", json!({"mode": "enforced"}), "enforced_mode_refuses_data_inside_workspace"),
        ("home", rules_with_secret_in("workspace/secret"), "enforced_mode_refuses_secret_inside_workspace"),
        ("home", rules_with_secret_in("link/secret"), "enforced_mode_refuses_secret_inside_workspace"),
    ];
    for (home, rules, code) in cases {
        let refusal = start(root, home, rules).await.unwrap_err();
        assert!(refusal.starts_with(&format!("invalid_arguments: policy: {code}:")), "{refusal}");
    }
}

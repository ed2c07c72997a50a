//! The probes with which the kernel checks a task's evidence against the files.

use melra_core::adapter::{Adapter, EntryKind, Observation, Probe};

use super::fixture::{MAX_FILE_BYTES, SHA256_OF_ABC, TestWorkspace};

/// A workspace with every kind of entry and link.
fn varied_workspace() -> TestWorkspace {
    let big = format!("big={}", "x".repeat(MAX_FILE_BYTES + 1));
    let links = ["link -> a", "lost -> no", "loop -> loop", "out -> ../outside/secret", "key -> .melra/key"];
    TestWorkspace::with_entries(&[&["a", "d/", "pipe|", ".melra/key", &big], &links[..]].concat())
}

fn unanswerable(reason: &str) -> Observation {
    Observation::Unanswerable(reason.into())
}

#[tokio::test]
async fn an_entry_is_seen_through_links_that_stay_inside() {
    use EntryKind::*;
    let workspace = varied_workspace();
    let kinds: [(_, &[_]); 4] = [
        (File, &["a", "link", "big"]),
        (Directory, &["d", "."]),
        (Absent, &["missing", "missing/a", "a/b"]),
        (Other, &["pipe", "lost", "loop", "out"]),
    ];
    for (kind, paths) in kinds {
        for &path in paths {
            let observed = workspace.adapter.observe(&Probe::Entry { path: path.into() }).await;
            assert_eq!(observed, Observation::Entry(kind), "{path}");
        }
    }
    let observed = workspace.adapter.observe(&Probe::Entry { path: "loop/a".into() }).await;
    assert!(matches!(&observed, Observation::Silent(reason) if reason.starts_with("ELOOP")), "{observed:?}");
}

#[tokio::test]
async fn content_is_asked_only_of_a_regular_file_within_the_limit() {
    let workspace = varied_workspace();
    let hash = async |path: &str| workspace.adapter.observe(&Probe::Sha256 { path: path.into() }).await;
    let contains = async |path: &str, text: &str| {
        workspace.adapter.observe(&Probe::Contains { path: path.into(), text: text.into() }).await
    };

    assert_eq!(hash("link").await, Observation::Sha256(SHA256_OF_ABC.into()));
    assert_eq!(contains("a", "bc").await, Observation::Contains(true));
    assert_eq!(contains("a", "cb").await, Observation::Contains(false));
    assert_eq!(hash("missing").await, Observation::Entry(EntryKind::Absent));
    assert_eq!(hash("d").await, Observation::Entry(EntryKind::Directory));
    assert_eq!(contains("pipe", "a").await, Observation::Entry(EntryKind::Other));
    assert_eq!(hash("out").await, unanswerable("evidence_path_outside_workspace"));
    for observed in [hash("big").await, contains("big", "x").await] {
        assert!(
            matches!(observed, Observation::Unanswerable(reason) if reason.starts_with("file_size_limit_exceeded"))
        );
    }
}

#[tokio::test]
async fn evidence_tells_nothing_about_a_forbidden_path() {
    let workspace = varied_workspace();
    let cases = [
        ("../outside/secret", "evidence_path_outside_workspace"),
        ("../outside/missing", "evidence_path_outside_workspace"),
        (".melra/key", "path_reserved"),
        ("keys/token", "path_reserved"),
        ("key", "path_reserved"),
    ];
    for (path, reason) in cases {
        let path = || path.to_owned();
        let contains = Probe::Contains { path: path(), text: "a".into() };
        for probe in [Probe::Entry { path: path() }, Probe::Sha256 { path: path() }, contains] {
            assert_eq!(workspace.adapter.observe(&probe).await, unanswerable(reason), "{probe:?}");
        }
    }
}

use melra_core::adapter::{Adapter, EntryKind, Observation, Probe};

use super::{MAX_FILE_BYTES, SHA256_OF_ABC, Site};

fn site() -> Site {
    let big = format!("big={}", "x".repeat(MAX_FILE_BYTES + 1));
    let links = ["link -> a", "lost -> no", "loop -> loop", "out -> ../outside/secret", "key -> .melra/key"];
    Site::with(&[&["a", "d/", "pipe|", ".melra/key", &big], &links[..]].concat())
}

fn unanswerable(why: &str) -> Observation {
    Observation::Unanswerable(why.into())
}

#[tokio::test]
async fn an_entry_is_seen_through_links_that_stay_inside() {
    use EntryKind::*;
    let site = site();
    let kinds: [(_, &[_]); 4] = [
        (File, &["a", "link", "big"]),
        (Directory, &["d", "."]),
        (Absent, &["missing", "missing/a", "a/b"]),
        (Other, &["pipe", "lost", "loop", "out"]),
    ];
    for (kind, paths) in kinds {
        for &path in paths {
            let seen = site.adapter.observe(&Probe::Entry { path: path.into() }).await;
            assert_eq!(seen, Observation::Entry(kind), "{path}");
        }
    }
    let seen = site.adapter.observe(&Probe::Entry { path: "loop/a".into() }).await;
    assert!(matches!(&seen, Observation::Silent(why) if why.starts_with("ELOOP")), "{seen:?}");
}

#[tokio::test]
async fn content_is_asked_only_of_a_regular_file_within_the_limit() {
    let site = site();
    let hash = async |path: &str| site.adapter.observe(&Probe::Sha256 { path: path.into() }).await;
    let contains = async |path: &str, text: &str| {
        site.adapter.observe(&Probe::Contains { path: path.into(), text: text.into() }).await
    };

    assert_eq!(hash("link").await, Observation::Sha256(SHA256_OF_ABC.into()));
    assert_eq!(contains("a", "bc").await, Observation::Contains(true));
    assert_eq!(contains("a", "cb").await, Observation::Contains(false));
    assert_eq!(hash("missing").await, Observation::Entry(EntryKind::Absent));
    assert_eq!(hash("d").await, Observation::Entry(EntryKind::Directory));
    assert_eq!(contains("pipe", "a").await, Observation::Entry(EntryKind::Other));
    assert_eq!(hash("out").await, unanswerable("evidence_path_outside_workspace"));
    for seen in [hash("big").await, contains("big", "x").await] {
        assert!(matches!(seen, Observation::Unanswerable(why) if why.starts_with("file_size_limit_exceeded")));
    }
}

#[tokio::test]
async fn evidence_tells_nothing_about_a_forbidden_path() {
    let site = site();
    let cases = [
        ("../outside/secret", "evidence_path_outside_workspace"),
        ("../outside/missing", "evidence_path_outside_workspace"),
        (".melra/key", "path_reserved"),
        ("keys/token", "path_reserved"),
        ("key", "path_reserved"),
    ];
    for (path, why) in cases {
        let path = || path.to_owned();
        let contains = Probe::Contains { path: path(), text: "a".into() };
        for probe in [Probe::Entry { path: path() }, Probe::Sha256 { path: path() }, contains] {
            assert_eq!(site.adapter.observe(&probe).await, unanswerable(why), "{probe:?}");
        }
    }
}

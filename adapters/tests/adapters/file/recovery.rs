//! What the kernel would conclude from a survey after a crash.

use std::fs;

use super::{Site, op};

const TREE: &[&str] = &["a", "b=old", "d/e/x", "d/e/y", "empty/", "link -> d", "to-a -> a"];

#[tokio::test]
async fn targets_are_the_paths_that_the_action_would_touch() {
    let site = Site::with(TREE);
    let cases: &[(&str, &[&str])] = &[
        ("list d/..", &["."]),
        ("read link/missing", &["d/missing"]),
        ("write to-a", &["a"]),
        ("stat to-a", &["to-a"]),
        ("delete to-a", &["to-a"]),
        ("move link/e/../e to-a", &["d/e", "to-a"]),
    ];
    for (line, targets) in cases {
        assert_eq!(site.survey(&op(line)).await.targets, *targets, "{line}");
    }
}

#[tokio::test]
async fn a_finished_change_is_in_the_intended_state() {
    let lines = [
        "write a",
        "write new/er/a",
        "write to-a",
        "move a new/a",
        "move a b --overwrite",
        "move d new/d",
        "move d empty --overwrite",
        "move link other",
        "delete a",
        "delete link",
        "delete d --recursive",
        "mkdir new",
        "mkdir new/er --recursive",
    ];
    for line in lines {
        let site = Site::with(TREE);
        let claimed = site.survey(&op(line)).await;
        assert!(claimed.state.is_some() && claimed.intended.is_some() && claimed.state != claimed.intended, "{line}");
        assert_eq!(site.survey(&op(line)).await, claimed, "{line}");
        site.run(op(line)).await.unwrap();
        assert_eq!(site.survey(&op(line)).await.state, claimed.intended, "{line}");
    }
}

#[tokio::test]
async fn half_a_change_or_someone_elses_is_in_neither_state() {
    let cases = [
        ("delete d --recursive", Some("d/e/x"), None),
        ("mkdir new/er/est --recursive", None, Some("new/")),
        ("write a", None, Some("a=theirs")),
        ("move a c", Some("a"), None),
        ("move a c", Some("a"), Some("c=theirs")),
        ("delete link/e/x", Some("link"), Some("link -> empty")),
    ];
    for (line, removed, added) in cases {
        let site = Site::with(TREE);
        let claimed = site.survey(&op(line)).await;
        removed.inspect(|path| fs::remove_file(site.root.join(path)).unwrap());
        added.inspect(|entry| site.add(entry));
        let found = site.survey(&op(line)).await.state;
        assert!(found != claimed.state && found != claimed.intended, "{line}");
    }
}

#[tokio::test]
async fn a_change_that_is_bound_to_fail_intends_nothing() {
    let site = Site::with(TREE);
    let lines = [
        "write d",
        "write a/b",
        "move missing c",
        "move a b",
        "move a b/c",
        "move d d/e/f",
        "delete missing",
        "delete d",
        "mkdir d",
        "mkdir new/er",
        "mkdir a/b --recursive",
    ];
    for line in lines {
        let survey = site.survey(&op(line)).await;
        assert!(survey.state.is_some() && survey.intended.is_none(), "{line}");
        assert!(site.run(op(line)).await.is_err(), "{line}");
    }
}

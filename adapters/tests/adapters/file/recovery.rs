//! The states in a survey, from which the kernel concludes after a crash whether a change happened.

use std::fs;

use super::fixture::{TestWorkspace, parse_op};

/// The entries that each test starts with.
const TREE: &[&str] = &["a", "b=old", "d/e/x", "d/e/y", "empty/", "link -> d", "to-a -> a"];

#[tokio::test]
async fn targets_are_the_paths_that_the_action_would_touch() {
    let workspace = TestWorkspace::with_entries(TREE);
    let cases: &[(&str, &[&str])] = &[
        ("list d/..", &["."]),
        ("read link/missing", &["d/missing"]),
        ("write to-a", &["a"]),
        ("stat to-a", &["to-a"]),
        ("delete to-a", &["to-a"]),
        ("move link/e/../e to-a", &["d/e", "to-a"]),
    ];
    for (line, targets) in cases {
        assert_eq!(workspace.survey_at_claim(&parse_op(line)).await.targets, *targets, "{line}");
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
        let workspace = TestWorkspace::with_entries(TREE);
        let claimed = workspace.survey_at_claim(&parse_op(line)).await;
        assert!(claimed.state.is_some() && claimed.intended.is_some() && claimed.state != claimed.intended, "{line}");
        assert_eq!(workspace.survey_at_claim(&parse_op(line)).await, claimed, "{line}");
        workspace.run(parse_op(line)).await.unwrap();
        assert_eq!(workspace.survey_at_claim(&parse_op(line)).await.state, claimed.intended, "{line}");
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
        let workspace = TestWorkspace::with_entries(TREE);
        let claimed = workspace.survey_at_claim(&parse_op(line)).await;
        if let Some(path) = removed {
            fs::remove_file(workspace.root.join(path)).unwrap();
        }
        if let Some(entry) = added {
            workspace.add(entry);
        }
        let found = workspace.survey_at_claim(&parse_op(line)).await.state;
        assert!(found != claimed.state && found != claimed.intended, "{line}");
    }
}

#[tokio::test]
async fn a_change_that_is_bound_to_fail_intends_nothing() {
    let workspace = TestWorkspace::with_entries(TREE);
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
        let survey = workspace.survey_at_claim(&parse_op(line)).await;
        assert!(survey.state.is_some() && survey.intended.is_none(), "{line}");
        assert!(workspace.run(parse_op(line)).await.is_err(), "{line}");
    }
}

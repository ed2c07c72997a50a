//! Tests when a probe can be left out, because a survey or another probe has answered it.

use melra_core::{
    adapter::{EntryKind, Fault, Observation, Probe, Survey},
    request::Request,
    task::observation::{infer_observation, is_surveyed_path},
};

use crate::fixture::{file_request, post_request};

#[test]
fn a_probe_is_inferred_only_from_an_answer_about_the_same_path() {
    let entry = |path: &str| Probe::Entry { path: path.into() };
    let hash = |path: &str| Probe::Sha256 { path: path.into() };
    let contains = Probe::Contains { path: "a".into(), text: "x".into() };
    let digest = Observation::Sha256("00".into());
    let file = Observation::Entry(EntryKind::File);
    let absent = Observation::Entry(EntryKind::Absent);
    let cases = [
        (hash("a"), hash("a"), digest.clone(), Some(digest.clone())),
        (entry("a"), entry("a"), absent.clone(), Some(absent.clone())),
        (entry("a"), hash("a"), digest.clone(), Some(file.clone())),
        (entry("b"), hash("a"), digest.clone(), None),
        (hash("b"), hash("a"), digest.clone(), None),
        (hash("a"), entry("a"), file, None),
        (entry("a"), hash("a"), absent, None),
        (contains, hash("a"), digest, None),
        (hash("a"), hash("a"), Observation::Silent("adapter_crashed:file".into()), None),
        (hash("a"), hash("a"), Observation::outside_workspace(), None),
    ];
    for (probe, made, answer, expected) in cases {
        assert_eq!(infer_observation(&probe, &made, &answer), expected, "{probe:?} after {made:?} gave {answer:?}");
    }
}

#[test]
fn only_a_target_of_a_file_survey_is_known_to_be_in_the_workspace() {
    let operation_of = |request| Request::read(request).unwrap().operation;
    let write = operation_of(file_request("write", "link"));
    let survey = Ok(Survey { targets: vec!["a".into()], ..Survey::default() });

    assert!(is_surveyed_path("a", &write, &survey));
    assert!(!is_surveyed_path("link", &write, &survey));
    assert!(!is_surveyed_path("a", &write, &Err(Fault::Stopped)));
    assert!(!is_surveyed_path("a", &operation_of(post_request()), &survey));
}

//! What enters the audit chain, and which changes to a history its verifier notices.

use melra_core::{
    adapter::{Fault, Verdict},
    audit::{
        self, BreakReason, Entry, ExportLine, Head, HistoryVerifier, Pruning, TrustAnchors,
        chain::{self, Hash, Hex, Position, StoredEntry},
    },
    evidence::{Finding, Item, Strength},
    store::Write,
    task::{
        approval::DenialReason,
        judgement::{self, Judge, Opinion},
        machine::Event,
        reconcile::{Applied, Resolution},
    },
    to_json,
};
use serde_json::{Value, json};
use uuid::Uuid;

use crate::fixture::*;

/// Checks that each stored receipt, certificate and decision is in the chain exactly once, with the right digest.
pub(crate) fn assert_all_is_chained(fixture: &TaskFixture) {
    let entries = fixture.store.iter().filter_map(|(key, value)| Entry::decode(StoredEntry::decode(key, value)?.entry));
    let mut chained: Vec<_> = entries.map(|entry| (entry.record_key(), entry.digest)).collect();
    chained.sort_by_key(|(key, _)| key.clone());
    // Two approvals within one millisecond are the same bytes.
    chained.dedup_by(|entry, previous| entry == previous && entry.0.starts_with("fact/"));

    let is_chained_record =
        |key: &str| ["receipt/", "certificate/", "fact/"].iter().any(|prefix| key.starts_with(prefix));
    let stored = fixture
        .store
        .iter()
        .filter(|(key, _)| is_chained_record(key))
        .map(|(key, value)| (key.clone(), Hash::of(value)));
    assert_eq!(chained, stored.collect::<Vec<_>>());
}

/// Where the fixture's chain ends.
fn chain_tip(fixture: &TaskFixture) -> Position {
    Position::of_tip(fixture.store.get(chain::TIP).map(Vec::as_slice)).unwrap()
}

/// The lines of the export, without its head.
fn export_lines(fixture: &TaskFixture) -> Vec<String> {
    let line = |(key, value): (&String, &Vec<u8>)| {
        let appended = StoredEntry::decode(key, value)?;
        let entry = Entry::decode(appended.entry).unwrap();
        serde_json::to_string(&ExportLine::new(appended, entry, fixture.store.get(&entry.record_key()).cloned())).ok()
    };
    fixture.store.iter().filter_map(line).collect()
}

/// The whole export: every line, and then the signed head.
fn export(fixture: &TaskFixture) -> Vec<String> {
    let head = Head::sign(chain_tip(fixture), &PlaintextVault).unwrap();
    [export_lines(fixture), vec![serde_json::to_string(&head).unwrap()]].concat()
}

/// A verifier that has been fed `lines`.
fn verifier_of(trusted: TrustAnchors, lines: &[String]) -> HistoryVerifier {
    let mut verifier = HistoryVerifier::new(trusted);
    for line in lines {
        verifier.check_text(line.as_bytes());
    }
    verifier
}

/// The reason and sequence number of the first break in `lines`, if there is one.
fn first_break_given(trusted: TrustAnchors, lines: &[String]) -> Option<(BreakReason, u64)> {
    verifier_of(trusted, lines).finish().broken.map(|broken| (broken.reason, broken.sequence))
}

fn first_break(lines: &[String]) -> Option<(BreakReason, u64)> {
    first_break_given(TrustAnchors::default(), lines)
}

fn parsed_lines(fixture: &TaskFixture) -> Vec<Value> {
    export_lines(fixture).iter().map(|line| serde_json::from_str(line).unwrap()).collect()
}

/// Checks that the history is sound, and returns the kinds of its entries, separated by spaces.
fn verified_entry_kinds(fixture: &TaskFixture) -> String {
    assert_eq!(first_break(&export(fixture)), None);
    parsed_lines(fixture).iter().map(|line| line["type"].as_str().unwrap()).collect::<Vec<_>>().join(" ")
}

/// The fixture of a change that an operator approved, whose answer was lost, and that an operator then resolved.
fn resolved_change() -> TaskFixture {
    let mut fixture = TaskFixture::new(merge(post_request(), json!({"goal": "café \u{202e}\u{7f}"})));
    fixture.send(fixture.approve_event()).unwrap();
    fixture.execute();
    fixture.send(faulted(Fault::Unknown("cut".into()), None)).unwrap();
    let resolution = Resolution { outcome: Applied::No, note: None, operator: "cli:bo".into() };
    fixture.send(Event::Resolved(resolution)).unwrap();
    fixture
}

#[test]
fn each_decision_and_proof_is_chained_once_and_a_superseded_certificate_stays() {
    let fixture = resolved_change();
    assert_eq!(verified_entry_kinds(&fixture), "approval receipt certificate resolution receipt certificate");
    let records: Vec<_> = parsed_lines(&fixture).into_iter().map(|mut line| line["record"].take()).collect();
    assert_eq!([&records[0]["approver"], &records[3]["operator"]], ["cli:ana", "cli:bo"]);
    assert_eq!([&records[2]["result"], &records[3]["outcome"]], ["RECOVERY_REQUIRED", "not-applied"]);
    assert_eq!(records[5], fixture.certificate());
    assert!(export_lines(&fixture)[5].contains(r"café \u202e\u007f"));

    let mut denied = TaskFixture::new(post_request());
    denied.send(Event::Denied { reason: DenialReason::Never, note: None, approver: "cli:ana".into() }).unwrap();
    assert_eq!(verified_entry_kinds(&denied), "denial certificate");
    assert_eq!(parsed_lines(&denied)[0]["record"]["target"], "https://shop.example/orders");

    let question = json!({"type": "semantic", "question": "good?"});
    let mut judged = TaskFixture::new(merge(post_request(), json!({"requiredEvidence": [question, question]})));
    judged.execute();
    judged.send(returned(Verdict::Succeeded)).unwrap();
    let open = Item::new("semantic", Strength::Semantic, Finding::Inconclusive("open".into()));
    judged.send(verified(Verdict::Succeeded, vec![open.clone(), open], Vec::new())).unwrap();
    for question in judged.task.notes.judgements.clone() {
        let verdict = judgement::Verdict::Yes;
        let judge = Judge::Operator("cli:bo".into());
        let opinion = Opinion { judgement_id: question.judgement_id, verdict, rationale: None, judge };
        judged.send(Event::Judged(opinion)).unwrap();
    }
    assert_eq!(verified_entry_kinds(&judged), "approval receipt certificate verdict verdict certificate");
}

#[test]
fn an_allowance_is_chained_without_its_secrets() {
    let allowance = json!({
        "id": Uuid::max(), "capability": "*", "target": "https://ana:private@shop.example/?k=private",
        "argsPrefix": ["push", "--token", "private"], "expiresAt": START, "used": 0,
        "renderDigest": "d", "channel": "in_band", "approver": "cli:ana", "decidedAt": START,
    });
    let allowance = serde_json::from_value(allowance).unwrap();
    let mut fixture = TaskFixture::new(post_request());
    fixture.apply(
        [audit::writes_for_allowance("/ws", &allowance), audit::writes_for_revocation("/ws", &allowance, "cli:bo")]
            .concat(),
    );
    assert_eq!(verified_entry_kinds(&fixture), "allowance revocation");
    assert!(!export_lines(&fixture).concat().contains("private"));
    assert_eq!(parsed_lines(&fixture)[0]["record"]["argsPrefix"][0], "push");
}

#[test]
fn each_kind_of_tampering_is_named_with_its_place() {
    use BreakReason::*;
    let whole = export(&resolved_change());
    let pick_lines = |indexes: &[usize]| indexes.iter().map(|index| whole[*index].clone()).collect::<Vec<_>>();
    let edit_line = |index: usize, old: &str, new: &str| {
        let mut lines = whole.clone();
        lines[index] = lines[index].replacen(old, new, 1);
        lines
    };
    let mut emptied = whole.clone();
    emptied[1] = format!("{}}}", whole[1].split_once(r#","record":"#).unwrap().0);
    for (tampering, lines, wanted) in [
        ("a record is edited", edit_line(0, "cli:ana", "cli:eve"), (Changed, 1)),
        ("it is backdated", edit_line(1, "2027", "2026"), (Changed, 2)),
        ("a member is slipped in", edit_line(1, "{", r#"{"note":"fine","#), (Changed, 2)),
        ("a line is dropped", pick_lines(&[0, 1, 3, 4, 5, 6]), (Missing, 3)),
        ("the last ones are dropped", pick_lines(&[0, 1, 2, 6]), (Missing, 4)),
        ("two are swapped", pick_lines(&[0, 2, 1, 3, 4, 5, 6]), (Reordered, 2)),
        ("one is repeated", pick_lines(&[0, 1, 1, 2, 3, 4, 5, 6]), (Reordered, 3)),
        ("the end is cut off", pick_lines(&[0, 1, 2]), (CutOff, 4)),
        ("it is empty", pick_lines(&[]), (CutOff, 1)),
        ("a line follows the head", pick_lines(&[0, 1, 2, 3, 4, 5, 6, 5]), (Unchained, 7)),
        ("a line is not JSON", edit_line(2, "{", ""), (Unreadable, 3)),
        ("a record is made to look pruned", emptied, (Deleted, 2)),
        ("the head is renumbered", edit_line(6, ":6", ":5"), (SignatureInvalid, 6)),
    ] {
        assert_eq!(first_break(&lines), Some(wanted), "{tampering}");
    }
}

#[test]
fn no_byte_of_a_line_can_change_unnoticed() {
    let line = export_lines(&resolved_change()).remove(0).into_bytes();
    for at in 0..line.len() {
        let mut changed = line.clone();
        let mut verifier = HistoryVerifier::new(TrustAnchors::default());
        changed[at] ^= 1;
        verifier.check_text(&changed);
        assert_eq!(verifier.finish().broken.unwrap().sequence, 1, "byte {at}");
    }
}

#[test]
fn a_kept_head_and_key_expose_a_history_that_is_sound_in_itself() {
    let mut fixture = TaskFixture::new(post_request());
    fixture.send(fixture.approve_event()).unwrap();
    let early = Head::sign(chain_tip(&fixture), &PlaintextVault).unwrap();
    let short = export(&fixture);
    let long = resolved_change();
    let trusting = |head, public_key| TrustAnchors { head: Some(head), public_key: Some(public_key) };
    let key = early.public_key;
    assert_eq!(first_break_given(trusting(chain_tip(&long), key), &short), Some((BreakReason::CutOff, 2)));
    assert_eq!(
        first_break_given(trusting(early.position(), key), &export(&long)),
        Some((BreakReason::HeadMismatch, 1))
    );
    assert_eq!(
        first_break_given(trusting(early.position(), Hex([7; 32])), &short),
        Some((BreakReason::KeyMismatch, 1))
    );
    let proven = verifier_of(trusting(early.position(), key), &short).finish();
    assert!(proven.ok && proven.not_proven.is_empty());
    assert_eq!(verifier_of(TrustAnchors::default(), &short).finish().not_proven.len(), 2);
}

#[test]
fn only_a_later_prune_that_names_its_task_excuses_an_absent_record() {
    let mut fixture = resolved_change();
    let pruning = |tasks| Pruning { operator: "cli:ana".into(), before: START, tasks, runs: Vec::new() };
    fixture.store.retain(|key, _| key.starts_with("chain"));
    fixture.apply(audit::writes_for_pruning(Uuid::max(), &pruning(Vec::new())));
    assert_eq!(first_break(&export(&fixture)), Some((BreakReason::Deleted, 1)));
    fixture.apply(audit::writes_for_pruning(Uuid::max(), &pruning(vec![fixture.task.id])));
    assert_eq!(first_break(&export(&fixture)), None);

    // An entry that follows the prune is not excused by it.
    let entry = StoredEntry::decode("chain/1", &fixture.store[&chain::key(2)]).unwrap().entry.to_vec();
    fixture.apply(vec![Write::Append { entry }]);
    assert_eq!(first_break(&export(&fixture)), Some((BreakReason::Deleted, 9)));
}

#[test]
fn an_export_of_format_1_verifies_and_is_written_the_same_again() {
    let all: Value = serde_json::from_str(include_str!("format-1.json")).unwrap();
    let sample: Vec<String> = serde_json::from_value(all["export"].clone()).unwrap();
    assert_eq!(first_break(&sample), None);
    let mut fixture = TaskFixture::new(post_request());
    let pruning = Pruning { operator: "cli:ana".into(), before: START, tasks: vec![fixture.task.id], runs: Vec::new() };
    fixture.apply(audit::writes_for_pruning(Uuid::max(), &pruning));
    assert_eq!(export(&fixture), sample);
    let digest = Hash::of(&to_json(&pruning));
    let link = chain_tip(&fixture).link;
    let stored = |key: &str| hex::encode(&fixture.store[key]);
    assert_eq!(stored("chain-tip"), format!("{:016x}{link}", 1));
    assert_eq!(stored("chain/000000000001"), format!("{link}{:016x}{}{digest}7072756e65", START.0, "f".repeat(64)));
    assert!(fixture.store.contains_key(&format!("fact/{}/{:.32}", Uuid::max(), digest.to_string())));
}

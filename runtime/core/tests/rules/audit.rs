//! What enters the chain, and what its verifier notices.

use melra_core::{
    adapter::{Fault, Verdict},
    audit::{
        self, Entry, Head, Kept, Line, Pruning, Reason, Verifier,
        chain::{self, Appended, Hash, Hex, Position},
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

use crate::bench::*;

/// Each stored receipt, certificate and decision is in the chain, once, as it is stored.
pub(crate) fn assert_all_is_chained(bench: &Bench) {
    let entries = bench.store.iter().filter_map(|(key, value)| Entry::decode(Appended::decode(key, value)?.entry));
    let mut chained: Vec<_> = entries.map(|entry| (entry.record_key(), entry.digest)).collect();
    chained.sort_by_key(|(key, _)| key.clone());
    // Two approvals within one millisecond are the same bytes.
    chained.dedup_by(|it, last| it == last && it.0.starts_with("fact/"));
    let is_proof = |key: &str| ["receipt/", "certificate/", "fact/"].iter().any(|prefix| key.starts_with(prefix));
    let stored = bench.store.iter().filter(|(key, _)| is_proof(key)).map(|(key, value)| (key.clone(), Hash::of(value)));
    assert_eq!(chained, stored.collect::<Vec<_>>());
}

fn tip(bench: &Bench) -> Position {
    Position::of_tip(bench.store.get(chain::TIP).map(Vec::as_slice)).unwrap()
}

/// The export, without its head.
fn lines(bench: &Bench) -> Vec<String> {
    let line = |(key, value): (&String, &Vec<u8>)| {
        let appended = Appended::decode(key, value)?;
        let entry = Entry::decode(appended.entry).unwrap();
        serde_json::to_string(&Line::new(appended, entry, bench.store.get(&entry.record_key()).cloned())).ok()
    };
    bench.store.iter().filter_map(line).collect()
}

fn export(bench: &Bench) -> Vec<String> {
    let head = Head::sign(tip(bench), &ClearVault).unwrap();
    [lines(bench), vec![serde_json::to_string(&head).unwrap()]].concat()
}

fn verifier_of(kept: Kept, lines: &[String]) -> Verifier {
    let mut verifier = Verifier::new(kept);
    lines.iter().for_each(|line| verifier.text(line.as_bytes()));
    verifier
}

fn verify_with(kept: Kept, lines: &[String]) -> Option<(Reason, u64)> {
    verifier_of(kept, lines).finish().broken.map(|broken| (broken.reason, broken.sequence))
}

fn verify(lines: &[String]) -> Option<(Reason, u64)> {
    verify_with(Kept::default(), lines)
}

fn parsed(bench: &Bench) -> Vec<Value> {
    lines(bench).iter().map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn kinds(bench: &Bench) -> String {
    assert_eq!(verify(&export(bench)), None);
    parsed(bench).iter().map(|line| line["type"].as_str().unwrap()).collect::<Vec<_>>().join(" ")
}

/// A change that an operator approved, whose answer was lost, and that the operator then settled.
fn resolved() -> Bench {
    let mut bench = Bench::new(with(post(), json!({"goal": "café \u{202e}\u{7f}"})));
    bench.send(bench.approval()).unwrap();
    bench.execute();
    bench.send(faulted(Fault::Unknown("cut".into()), None)).unwrap();
    let resolution = Resolution { outcome: Applied::No, note: None, operator: "cli:bo".into() };
    bench.send(Event::Resolved(resolution)).unwrap();
    bench
}

#[test]
fn each_decision_and_proof_is_chained_once_and_a_superseded_certificate_stays() {
    let bench = resolved();
    assert_eq!(kinds(&bench), "approval receipt certificate resolution receipt certificate");
    let records: Vec<_> = parsed(&bench).into_iter().map(|mut line| line["record"].take()).collect();
    assert_eq!([&records[0]["approver"], &records[3]["operator"]], ["cli:ana", "cli:bo"]);
    assert_eq!([&records[2]["result"], &records[3]["outcome"]], ["RECOVERY_REQUIRED", "not-applied"]);
    assert_eq!(records[5], bench.certificate());
    assert!(lines(&bench)[5].contains(r"café \u202e\u007f"));

    let mut denied = Bench::new(post());
    denied.send(Event::Denied { reason: DenialReason::Never, note: None, approver: "cli:ana".into() }).unwrap();
    assert_eq!(kinds(&denied), "denial certificate");
    assert_eq!(parsed(&denied)[0]["record"]["target"], "https://shop.example/orders");

    let question = json!({"type": "semantic", "question": "good?"});
    let mut judged = Bench::new(with(post(), json!({"requiredEvidence": [question, question]})));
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
    assert_eq!(kinds(&judged), "approval receipt certificate verdict verdict certificate");
}

#[test]
fn an_allowance_is_chained_without_its_secrets() {
    let allowance = json!({
        "id": Uuid::max(), "capability": "*", "target": "https://ana:private@shop.example/?k=private",
        "argsPrefix": ["push", "--token", "private"], "expiresAt": START, "used": 0,
        "renderDigest": "d", "channel": "in_band", "approver": "cli:ana", "decidedAt": START,
    });
    let allowance = serde_json::from_value(allowance).unwrap();
    let mut bench = Bench::new(post());
    bench.apply([audit::of_allowance("/ws", &allowance), audit::of_revocation("/ws", &allowance, "cli:bo")].concat());
    assert_eq!(kinds(&bench), "allowance revocation");
    assert!(!lines(&bench).concat().contains("private"));
    assert_eq!(parsed(&bench)[0]["record"]["argsPrefix"][0], "push");
}

#[test]
fn each_kind_of_tampering_is_named_with_its_place() {
    use Reason::*;
    let whole = export(&resolved());
    let picked = |places: &[usize]| places.iter().map(|at| whole[*at].clone()).collect::<Vec<_>>();
    let edited = |at: usize, old: &str, new: &str| {
        let mut lines = whole.clone();
        lines[at] = lines[at].replacen(old, new, 1);
        lines
    };
    let mut emptied = whole.clone();
    emptied[1] = format!("{}}}", whole[1].split_once(r#","record":"#).unwrap().0);
    for (story, lines, wanted) in [
        ("a record is edited", edited(0, "cli:ana", "cli:eve"), (Changed, 1)),
        ("it is backdated", edited(1, "2027", "2026"), (Changed, 2)),
        ("a member is slipped in", edited(1, "{", r#"{"note":"fine","#), (Changed, 2)),
        ("a line is dropped", picked(&[0, 1, 3, 4, 5, 6]), (Missing, 3)),
        ("the last ones are dropped", picked(&[0, 1, 2, 6]), (Missing, 4)),
        ("two are swapped", picked(&[0, 2, 1, 3, 4, 5, 6]), (Reordered, 2)),
        ("one is repeated", picked(&[0, 1, 1, 2, 3, 4, 5, 6]), (Reordered, 3)),
        ("the end is cut off", picked(&[0, 1, 2]), (CutOff, 4)),
        ("it is empty", picked(&[]), (CutOff, 1)),
        ("a line follows the head", picked(&[0, 1, 2, 3, 4, 5, 6, 5]), (Unchained, 7)),
        ("a line is not JSON", edited(2, "{", ""), (Unreadable, 3)),
        ("a record is made to look pruned", emptied, (Deleted, 2)),
        ("the head is renumbered", edited(6, ":6", ":5"), (SignatureInvalid, 6)),
    ] {
        assert_eq!(verify(&lines), Some(wanted), "{story}");
    }
}

#[test]
fn no_byte_of_a_line_can_change_unnoticed() {
    let line = lines(&resolved()).remove(0).into_bytes();
    for at in 0..line.len() {
        let mut changed = line.clone();
        let mut verifier = Verifier::new(Kept::default());
        changed[at] ^= 1;
        verifier.text(&changed);
        assert_eq!(verifier.finish().broken.unwrap().sequence, 1, "byte {at}");
    }
}

#[test]
fn a_kept_head_and_key_expose_a_history_that_is_sound_in_itself() {
    let mut bench = Bench::new(post());
    bench.send(bench.approval()).unwrap();
    let early = Head::sign(tip(&bench), &ClearVault).unwrap();
    let short = export(&bench);
    let long = resolved();
    let kept = |head, public_key| Kept { head: Some(head), public_key: Some(public_key) };
    let key = early.public_key;
    assert_eq!(verify_with(kept(tip(&long), key), &short), Some((Reason::CutOff, 2)));
    assert_eq!(verify_with(kept(early.position(), key), &export(&long)), Some((Reason::HeadMismatch, 1)));
    assert_eq!(verify_with(kept(early.position(), Hex([7; 32])), &short), Some((Reason::KeyMismatch, 1)));
    let proven = verifier_of(kept(early.position(), key), &short).finish();
    assert!(proven.ok && proven.not_proven.is_empty());
    assert_eq!(verifier_of(Kept::default(), &short).finish().not_proven.len(), 2);
}

#[test]
fn only_a_later_prune_that_names_its_task_excuses_an_absent_record() {
    let mut bench = resolved();
    let pruning = |tasks| Pruning { operator: "cli:ana".into(), before: START, tasks, runs: Vec::new() };
    bench.store.retain(|key, _| key.starts_with("chain"));
    bench.apply(audit::of_pruning(Uuid::max(), &pruning(Vec::new())));
    assert_eq!(verify(&export(&bench)), Some((Reason::Deleted, 1)));
    bench.apply(audit::of_pruning(Uuid::max(), &pruning(vec![bench.task.id])));
    assert_eq!(verify(&export(&bench)), None);
    bench.apply(vec![Write::Append {
        entry: Appended::decode("chain/1", &bench.store[&chain::key(2)]).unwrap().entry.into(),
    }]);
    assert_eq!(verify(&export(&bench)), Some((Reason::Deleted, 9)));
}

#[test]
fn an_export_of_format_1_verifies_and_is_written_the_same_again() {
    let all: Value = serde_json::from_str(include_str!("format-1.json")).unwrap();
    let kept: Vec<String> = serde_json::from_value(all["export"].clone()).unwrap();
    assert_eq!(verify(&kept), None);
    let mut bench = Bench::new(post());
    let pruning = Pruning { operator: "cli:ana".into(), before: START, tasks: vec![bench.task.id], runs: Vec::new() };
    bench.apply(audit::of_pruning(Uuid::max(), &pruning));
    assert_eq!(export(&bench), kept);
    let digest = Hash::of(&to_json(&pruning));
    let link = tip(&bench).link;
    let stored = |key: &str| hex::encode(&bench.store[key]);
    assert_eq!(stored("chain-tip"), format!("{:016x}{link}", 1));
    assert_eq!(stored("chain/000000000001"), format!("{link}{:016x}{}{digest}7072756e65", START.0, "f".repeat(64)));
    assert!(bench.store.contains_key(&format!("fact/{}/{:.32}", Uuid::max(), digest.to_string())));
}

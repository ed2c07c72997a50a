//! Tests memory's rules: how its operations are classified, which words find which, ranking, and retention.

use melra_core::{
    id::MemoryId,
    memory::{
        IndexEntry, MemoryRecord, Query, Ranking, RecordProfile, RemovalCounts, ScopeChange, ScopeHead, Score,
        StoredRecord,
    },
    operation::{MemoryOp, Operation},
    policy::MemoryRetention,
    request::Request,
    time::Timestamp,
};
use serde_json::{Value, json};
use uuid::Uuid;

use crate::fixture::{START, TaskFixture, merge, request_for};

const ID: &str = "00000000-0000-4000-8000-000000000001";
const DAY_MS: i64 = 86_400_000;

fn memory_request(fields: Value) -> Value {
    request_for(merge(json!({"kind": "memory"}), fields))
}

/// The fields of a `put` that stores `value`.
fn put_fields(value: &str, extra_fields: Value) -> Value {
    merge(json!({"value": value}), extra_fields)
}

/// The record that a `put` with `fields` makes. Its id is `number`.
fn new_record(number: usize, fields: Value) -> MemoryRecord {
    let request = Request::read(memory_request(merge(json!({"action": "put", "key": "_"}), fields))).unwrap();
    let Operation::Memory(MemoryOp::Put(put)) = request.operation else { panic!("not a put") };
    MemoryRecord::from_put(&put, MemoryId(Uuid::from_u128(number as u128)), START).0
}

/// Ranks `records`, and gives each result as the number in its id.
fn rank(records: &[MemoryRecord], query: &str) -> Vec<(usize, Score)> {
    let query = Query::new(query);
    let profiles = records.iter().map(RecordProfile::with_terms).collect::<Vec<_>>();
    let mut ranking = Ranking::new(&query, START);
    for (profile, terms) in &profiles {
        ranking.consider(profile, terms);
    }
    ranking.into_best(20).into_iter().map(|(id, score)| (id.0.as_u128() as usize, score)).collect()
}

/// Makes a record from each of `notes` and ranks them. Each result is given as its index in `notes`.
fn search(notes: &[Value], query: &str) -> Vec<(usize, Score)> {
    let records: Vec<_> = notes.iter().enumerate().map(|(index, fields)| new_record(index, fields.clone())).collect();
    rank(&records, query)
}

fn result_order(results: &[(usize, Score)]) -> Vec<usize> {
    results.iter().map(|(index, _)| *index).collect()
}

#[test]
fn each_action_has_its_target_risk_and_default_evidence() {
    let approval = "explicit_approval_required";
    for (fields, target, decision) in [
        (json!({"action": "put", "key": "k", "value": ""}), "workspace:put:k".into(), format!("medium {approval}")),
        (
            json!({"action": "put", "key": "k", "value": "", "id": ID, "scope": "user"}),
            format!("user:put:{ID}"),
            format!("medium {approval}"),
        ),
        (json!({"action": "search", "query": "q"}), "workspace:search:*".into(), "low read_only_operation".into()),
        (json!({"action": "list", "scope": "task"}), "task:list:*".into(), "low read_only_operation".into()),
        (json!({"action": "delete", "id": ID}), format!("workspace:delete:{ID}"), format!("high {approval}")),
        (json!({"action": "clear"}), "workspace:clear:*".into(), "high mutation_requires_evidence".into()),
    ] {
        let task = TaskFixture::new(memory_request(fields.clone())).task;
        assert_eq!(task.capability, format!("memory.{}", fields["action"].as_str().unwrap()));
        assert_eq!((task.target, format!("{} {}", task.decision.risk, task.decision.reason)), (target, decision));
    }
}

#[test]
fn what_could_never_run_is_refused_at_planning() {
    for (fields, refusal) in [
        (json!({"action": "put", "key": "k"}), "memory_put_requires_key_and_value"),
        (json!({"action": "put", "value": "v"}), "memory_put_requires_key_and_value"),
        (json!({"action": "search"}), "memory_search_requires_query"),
        (json!({"action": "delete", "key": "k"}), "memory_delete_requires_id"),
        (json!({"action": "list", "limit": 101}), "invalid_arguments: operation.limit"),
        (json!({"action": "put", "confidence": 1.1}), "invalid_arguments: operation.confidence"),
        (json!({"action": "put", "sequence": -1}), "invalid_arguments: operation.sequence"),
        (json!({"action": "put", "tags": [""]}), "invalid_arguments: operation.tags[0]"),
        (json!({"action": "put", "expiresAt": "soon"}), "invalid_arguments: operation.expiresAt"),
        (json!({"action": "put", "value": "é".repeat(200_001)}), "invalid_arguments: operation.value"),
    ] {
        let error = Request::read(memory_request(fields)).unwrap_err().to_string();
        assert!(error.starts_with(refusal), "{error}");
    }
}

#[test]
fn a_query_finds_its_words_however_they_are_written() {
    for (text, query, found) in [
        ("Le café de Zoë", "CAFE zoe", true),
        ("cafe\u{301}", "café", true),
        ("Straße in Łódź", "lodz", true),
        ("Straße", "STRASSE", true),
        ("İstanbul", "istanbul", true),
        ("Сервер перезапущен", "сервер", true),
        ("ΟΔΟΣ", "οδός", true),
        ("كَتَبَ", "كتب", true),
        ("हिन्दी भाषा", "हिन्दी", true),
        ("काम", "कम", false),
        ("数据库连接超时", "连接", true),
        ("数据库连接超时", "库", true),
        ("数据库连接超时", "数学", false),
        ("東京でデプロイする", "ﾃﾞﾌﾟﾛｲ", true),
        ("使用Redis缓存", "redis", true),
        ("서버를 다시 시작", "서버", true),
        ("ฐานข้อมูลล่ม", "ข้อมูล", true),
        ("ship it🚀", "🚀", true),
        ("parseHTTPResponse()", "http", true),
        ("max_file_bytes", "maxFileBytes", true),
        ("JavaScript", "javascript", true),
        ("javascript", "JavaScript", true),
        ("src/store/view.rs", "view", true),
        ("utf8Decode", "decode", true),
        ("three URLs", "url", true),
        ("policies", "policy", true),
        ("cookies", "cookie", true),
        ("branches", "branch", true),
        ("classes", "class", true),
        ("build17", "build18", false),
        ("concatenate", "cat", false),
        ("anything", "?! _", false),
        ("", "", false),
    ] {
        assert_eq!(!search(&[json!({"value": text})], query).is_empty(), found, "{query} in {text}");
    }
}

#[test]
fn keys_and_tags_are_searched_but_no_phrase_spans_two_of_them() {
    let notes = [
        put_fields("blue", json!({"key": "green"})),
        put_fields("blue green", json!({})),
        put_fields("", json!({"tags": ["Green"]})),
    ];
    let found = search(&notes, "blue, green");
    let phrases: Vec<_> = found.iter().map(|(index, score)| (*index, score.score_breakdown.phrase)).collect();
    assert_eq!(phrases, [(1, 1.0), (0, 0.0), (2, 0.0)]);
}

#[test]
fn rare_words_and_short_records_weigh_more() {
    let values = ["deploy one", "deploy two", "canary three", "a canary among very many other words", "deploy six"];
    let found = search(&values.map(|value| json!({"value": value})), "deploy canary");
    assert_eq!(result_order(&found), [2, 0, 1, 4, 3]);
    // With five records of 3 words on average: ln(1 + 2.5/3.5) / ln(1 + 3.5/2.5).
    assert_eq!(found[1].1.score_breakdown.lexical, 0.615666);
}

#[test]
fn the_score_weighs_words_phrase_confidence_freshness_and_speaker() {
    let mut old = new_record(0, put_fields("release notes", json!({"confidence": 0.5, "speaker": "Zoë"})));
    old.updated_at = Timestamp(START.0 - 30 * DAY_MS);
    let score = |query| rank(std::slice::from_ref(&old), query)[0].1.score;
    assert_eq!([score("release notes"), score("notes release"), score("zoe's release")], [0.89, 0.73, 0.83]);
}

#[test]
fn a_near_duplicate_gives_way_to_something_new() {
    let values = [
        "the cache is flushed every night",
        "the cache is flushed every evening",
        "we sized that cache for two gigabytes",
    ];
    let found = search(&values.map(|value| json!({"value": value})), "cache");
    let penalties: Vec<_> =
        found.iter().map(|(index, score)| (*index, score.score_breakdown.diversity_penalty)).collect();
    assert_eq!(penalties, [(0, 0.0), (2, 0.0), (1, 0.178571)]);
}

#[test]
fn a_match_brings_its_neighbours_within_two_turns() {
    let turn = |value, episode, sequence| put_fields(value, json!({"episodeId": episode, "sequence": sequence}));
    let notes = [
        turn("far", "a", 8),
        turn("before", "a", 3),
        turn("port", "a", 5),
        turn("8080", "a", 6),
        turn("other", "b", 6),
    ];
    let context: Vec<_> =
        search(&notes, "port").iter().map(|(index, score)| (*index, score.score_breakdown.context)).collect();
    assert_eq!(context, [(2, 0.0), (3, 0.39), (1, 0.195)]);
}

/// The entry of a record that expired, or was superseded, so long before `START`.
fn index_entry(position: u64, expired_ms_ago: Option<i64>, superseded_ms_ago: Option<i64>) -> IndexEntry {
    let ago = |ms: i64| Timestamp(START.0 - ms);
    let id = MemoryId(Uuid::from_u128(position.into()));
    IndexEntry { id, position, expires_at: expired_ms_ago.map(ago), superseded_at: superseded_ms_ago.map(ago) }
}

#[test]
fn retention_counts_from_the_end_of_a_record_and_by_its_first_cause() {
    let month = 30 * DAY_MS;
    let ended = [
        index_entry(1, Some(month), None),
        index_entry(2, Some(month - 1), None),
        index_entry(3, Some(5), Some(month)),
        index_entry(4, None, Some(1)),
    ];
    for (max_age_days, expired, superseded) in [(30, 1, 1), (0, 2, 2), (u64::MAX, 0, 0)] {
        let mut change = ScopeChange::new(ScopeHead { revision: 9, changed_at: START, ..ScopeHead::EMPTY }, START);
        change.remove_aged(&ended, MemoryRetention { max_age_days, max_per_scope: 0 });
        assert_eq!(change.removal_counts(), RemovalCounts { expired, superseded, evicted: 0 }, "{max_age_days} days");
    }
}

#[test]
fn the_live_count_follows_the_clock_both_ways() {
    let expiring = index_entry(3, Some(5), None);
    let earlier = Timestamp(START.0 - 10);
    let mut forward =
        ScopeChange::new(ScopeHead { revision: 9, changed_at: earlier, live_count: 4, eviction_floor: 0 }, START);
    forward.recount(expiring);
    assert_eq!(forward.head().live_count, 3);
    let mut back = ScopeChange::new(ScopeHead { eviction_floor: 5, ..forward.head() }, earlier);
    back.recount(expiring);
    assert_eq!((back.head().live_count, back.head().eviction_floor), (4, 2));
}

#[test]
fn a_stored_note_keeps_its_format() {
    let stored = json!({"place": 7, "supersededAt": "2026-01-03T00:00:00.000Z", "record": {
        "id": ID, "scope": "user", "key": "k", "value": "v", "source": "s", "confidence": 0.5, "tags": ["t"],
        "speaker": "Ana", "episodeId": "e", "sequence": 1, "expiresAt": "2027-01-01T00:00:00.000Z", "supersedesId": ID,
        "supersededBy": ID, "createdAt": "2026-01-01T00:00:00.000Z", "updatedAt": "2026-01-02T00:00:00.000Z",
    }});
    assert_eq!(json!(serde_json::from_value::<StoredRecord>(stored.clone()).unwrap()), stored);
}

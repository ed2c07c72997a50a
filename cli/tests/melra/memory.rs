//! Tests of the memory adapter, through the real binary.

use serde_json::{Value, json};

use crate::support::{requests::*, *};

/// Builds the request for a memory action with these further fields.
fn memory_request(action: &str, fields: Value) -> Value {
    task_request(merge(json!({"kind": "memory", "action": action}), fields))
}

/// Runs a request that must succeed, and returns its output without the `execution` field.
#[track_caller]
fn run_expecting_success(agent: &McpClient, request: &Value) -> Value {
    let mut reply = agent.run(request);
    assert_eq!(reply["task"]["status"], "verified_success", "{reply}");
    reply["output"].as_object_mut().unwrap().remove("execution");
    reply["output"].take()
}

#[test]
fn a_note_outlives_its_server_and_comes_back_with_its_score() {
    let fixture = Fixture::new();
    let agent = fixture.serve();

    let stored = run_expecting_success(
        &agent,
        &memory_request("put", json!({"key": "tests", "value": "Run the tests with cargo"})),
    );
    let expected = json!({
        "stored": true, "id": stored["id"], "scope": "workspace", "key": "tests", "tags": [], "speaker": null,
        "episodeId": null, "sequence": null, "expiresAt": null, "supersedesId": null, "redactions": [],
        "compacted": {"expired": 0, "superseded": 0, "evicted": 0},
    });
    assert_eq!(stored, expected);
    agent.kill();

    let agent = fixture.serve();
    let task = agent.plan(&memory_request("search", json!({"query": "how do I run a test?", "key": "ignored"})));
    assert_eq!(sorted_keys(&task["request"]["operation"]), "action includeSuperseded kind limit query scope");
    let found = agent.execute(&task)["output"].take();
    let record = &found["memories"][0];
    assert_eq!((&found["candidateCount"], as_str(&found["ranking"])), (&json!(1), "melra-hybrid-v2"));
    assert_eq!((as_str(&record["value"]), as_str(&record["source"])), ("Run the tests with cargo", "mcp-client"));
    assert_eq!(
        sorted_keys(record),
        "confidence createdAt id key scope score scoreBreakdown source tags updatedAt value"
    );
    assert_eq!(
        sorted_keys(&record["scoreBreakdown"]),
        "confidence context diversityPenalty freshness lexical phrase speaker"
    );
    assert!(!fixture.inspect(&task).to_string().contains("with cargo"));
}

#[test]
fn melra_checks_for_itself_that_a_deleted_record_is_gone() {
    let fixture = Fixture::new();
    let agent = fixture.serve();

    let id = run_expecting_success(&agent, &memory_request("put", json!({"key": "k", "value": "v", "scope": "user"})))
        ["id"]
        .take();
    assert_contains(
        as_str(&agent.plan(&memory_request("delete", json!({"id": id})))["warning"]),
        "memory_scope_mismatch",
    );

    let delete = memory_request("delete", json!({"id": id, "scope": "user"}));
    let reply = agent.run(&delete);
    assert_eq!(reply["task"]["kernelChecks"], json!([{"type": "memory_absent", "id": id, "scope": "user"}]));
    let checked = &reply["receipt"]["kernelEvidence"][0];
    assert_eq!((as_str(&checked["type"]), &checked["passed"]), ("memory_absent", &json!(true)));
    assert_eq!(agent.run(&delete)["task"]["status"], "partial");
}

#[test]
fn puts_from_several_processes_all_land_once_and_each_sees_them_all() {
    let fixture = Fixture::new();
    let agents = [(); 3].map(|()| fixture.serve());

    let search = memory_request("search", json!({"query": "shared", "limit": 100}));
    for agent in &agents {
        assert_eq!(run_expecting_success(agent, &search)["candidateCount"], 0);
    }

    let put = |number: usize| memory_request("put", json!({"key": "shared", "value": format!("{number:02}")}));
    let mut planned = Vec::new();
    for (agent, number) in agents.iter().cycle().zip(0..60) {
        planned.push((agent, agent.plan(&put(number))));
    }
    for reply in execute_concurrently(&planned) {
        assert_eq!(reply["task"]["status"], "verified_success");
    }

    for agent in &agents {
        let found = run_expecting_success(agent, &search);
        let mut values: Vec<_> =
            found["memories"].as_array().unwrap().iter().map(|record| as_str(&record["value"])).collect();
        values.sort_unstable();
        assert_eq!(values, (0..60).map(|number| format!("{number:02}")).collect::<Vec<_>>());
    }
}

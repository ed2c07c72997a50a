//! Memory through the real binary.

use serde_json::{Value, json};

use crate::support::{requests::*, *};

fn memory(action: &str, fields: Value) -> Value {
    request(with(json!({"kind": "memory", "action": action}), fields))
}

#[track_caller]
fn done(agent: &Client, request: &Value) -> Value {
    let mut reply = agent.run(request);
    assert_eq!(reply["task"]["status"], "verified_success", "{reply}");
    reply["output"].as_object_mut().unwrap().remove("execution");
    reply["output"].take()
}

#[test]
fn a_note_outlives_its_server_and_comes_back_with_its_score() {
    let site = Site::new();
    let agent = site.serve();
    let stored = done(&agent, &memory("put", json!({"key": "tests", "value": "Run the tests with cargo"})));
    let expected = json!({
        "stored": true, "id": stored["id"], "scope": "workspace", "key": "tests", "tags": [], "speaker": null,
        "episodeId": null, "sequence": null, "expiresAt": null, "supersedesId": null, "redactions": [],
        "compacted": {"expired": 0, "superseded": 0, "evicted": 0},
    });
    assert_eq!(stored, expected);
    agent.kill();

    let agent = site.serve();
    let task = agent.plan(&memory("search", json!({"query": "how do I run a test?", "key": "ignored"})));
    assert_eq!(keys(&task["request"]["operation"]), "action includeSuperseded kind limit query scope");
    let found = agent.execute(&task)["output"].take();
    let record = &found["memories"][0];
    assert_eq!((&found["candidateCount"], text(&found["ranking"])), (&json!(1), "melra-hybrid-v2"));
    assert_eq!((text(&record["value"]), text(&record["source"])), ("Run the tests with cargo", "mcp-client"));
    assert_eq!(keys(record), "confidence createdAt id key scope score scoreBreakdown source tags updatedAt value");
    assert_eq!(keys(&record["scoreBreakdown"]), "confidence context diversityPenalty freshness lexical phrase speaker");
    assert!(!site.inspect(&task).to_string().contains("with cargo"));
}

#[test]
fn melra_checks_for_itself_that_a_deleted_record_is_gone() {
    let site = Site::new();
    let agent = site.serve();
    let id = done(&agent, &memory("put", json!({"key": "k", "value": "v", "scope": "user"})))["id"].take();
    assert_has(text(&agent.plan(&memory("delete", json!({"id": id})))["warning"]), "memory_scope_mismatch");
    let delete = memory("delete", json!({"id": id, "scope": "user"}));
    let reply = agent.run(&delete);
    assert_eq!(reply["task"]["kernelChecks"], json!([{"type": "memory_absent", "id": id, "scope": "user"}]));
    let checked = &reply["receipt"]["kernelEvidence"][0];
    assert_eq!((text(&checked["type"]), &checked["passed"]), ("memory_absent", &json!(true)));
    assert_eq!(agent.run(&delete)["task"]["status"], "partial");
}

#[test]
fn puts_from_several_processes_all_land_once_and_each_sees_them_all() {
    let site = Site::new();
    let agents = [(); 3].map(|()| site.serve());
    let search = memory("search", json!({"query": "shared", "limit": 100}));
    agents.iter().for_each(|agent| assert_eq!(done(agent, &search)["candidateCount"], 0));
    let put = |number: usize| memory("put", json!({"key": "shared", "value": format!("{number:02}")}));
    let planned: Vec<_> = agents.iter().cycle().zip(0..60).map(|(agent, at)| (agent, agent.plan(&put(at)))).collect();
    let calls: Vec<_> = planned.iter().map(|(agent, task)| (agent, agent.begin_execute(task))).collect();
    for (agent, call) in calls {
        assert_eq!(agent.reply(call).unwrap()["task"]["status"], "verified_success");
    }
    for agent in &agents {
        let found = done(agent, &search);
        let mut values: Vec<_> = found["memories"].as_array().unwrap().iter().map(|it| text(&it["value"])).collect();
        values.sort_unstable();
        assert_eq!(values, (0..60).map(|number| format!("{number:02}")).collect::<Vec<_>>());
    }
}

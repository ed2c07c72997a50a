//! Tests of the HTTP read API and its event stream.

use super::*;

/// Returns the id of each record in a JSON array.
fn ids_of(tasks: &Value) -> Vec<&str> {
    tasks.as_array().unwrap().iter().map(id_of).collect()
}

/// Plans a workflow of these nodes, and returns the run.
fn plan_run(server: &TestServer, nodes: Value) -> Value {
    server.call("melra_workflow_plan", json!({"definition": workflow_definition(nodes)}))
}

/// Advances a run until it is blocked or has ended, and returns the run.
fn advance_run(server: &TestServer, run: &Value) -> Value {
    server.call("melra_workflow_advance", json!({"workflowId": run["id"], "until": "blocked"}))["run"].take()
}

/// Plans a run that reads, then needs approval for a write that has a compensation.
fn plan_run_with_approval(server: &TestServer) -> Value {
    let nodes = json!([
        {"id": "look", "type": "operation", "request": system_info()},
        {"id": "save", "type": "operation", "dependsOn": ["look"], "request": file_write("out", "sealed words")},
        {"id": "undo", "type": "compensation", "forNodeId": "save", "request": file_write("out", "")},
    ]);
    plan_run(server, nodes)
}

#[test]
fn tasks_are_listed_newest_first_in_pages() {
    let fixture = Fixture::new();
    let server = TestServer::start(&fixture);

    let plan = |n: usize| {
        server.call("melra_plan", if n.is_multiple_of(2) { system_info() } else { file_write("note", &n.to_string()) })
    };
    let mut planned: Vec<_> = (0..55).map(plan).collect();
    planned.sort_by_key(|task| std::cmp::Reverse((as_str(&task["updatedAt"]).to_owned(), id_of(task).to_owned())));
    let newest_first: Vec<_> = planned.iter().map(id_of).collect();

    let first = server.get("/api/tasks");
    assert_eq!(ids_of(&first["tasks"]), newest_first[..50]);
    let rest = server.get(&format!("/api/tasks?before={}", as_str(&first["next"])));
    assert_eq!((ids_of(&rest["tasks"]), rest.get("next")), (newest_first[50..].to_vec(), None));
    for (limit, length) in [("0", 1), ("-3", 1), ("7", 7), ("99999999999999999999", 55), ("many", 50)] {
        assert_eq!(ids_of(&server.get(&format!("/api/tasks?limit={limit}"))["tasks"]).len(), length, "{limit}");
    }

    let waiting = server.get("/api/tasks?status=awaiting_approval,failed,awaiting_approval");
    assert_eq!((ids_of(&waiting["tasks"]).len(), &waiting["counts"]["planned"]), (27, &json!(28)));
    assert_eq!(waiting["approvalPendingIds"], json!(ids_of(&waiting["tasks"])));
    let listed = &waiting["tasks"][0];
    assert_eq!((as_str(&listed["capability"]), as_str(&listed["target"])), ("file.write", "note"));
    for query in ["status=sleeping", "before=yesterday"] {
        assert_eq!(
            server.request(&format!("GET /api/tasks?{query}")).send().status_and_error(),
            "400 invalid_arguments"
        );
    }
}

#[test]
fn attention_is_counted_over_the_whole_store_as_the_servers_mode_sees_it() {
    let fixture = Fixture::new();
    let server = TestServer::start(&fixture);

    let enforced = TestServer::start_with_arguments(&fixture, &["serve", "--http", "--mode", "enforced"]);
    let unmet = json!({"requiredEvidence": [{"type": "file_exists", "path": "absent"}]});
    let partial = server.call("melra_plan", merge(file_write("done", ""), unmet));
    assert_eq!(server.call("melra_execute", execute_arguments(&partial))["task"]["status"], "partial");
    advance_run(&server, &plan_run_with_approval(&server));
    let [decided, undecided] = ["a", "b"].map(|path| server.call("melra_plan", file_write(path, "")));
    fixture.run_melra(&["approve", id_of(&decided), "--yes"]).expect_json(0);

    let count = |server: &TestServer| server.get("/api/tasks?limit=1")["attentionCount"].take();
    assert_eq!((count(&server), count(&enforced)), (json!(3), json!(4)));

    let is_pending =
        |server: &TestServer| server.get("/api/tasks")["approvalPendingIds"].to_string().contains(id_of(&decided));
    assert_eq!((is_pending(&server), is_pending(&enforced)), (false, true));
    let state = |server: &TestServer, task| server.get(&format!("/api/tasks/{}/approval-state", id_of(task)));
    let open =
        json!({"expiresAt": undecided["approval"]["expiresAt"], "decision": null, "unusable": false, "step": false});
    assert_eq!(state(&server, &undecided), open);
    assert_eq!(state(&server, &decided)["decision"]["approver"], "cli:operator");
    let in_band = state(&enforced, &decided);
    assert_eq!((&in_band["decision"], &in_band["unusable"]), (&Value::Null, &json!(true)));

    server.call("melra_execute", json!({"taskId": decided["id"]}));
    assert_eq!((count(&server), count(&enforced)), (json!(3), json!(3)));
}

#[test]
fn a_task_is_shown_as_the_tools_show_it() {
    let fixture = Fixture::new();
    let server = TestServer::start(&fixture);

    assert_eq!(server.get("/api/capabilities"), server.call("melra_capabilities", json!({})));
    let task = server.call("melra_plan", file_write("note", "sent"));
    let path = format!("/api/tasks/{}", id_of(&task));
    let selector = json!({"taskId": task["id"]});
    assert_eq!(server.get(&format!("{path}/receipts")), json!({"receipts": []}));

    server.call("melra_execute", execute_arguments(&task));
    let more = json!({"capability": "file.write", "target": "note"});
    assert_eq!(server.get(&path), merge(server.call("melra_task_status", selector.clone()), more));
    assert_eq!(server.get(&format!("{path}/receipts")), server.call("melra_receipt", selector));
    assert_eq!(
        server.get(&format!("/api/tasks/{}/preview", id_of(&server.call("melra_plan", system_info())))),
        json!({})
    );

    for unknown in ["00000000-0000-4000-8000-000000000000", "%2e%2e"] {
        let refusal = |path: String| server.request(&format!("GET /api/{path}")).send().status_and_error();
        for part in ["", "/receipts", "/approval-state", "/preview"] {
            assert_eq!(refusal(format!("tasks/{unknown}{part}")), "404 task_not_found");
        }
        for part in ["", "/events", "/stream", "/graph"] {
            assert_eq!(refusal(format!("workflows/{unknown}{part}")), "404 workflow_not_found");
        }
    }
}

#[test]
fn no_reply_carries_a_phrase() {
    let fixture = Fixture::new();
    let server = TestServer::start(&fixture);

    let run = advance_run(&server, &plan_run_with_approval(&server));
    let challenge = &run["nodes"]["save"]["approval"];
    let step = as_str(&challenge["taskId"]);
    let path = format!("workflows/{}", id_of(&run));
    let mut stream = server.request(&format!("GET /api/{path}/stream")).send_streaming();
    let mut replies = vec![(0..run["stateVersion"].as_u64().unwrap()).map(|_| stream.next_frame()).collect::<String>()];
    let paths = ["tasks", &format!("tasks/{step}"), "workflows", &path, &format!("{path}/events")];
    replies.extend(paths.map(|path| server.get(&format!("/api/{path}")).to_string()));

    for reply in replies {
        assert_contains(&reply, as_str(&challenge["approvalId"]));
        assert!(!reply.contains(as_str(&challenge["phrase"])), "{reply}");
    }

    let state = json!({
        "expiresAt": challenge["expiresAt"], "decision": null, "unusable": false, "step": true,
        "workflowId": run["id"], "workflowStatus": "awaiting_approval", "named": true, "compensation": false,
    });
    assert_eq!(server.get(&format!("/api/tasks/{step}/approval-state")), state);
    let nodes = json!([
        {"id": "look", "type": "operation", "dependsOn": []},
        {"id": "save", "type": "operation", "dependsOn": ["look"]},
        {"id": "undo", "type": "compensation", "dependsOn": [], "forNodeId": "save"},
    ]);
    assert_eq!(server.get(&format!("/api/{path}/graph")), json!({"nodes": nodes}));
}

#[test]
fn a_stream_gives_past_events_then_those_of_any_process() {
    let fixture = Fixture::new();
    let server = TestServer::start(&fixture);

    let run = plan_run_with_approval(&server);
    let path = format!("/api/workflows/{}", id_of(&run));
    let frames = |after: u64| {
        let events = server.get(&format!("{path}/events?after={after}"))["events"].take();
        events
            .as_array()
            .unwrap()
            .iter()
            .map(|event| format!("id: {}\ndata: {event}", event["sequence"]))
            .collect::<Vec<_>>()
    };

    let mut stream = server.anonymous_request(&format!("GET {path}/stream?token={}", server.token)).send_streaming();
    let past = frames(0);
    assert_starts_with(&past[0], "id: 1\n");
    for frame in &past {
        assert_eq!(&stream.next_frame(), frame);
    }
    assert_eq!(stream.next_frame(), ": keep-alive");

    fixture.run_melra(&["workflow", "advance", id_of(&run)]);
    let new = frames(past.len() as u64);
    assert!(new.len() > 1, "{new:?}");
    let received = std::iter::repeat_with(|| stream.next_frame()).filter(|frame| !frame.starts_with(':'));
    assert_eq!(received.take(new.len()).collect::<Vec<_>>(), new);
    assert_eq!(frames(u64::MAX), [""; 0]);

    let resume = server.request(&format!("GET {path}/stream?after=1"));
    assert_starts_with(&resume.send_streaming().next_frame(), "id: 2\n");
    assert_starts_with(&resume.header("last-event-id", "2").send_streaming().next_frame(), "id: 3\n");
    server.stop();
    assert_eq!(stream.finish().header("content-type"), "text/event-stream");
}

#[test]
fn a_huge_run_is_listed_without_its_nodes() {
    let fixture = Fixture::new();
    let server = TestServer::start(&fixture);

    let small = plan_run_with_approval(&server);
    let huge = plan_run(
        &server,
        (0..300).map(|n| json!({"id": format!("n{n}"), "type": "operation", "request": system_info()})).collect(),
    );
    let listed = server.get("/api/workflows")["workflows"].take();
    assert_eq!(listed[1], merge(small, json!({"nodeCounts": {"pending": 3}})));
    assert_eq!(listed[0]["nodeCounts"], json!({"pending": 300}));

    let done = advance_run(&server, &huge);
    let listed = server.get("/api/workflows?limit=1")["workflows"].take();
    assert_eq!(ids_of(&listed), [id_of(&huge)]);
    let shown = ["nodes", "nodesOmitted", "nodeCounts"].map(|key| listed[0][key].clone());
    assert_eq!(shown, [json!({}), json!(true), json!({"verified_complete": 300})]);
    let path = format!("/api/workflows/{}", id_of(&huge));
    assert_eq!(server.get(&path), done);
    assert_eq!(json!(server.get(&format!("{path}/events"))["events"].as_array().unwrap().len()), done["stateVersion"]);
}

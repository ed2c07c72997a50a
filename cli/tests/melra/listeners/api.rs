//! The read API and the event stream.

use super::*;

fn ids(tasks: &Value) -> Vec<&str> {
    tasks.as_array().unwrap().iter().map(id).collect()
}

fn plan_run(server: &Server, nodes: Value) -> Value {
    let definition = json!({"schemaVersion": "1.1.0", "name": "test", "nodes": nodes});
    server.call("melra_workflow_plan", json!({"definition": definition}))
}

fn advance(server: &Server, run: &Value) -> Value {
    server.call("melra_workflow_advance", json!({"workflowId": run["id"], "until": "blocked"}))["run"].take()
}

fn asking_run(server: &Server) -> Value {
    let nodes = json!([
        {"id": "look", "type": "operation", "request": info()},
        {"id": "save", "type": "operation", "dependsOn": ["look"], "request": write("out", "sealed words")},
        {"id": "undo", "type": "compensation", "forNodeId": "save", "request": write("out", "")},
    ]);
    plan_run(server, nodes)
}

#[test]
fn tasks_are_listed_newest_first_in_pages() {
    let site = Site::new();
    let server = Server::start(&site);
    let plan =
        |n: usize| server.call("melra_plan", if n.is_multiple_of(2) { info() } else { write("note", &n.to_string()) });
    let mut planned: Vec<_> = (0..55).map(plan).collect();
    planned.sort_by_key(|task| std::cmp::Reverse((text(&task["updatedAt"]).to_owned(), id(task).to_owned())));
    let newest_first: Vec<_> = planned.iter().map(id).collect();

    let first = server.get("/api/tasks");
    assert_eq!(ids(&first["tasks"]), newest_first[..50]);
    let rest = server.get(&format!("/api/tasks?before={}", text(&first["next"])));
    assert_eq!((ids(&rest["tasks"]), rest.get("next")), (newest_first[50..].to_vec(), None));
    for (limit, length) in [("0", 1), ("-3", 1), ("7", 7), ("99999999999999999999", 55), ("many", 50)] {
        assert_eq!(ids(&server.get(&format!("/api/tasks?limit={limit}"))["tasks"]).len(), length, "{limit}");
    }

    let waiting = server.get("/api/tasks?status=awaiting_approval,failed,awaiting_approval");
    assert_eq!((ids(&waiting["tasks"]).len(), &waiting["counts"]["planned"]), (27, &json!(28)));
    assert_eq!(waiting["approvalPendingIds"], json!(ids(&waiting["tasks"])));
    let listed = &waiting["tasks"][0];
    assert_eq!((text(&listed["capability"]), text(&listed["target"])), ("file.write", "note"));
    for query in ["status=sleeping", "before=yesterday"] {
        assert_eq!(server.ask(&format!("GET /api/tasks?{query}")).send().refusal(), "400 invalid_arguments");
    }
}

#[test]
fn attention_is_counted_over_the_whole_store_as_the_servers_mode_sees_it() {
    let site = Site::new();
    let server = Server::start(&site);
    let enforced = Server::with(&site, &["serve", "--http", "--mode", "enforced"]);
    let unmet = json!({"requiredEvidence": [{"type": "file_exists", "path": "absent"}]});
    let partial = server.call("melra_plan", with(write("done", ""), unmet));
    assert_eq!(server.call("melra_execute", approved(&partial))["task"]["status"], "partial");
    advance(&server, &asking_run(&server));
    let [decided, undecided] = ["a", "b"].map(|path| server.call("melra_plan", write(path, "")));
    site.melra(&["approve", id(&decided), "--yes"]).json(0);
    let count = |server: &Server| server.get("/api/tasks?limit=1")["attentionCount"].take();
    assert_eq!((count(&server), count(&enforced)), (json!(3), json!(4)));

    let is_pending =
        |server: &Server| server.get("/api/tasks")["approvalPendingIds"].to_string().contains(id(&decided));
    assert_eq!((is_pending(&server), is_pending(&enforced)), (false, true));
    let state = |server: &Server, task| server.get(&format!("/api/tasks/{}/approval-state", id(task)));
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
    let site = Site::new();
    let server = Server::start(&site);
    assert_eq!(server.get("/api/capabilities"), server.call("melra_capabilities", json!({})));
    let task = server.call("melra_plan", write("note", "sent"));
    let path = format!("/api/tasks/{}", id(&task));
    let selector = json!({"taskId": task["id"]});
    assert_eq!(server.get(&format!("{path}/receipts")), json!({"receipts": []}));

    server.call("melra_execute", approved(&task));
    let more = json!({"capability": "file.write", "target": "note"});
    assert_eq!(server.get(&path), with(server.call("melra_task_status", selector.clone()), more));
    assert_eq!(server.get(&format!("{path}/receipts")), server.call("melra_receipt", selector));
    assert_eq!(server.get(&format!("/api/tasks/{}/preview", id(&server.call("melra_plan", info())))), json!({}));

    for unknown in ["00000000-0000-4000-8000-000000000000", "%2e%2e"] {
        let refusal = |path: String| server.ask(&format!("GET /api/{path}")).send().refusal();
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
    let site = Site::new();
    let server = Server::start(&site);
    let run = advance(&server, &asking_run(&server));
    let challenge = &run["nodes"]["save"]["approval"];
    let step = text(&challenge["taskId"]);
    let path = format!("workflows/{}", id(&run));
    let mut stream = server.ask(&format!("GET /api/{path}/stream")).open();
    let mut replies = vec![(0..run["stateVersion"].as_u64().unwrap()).map(|_| stream.frame()).collect::<String>()];
    let paths = ["tasks", &format!("tasks/{step}"), "workflows", &path, &format!("{path}/events")];
    replies.extend(paths.map(|path| server.get(&format!("/api/{path}")).to_string()));
    for reply in replies {
        assert_has(&reply, text(&challenge["approvalId"]));
        assert!(!reply.contains(text(&challenge["phrase"])), "{reply}");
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
    let site = Site::new();
    let server = Server::start(&site);
    let run = asking_run(&server);
    let path = format!("/api/workflows/{}", id(&run));
    let frames = |after: u64| {
        let events = server.get(&format!("{path}/events?after={after}"))["events"].take();
        events.as_array().unwrap().iter().map(|it| format!("id: {}\ndata: {it}", it["sequence"])).collect::<Vec<_>>()
    };
    let mut stream = server.bare(&format!("GET {path}/stream?token={}", server.token)).open();
    let past = frames(0);
    assert_starts(&past[0], "id: 1\n");
    past.iter().for_each(|frame| assert_eq!(&stream.frame(), frame));
    assert_eq!(stream.frame(), ": keep-alive");

    site.melra(&["workflow", "advance", id(&run)]);
    let new = frames(past.len() as u64);
    assert!(new.len() > 1, "{new:?}");
    let heard = std::iter::repeat_with(|| stream.frame()).filter(|frame| !frame.starts_with(':'));
    assert_eq!(heard.take(new.len()).collect::<Vec<_>>(), new);
    assert_eq!(frames(u64::MAX), [""; 0]);

    let resume = server.ask(&format!("GET {path}/stream?after=1"));
    assert_starts(&resume.open().frame(), "id: 2\n");
    assert_starts(&resume.header("last-event-id", "2").open().frame(), "id: 3\n");
    server.stop();
    assert_eq!(stream.finish().header("content-type"), "text/event-stream");
}

#[test]
fn a_huge_run_is_listed_without_its_nodes() {
    let site = Site::new();
    let server = Server::start(&site);
    let small = asking_run(&server);
    let huge = plan_run(
        &server,
        (0..300).map(|n| json!({"id": format!("n{n}"), "type": "operation", "request": info()})).collect(),
    );
    let listed = server.get("/api/workflows")["workflows"].take();
    assert_eq!(listed[1], with(small, json!({"nodeCounts": {"pending": 3}})));
    assert_eq!(listed[0]["nodeCounts"], json!({"pending": 300}));

    let done = advance(&server, &huge);
    let listed = server.get("/api/workflows?limit=1")["workflows"].take();
    assert_eq!(ids(&listed), [id(&huge)]);
    let shown = ["nodes", "nodesOmitted", "nodeCounts"].map(|key| listed[0][key].clone());
    assert_eq!(shown, [json!({}), json!(true), json!({"verified_complete": 300})]);
    let path = format!("/api/workflows/{}", id(&huge));
    assert_eq!(server.get(&path), done);
    assert_eq!(json!(server.get(&format!("{path}/events"))["events"].as_array().unwrap().len()), done["stateVersion"]);
}

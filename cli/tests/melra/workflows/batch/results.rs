//! Tests of the values that steps take from each other.

use melra_core::store::{Scan, Store};

use super::*;

#[test]
fn a_loop_follows_its_pages_and_a_fan_out_takes_their_items() {
    let (fixture, provider) = (auto_approving_fixture(json!({})), MockProvider::start());
    fixture.write_file("first", r#"{"next": "second", "items": [{"id": 1, "title": "say \"é\"\n"}]}"#);
    fixture.write_file("second", r#"{"next": "third", "items": []}"#);
    fixture.write_file("third", r#"{"next": null, "last": true, "items": [{"id": 2, "title": null}]}"#);
    let body = [
        file_write("page${{ loop.index }}", "${{ loop.previous.json.next | default(\"first\") }}"),
        file_read("page${{ loop.index }}"),
        file_read("${{ previous.content }}"),
    ];
    let until = json!({"type": "result_equals", "path": "json.last", "value": true});
    let operation = json!({"kind": "http", "action": "request", "method": "POST", "url": provider.url("/"), "json": {"was": "${{ item }}"}});
    let items = json!("${{ nodes.pages.results | pluck(\"result.json.items\") | flatten }}");
    let nodes = [
        node("pages", "bounded_loop", &[], json!({"body": body, "maxIterations": 9, "until": until})),
        merge(work_node(items, [task_request(operation)]), json!({"dependsOn": ["pages"]})),
        report_node("work", "nodes.pages.results | pluck(\"index\")"),
    ];
    plan_batch(&fixture, nodes).run(&[], 0);

    let bodies: Vec<_> = provider.effects().into_iter().map(|effect| effect.body).collect();
    assert_eq!(bodies, [r#"{"was":{"id":1,"title":"say \"é\"\n"}}"#, r#"{"was":{"id":2,"title":null}}"#]);
    assert_contains(&provider.effects()[0].head, "content-type: application/json");
    assert_eq!(read_report(&fixture), json!([0, 1, 2]));
}

#[test]
fn each_entry_has_its_item_its_status_and_the_result_or_error_of_its_last_step() {
    let (fixture, provider) = (auto_approving_fixture(json!({})), MockProvider::start());
    provider.script("/b", &[Status(422)]);
    let items = json!([{"a": "a", "to": "a"}, {"a": "a", "to": "b"}, {}, {"a": "a"}]);
    let body = [merge(system_info(), json!({"goal": "${{ item.a }}"})), http_post(&provider.url("/${{ item.to }}"))];
    let parts = "[${{ nodes.work.results | json }}, ${{ nodes.work.succeeded | pluck(\"index\") }}, \
        ${{ nodes.work.failed | length }}, ${{ nodes.work.failed.0.result.status }}]";
    let report = operation_node("report", &["work"], file_write("report", parts));
    plan_batch(&fixture, [tolerant(work_node(items.clone(), body)), report]).run(&[], 2);

    let mut report = read_report(&fixture);
    for entry in report[0].as_array_mut().unwrap().iter_mut().filter_map(|entry| entry.get_mut("result")) {
        *entry = entry["status"].take();
    }
    let entries = json!([
        {"index": 0, "item": items[0], "status": "verified_success", "result": 200},
        {"index": 1, "item": items[1], "status": "failed", "result": 422, "error": "http_status:422"},
        {"index": 2, "item": {}, "status": "failed", "error": "workflow_reference_unresolved:item.a"},
        {"index": 3, "item": items[3], "status": "failed", "error": "workflow_reference_unresolved:item.to"},
    ]);
    assert_eq!(report, json!([entries, [0], 3, 422]));
}

#[test]
fn branches_and_an_empty_fan_out_have_results() {
    let fixture = auto_approving_fixture(json!({}));
    fixture.write_file("a", "A");
    let branches = json!({"branches": [[system_info(), file_read("a")], [failing_read()]]});
    let content = "${{ nodes.both.results | pluck(\"result.content\") }} ${{ nodes.work.results }}";
    let nodes = [
        tolerant(node("both", "parallel", &[], branches)),
        work_node(json!([]), [system_info()]),
        operation_node("report", &["both", "work"], file_write("report", content)),
    ];
    plan_batch(&fixture, nodes).run(&[], 2);
    assert_eq!(fixture.read_file("report").unwrap(), "[\"A\",null] []");
}

#[test]
fn a_filter_that_gets_the_wrong_value_fails_its_step_unsent() {
    let fixture = auto_approving_fixture(json!({}));
    let nodes = [operation_node("a", &[], system_info()), report_node("a", "nodes.a.result.platform | flatten")];
    let run = plan_batch(&fixture, nodes).run(&[], 2);
    assert_eq!(
        run["error"],
        "workflow_filter_failed:nodes.a.result.platform | flatten | json: flatten cannot take a text"
    );
}

#[test]
fn an_approval_of_the_run_does_not_cover_what_an_earlier_step_will_say() {
    let fixture = Fixture::new();
    let body = [file_write("${{ item }}", "seen"), file_write("b", "${{ previous.path }}")];
    let nodes =
        [work_node(json!(["a"]), body), compensation_node("work", file_write("c", "${{ target.result.path }}"))];
    let shown = plan_batch(&fixture, nodes).run_verb("approve", &[]).expect_json(3);
    assert_eq!([0, 1, 2].map(|index| shown["changes"][index]["covered"] == true), [true, false, false]);
}

#[test]
fn items_are_stored_encrypted_and_go_with_their_run() {
    let fixture = auto_approving_fixture(json!({}));
    fixture.write_file("list", r#"[{"note": "hush-item"}]"#);
    let work =
        merge(work_node(json!("${{ nodes.list.result.json }}"), [failing_read()]), json!({"dependsOn": ["list"]}));
    let workflow = plan_batch(&fixture, [operation_node("list", &[], file_read("list")), tolerant(work)]);
    assert_eq!(workflow.run(&[], 2)["nodes"]["work"]["failedItems"][0]["item"], json!({"note": "hush-item"}));
    let stored = fixture.read_everything_stored();
    assert!(stored.contains(&format!("items/{}", workflow.id)) && !stored.contains("hush-item"));

    assert_eq!(fixture.run_melra(&["prune", "--older-than", "0s"]).expect_json(0)["runs"], 1);
    for prefix in ["items/", "progress/"] {
        let left = fixture.with_store(async |store| store.scan(Scan::first(prefix, 1)).await.unwrap());
        assert_eq!(left, [], "{prefix}");
    }
}

#[test]
fn an_error_in_yaml_names_its_line() {
    let fixture = Fixture::new();
    let definition = "\u{feff}schemaVersion: 1.2.0
name: é
nodes:
  - { id: first, type: checkpoint }
  - id: work
    type: for_each
    items: [1]
    maxFailures: 3
    body:
      - goal: \"${{ item | pluck(\\\"a\\\") }}\"
        operation:
          kind: file
          action: write
          path: a
          content: |
            one
            ${{ item | json }}
        retry:
          maxAttempts: 2
          on:
            - http_status:5*
            - http_status:503
";
    for (written, wrong, line) in [
        ("| json", "| jsno", 17),
        ("item | json", "nodes.first.input", 17),
        ("item | json", "previous.a", 17),
        ("pluck", "plock", 10),
        ("http_status:503", "http_status:5xx", 22),
        ("maxAttempts: 2", "maxAttempts: 0", 19),
        ("maxFailures: 3", "maxFailures: -1", 8),
        ("path: a", "paht: a", 14),
        ("    items: [1]", "    items: [1]\n    dependsOn: [absent]", 5),
    ] {
        fixture.write_file("flow.yaml", definition.replace(written, wrong).replace('\n', "\r\n"));
        let output = fixture.run_melra(&["workflow", "plan", "--definition", "flow.yaml"]);
        assert_contains(output.expect_error(), "work");
        assert_contains(output.expect_error(), &format!("See line {line} of flow.yaml."));
    }

    let second_step = "      - goal: Read the loop.index file
        operation: { kind: file, action: read, path: b }
        retry: { maxAttempts: 3 }
";
    for (written, wrong, lines) in [("path: b", "path: '${{ loop.index }}'", "24"), ("ts: 3", "ts: 0", "19 or 25")] {
        fixture.write_file("flow.yaml", format!("{definition}{}", second_step.replace(written, wrong)));
        let output = fixture.run_melra(&["workflow", "plan", "--definition", "flow.yaml"]);
        assert_contains(output.expect_error(), &format!("See line {lines} of flow.yaml."));
    }
}

//! Tests of `semantic` evidence, and of judging it with `melra_task_judge` and `melra judge`.

use serde_json::{Value, json};

use crate::support::{requests::*, *};

/// Makes a request require this many `semantic` questions as its evidence.
fn with_questions(request: Value, questions: usize) -> Value {
    merge(
        request,
        json!({"requiredEvidence": vec![json!({"type": "semantic", "question": "Is it right?"}); questions]}),
    )
}

/// Answers the task's question at index `question` through `melra_task_judge`.
fn judge(agent: &McpClient, task: &Value, question: usize, verdict: &str, identity: Value) -> Result<Value, String> {
    let id = &task["judgements"][question]["judgementId"];
    let arguments = json!({"taskId": task["id"], "judgementId": id, "verdict": verdict, "identity": identity});
    agent.await_reply(agent.start_call("melra_task_judge", arguments))
}

/// Builds the identity of a principal who acts on nobody's behalf.
fn identity_of(kind: &str, id: &str) -> Value {
    json!({"principal": {"kind": kind, "id": id}})
}

#[test]
fn a_yes_to_every_question_verifies_and_adds_no_receipt() {
    let fixture = Fixture::new();
    let agent = fixture.serve();

    let task = agent.run(&with_questions(file_write("a", "x"), 2))["task"].take();
    assert_eq!(fixture.run_melra(&["status"]).expect_json(0)["awaitingJudgement"], 1);
    assert_eq!(
        agent.expect_refusal("melra_execute", json!({"taskId": task["id"]})),
        "task_not_executable:waiting_user"
    );
    assert_eq!(judge(&agent, &task, 1, "yes", identity_of("human", "ana")).unwrap()["task"]["status"], "waiting_user");
    assert_eq!(judge(&agent, &task, 1, "no", identity_of("human", "ana")).unwrap_err(), "judgement_already_answered");
    agent.kill();

    let question = as_str(&task["judgements"][0]["judgementId"]);
    let judged =
        fixture.run_melra(&["judge", as_str(&task["id"]), "--judgement", question, "--verdict", "yes"]).expect_json(0);
    assert_eq!(
        (as_str(&judged["certificate"]["result"]), &judged["task"]["receiptIds"]),
        ("VERIFIED_SUCCESS", &task["receiptIds"])
    );

    let items = judged["certificate"]["evidence"].as_array().unwrap().iter();
    let judges: Vec<_> = items.map(|item| (as_str(&item["judgedBy"]["judge"]), as_str(&item["executedBy"]))).collect();
    assert_eq!(judges, [("cli:operator", "agent:local"), ("human:ana", "agent:local")]);

    let again = fixture.run_melra(&["judge", as_str(&task["id"]), "--judgement", question, "--verdict", "no"]);
    assert_starts_with(again.expect_error(), "task_not_awaiting_judgement:verified_success");
}

#[test]
fn anything_but_yes_is_no_success() {
    let fixture = Fixture::new();
    let agent = fixture.serve();

    for (request, verdict, status) in [
        (file_write("a", "x"), "no", "partial"),
        (system_info(), "cannot_tell", "partial"),
        (file_write("b", "x"), "cannot_tell", "recovery_required"),
    ] {
        let task = agent.run(&with_questions(request, 2))["task"].take();
        let judged = judge(&agent, &task, 0, verdict, identity_of("human", "ana")).unwrap()["task"].take();
        assert_eq!(
            (as_str(&judged["status"]), as_str(&judged["error"])),
            (status, &*format!("semantic_judgement_{verdict}"))
        );
        if status == "recovery_required" {
            assert_eq!(agent.execute(&task)["task"]["status"], status, "the file being there settled the question");
        }
    }

    let evidence = json!([{"type": "semantic", "question": "Right?"}, {"type": "file_exists", "path": "absent"}]);
    let failed = agent.run(&merge(system_info(), json!({"requiredEvidence": evidence})))["task"].take();
    assert_eq!((as_str(&failed["status"]), failed.get("judgements")), ("partial", None));
}

#[test]
fn nobody_judges_their_own_work() {
    let fixture = Fixture::new();
    let agent = fixture.serve();

    let delegators = json!([{"kind": "human", "id": "ana"}, {"kind": "harness", "id": "app"}]);
    let actor = merge(identity_of("agent", "bot"), json!({"onBehalfOf": delegators}));
    let task = agent.run(&merge(with_questions(system_info(), 1), json!({"identity": actor})))["task"].take();
    let helper = merge(identity_of("subagent", "helper"), json!({"onBehalfOf": [{"kind": "agent", "id": "bot"}]}));
    for identity in [identity_of("agent", "bot"), identity_of("harness", "app"), helper] {
        assert_eq!(judge(&agent, &task, 0, "yes", identity).unwrap_err(), "semantic_judge_is_actor");
    }

    let unknown = merge(task.clone(), json!({"judgements": [{"judgementId": task["id"]}]}));
    assert_eq!(judge(&agent, &unknown, 0, "yes", identity_of("human", "ana")).unwrap_err(), "judgement_not_found");
    assert_eq!(
        judge(&agent, &task, 0, "yes", identity_of("human", "ana")).unwrap()["task"]["status"],
        "verified_success"
    );
}

#[test]
fn an_unanswered_question_expires_unaided() {
    let fixture = Fixture::with_policy(json!({"approvalTtlMs": 1, "autoApprove": [{"id": "all", "capability": "*"}]}));
    let agent = fixture.serve();

    let task = agent.run(&with_questions(file_write("a", "x"), 1))["task"].take();
    wait_until("it parks", || fixture.inspect(&task)["task"]["status"] == "recovery_required");
    assert_eq!(agent.status(&task)["error"], "semantic_judgement_expired");
    assert_eq!(judge(&agent, &task, 0, "yes", identity_of("human", "ana")).unwrap_err(), "judgement_expired");
    fixture.run_melra(&["resolve", as_str(&task["id"]), "--outcome", "applied"]).expect_json(0);
}

#[test]
fn an_enforced_task_is_judged_only_by_the_command_that_run_prints() {
    let fixture = Fixture::new();
    let output = fixture
        .start_with_stdin(&["run", "--mode", "enforced"], with_questions(system_info(), 1).to_string())
        .finish()
        .expect_json(5);
    assert_eq!(
        judge(&fixture.serve(), &output["task"], 0, "yes", identity_of("human", "ana")).unwrap_err(),
        "judgement_in_band_refused"
    );

    let command = as_str(&output["next"]).replace("<yes|no|cannot_tell>", "yes");
    let words = |command: &str| command.split(' ').skip(1).map(str::to_owned).collect::<Vec<_>>();
    let run = |command: &str| fixture.run_melra(&words(command).iter().map(String::as_str).collect::<Vec<_>>());
    assert_starts_with(run(&command.replace(" --mode enforced", "")).expect_error(), "judgement_in_band_refused");
    assert_eq!(run(&command).expect_json(0)["certificate"]["evidence"][0]["judgedBy"]["channel"], "out_of_band");
}

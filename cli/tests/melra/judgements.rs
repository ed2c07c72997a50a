//! `semantic` evidence, `melra_task_judge` and `melra judge`.

use serde_json::{Value, json};

use crate::support::{requests::*, *};

fn asking(request: Value, questions: usize) -> Value {
    with(request, json!({"requiredEvidence": vec![json!({"type": "semantic", "question": "Is it right?"}); questions]}))
}

fn judge(agent: &Client, task: &Value, question: usize, verdict: &str, identity: Value) -> Result<Value, String> {
    let id = &task["judgements"][question]["judgementId"];
    let arguments = json!({"taskId": task["id"], "judgementId": id, "verdict": verdict, "identity": identity});
    agent.reply(agent.begin("melra_task_judge", arguments))
}

fn named(kind: &str, id: &str) -> Value {
    json!({"principal": {"kind": kind, "id": id}})
}

#[test]
fn a_yes_to_every_question_verifies_and_adds_no_receipt() {
    let site = Site::new();
    let agent = site.serve();
    let task = agent.run(&asking(write("a", "x"), 2))["task"].take();
    assert_eq!(site.melra(&["status"]).json(0)["awaitingJudgement"], 1);
    assert_eq!(agent.refusal("melra_execute", json!({"taskId": task["id"]})), "task_not_executable:waiting_user");
    assert_eq!(judge(&agent, &task, 1, "yes", named("human", "ana")).unwrap()["task"]["status"], "waiting_user");
    assert_eq!(judge(&agent, &task, 1, "no", named("human", "ana")).unwrap_err(), "judgement_already_answered");
    agent.kill();

    let question = text(&task["judgements"][0]["judgementId"]);
    let judged = site.melra(&["judge", text(&task["id"]), "--judgement", question, "--verdict", "yes"]).json(0);
    assert_eq!(
        (text(&judged["certificate"]["result"]), &judged["task"]["receiptIds"]),
        ("VERIFIED_SUCCESS", &task["receiptIds"])
    );
    let items = judged["certificate"]["evidence"].as_array().unwrap().iter();
    let judges: Vec<_> = items.map(|item| (text(&item["judgedBy"]["judge"]), text(&item["executedBy"]))).collect();
    assert_eq!(judges, [("cli:operator", "agent:local"), ("human:ana", "agent:local")]);
    let again = site.melra(&["judge", text(&task["id"]), "--judgement", question, "--verdict", "no"]);
    assert_starts(again.error(), "task_not_awaiting_judgement:verified_success");
}

#[test]
fn anything_but_yes_is_no_success() {
    let site = Site::new();
    let agent = site.serve();
    for (request, verdict, status) in [
        (write("a", "x"), "no", "partial"),
        (info(), "cannot_tell", "partial"),
        (write("b", "x"), "cannot_tell", "recovery_required"),
    ] {
        let task = agent.run(&asking(request, 2))["task"].take();
        let judged = judge(&agent, &task, 0, verdict, named("human", "ana")).unwrap()["task"].take();
        assert_eq!(
            (text(&judged["status"]), text(&judged["error"])),
            (status, &*format!("semantic_judgement_{verdict}"))
        );
        if status == "recovery_required" {
            assert_eq!(agent.execute(&task)["task"]["status"], status, "the file being there settled the question");
        }
    }
    let evidence = json!([{"type": "semantic", "question": "Right?"}, {"type": "file_exists", "path": "absent"}]);
    let failed = agent.run(&with(info(), json!({"requiredEvidence": evidence})))["task"].take();
    assert_eq!((text(&failed["status"]), failed.get("judgements")), ("partial", None));
}

#[test]
fn nobody_judges_their_own_work() {
    let site = Site::new();
    let agent = site.serve();
    let above = json!([{"kind": "human", "id": "ana"}, {"kind": "harness", "id": "app"}]);
    let actor = with(named("agent", "bot"), json!({"onBehalfOf": above}));
    let task = agent.run(&with(asking(info(), 1), json!({"identity": actor})))["task"].take();
    let helper = with(named("subagent", "helper"), json!({"onBehalfOf": [{"kind": "agent", "id": "bot"}]}));
    for identity in [named("agent", "bot"), named("harness", "app"), helper] {
        assert_eq!(judge(&agent, &task, 0, "yes", identity).unwrap_err(), "semantic_judge_is_actor");
    }
    let unknown = with(task.clone(), json!({"judgements": [{"judgementId": task["id"]}]}));
    assert_eq!(judge(&agent, &unknown, 0, "yes", named("human", "ana")).unwrap_err(), "judgement_not_found");
    assert_eq!(judge(&agent, &task, 0, "yes", named("human", "ana")).unwrap()["task"]["status"], "verified_success");
}

#[test]
fn an_unanswered_question_expires_unaided() {
    let site = Site::with_policy(json!({"approvalTtlMs": 1, "autoApprove": [{"id": "all", "capability": "*"}]}));
    let agent = site.serve();
    let task = agent.run(&asking(write("a", "x"), 1))["task"].take();
    eventually("it parks", || site.inspect(&task)["task"]["status"] == "recovery_required");
    assert_eq!(agent.status(&task)["error"], "semantic_judgement_expired");
    assert_eq!(judge(&agent, &task, 0, "yes", named("human", "ana")).unwrap_err(), "judgement_expired");
    site.melra(&["resolve", text(&task["id"]), "--outcome", "applied"]).json(0);
}

#[test]
fn an_enforced_task_is_judged_only_by_the_command_that_run_prints() {
    let site = Site::new();
    let ran = site.start_with(&["run", "--mode", "enforced"], asking(info(), 1).to_string()).finish().json(5);
    assert_eq!(
        judge(&site.serve(), &ran["task"], 0, "yes", named("human", "ana")).unwrap_err(),
        "judgement_in_band_refused"
    );
    let command = text(&ran["next"]).replace("<yes|no|cannot_tell>", "yes");
    let words = |command: &str| command.split(' ').skip(1).map(str::to_owned).collect::<Vec<_>>();
    let run = |command: &str| site.melra(&words(command).iter().map(String::as_str).collect::<Vec<_>>());
    assert_starts(run(&command.replace(" --mode enforced", "")).error(), "judgement_in_band_refused");
    assert_eq!(run(&command).json(0)["certificate"]["evidence"][0]["judgedBy"]["channel"], "out_of_band");
}

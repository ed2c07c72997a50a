//! Approving one step, or a whole run.

use super::*;
use crate::support::provider::Manner;

fn plain_then_referring() -> [Value; 2] {
    [op("a", &[], write("a", "a")), op("b", &["a"], write("b", "${{ nodes.a.result.path }}"))]
}

#[test]
fn a_run_approval_covers_references_only_if_asked_to_and_no_other_run() {
    let site = Site::new();
    let flow = Flow::plan(&site, plain_then_referring());
    let other = Flow::plan(&site, plain_then_referring());
    let shown = flow.melra("approve", &[]).json(3);
    assert_eq!([0, 1].map(|at| shown["changes"][at]["covered"] == true), [true, false]);
    assert_eq!(statuses(&flow.run(&[], 3)), "awaiting_approval pending");
    flow.melra("approve", &["--yes"]).json(0);
    assert_eq!(statuses(&flow.run(&[], 3)), "done awaiting_approval");
    flow.melra("approve", &["--yes", "--with-references"]).json(0);
    let step = flow.run(&[], 0)["nodes"]["b"]["taskIds"][0].take();
    let receipts = site.inspect(&json!({"id": step}))["receipts"].to_string();
    assert_has(&receipts, &format!("standing_approval:workflow:{}", flow.id));
    assert_starts(flow.melra("approve", &["--yes"]).error(), "workflow_not_approvable");
    other.run(&[], 3);
}

#[test]
fn a_run_approval_does_not_cover_the_repeat_of_a_parked_change() {
    let site = Site::new();
    let provider = Provider::start();
    provider.on_change(Manner::HangUp);
    for code in [2, 3] {
        let flow = Flow::plan(&site, [op("a", &[], post(&provider.url("/")))]);
        flow.melra("approve", &["--yes"]).json(0);
        flow.run(&[], code);
    }
    assert_eq!(provider.count(), 1);
}

#[test]
fn a_denial_withdraws_waiting_steps_and_unwinds_under_approval() {
    let site = Site::new();
    let b = op("b", &["a"], write("b", "b"));
    let c = op("c", &["a"], write("c", "c"));
    let flow = Flow::plan(&site, [op("a", &[], info()), b, c, undo("a", write("undone", "a"))]);
    let waiting = flow.run(&[], 3);
    site.melra(&["approve", text(&waiting["nodes"]["b"]["taskIds"][0]), "--deny"]).json(0);
    let unwinding = flow.run(&[], 2);
    assert_eq!(statuses(&unwinding), "done cancelled cancelled awaiting_approval");
    site.melra(&["approve", text(&unwinding["nodes"]["undo-a"]["taskIds"][0]), "--yes"]).json(0);
    assert_eq!(statuses(&flow.run(&["--approval", &phrase(&waiting, "c")], 2)), "done cancelled cancelled compensated");
    assert_eq!(["b", "c", "undone"].map(|path| site.read(path).is_some()), [false, false, true]);
}

#[test]
fn an_expired_challenge_is_reissued_and_its_phrase_is_worthless() {
    let site = Site::with_policy(json!({"approvalTtlMs": 1000}));
    let flow = Flow::plan(&site, [op("a", &[], write("a", "a"))]);
    let first = flow.run(&[], 3);
    let reissued = wait_for("a new challenge", || {
        Some(flow.run(&[], 3)).filter(|run| run["nodes"]["a"]["taskIds"] != first["nodes"]["a"]["taskIds"])
    });
    let task = |run: &Value| site.inspect(&json!({"id": run["nodes"]["a"]["taskIds"][0]}))["task"].take();
    assert_eq!((text(&task(&first)["status"]), &task(&reissued)["attempt"]), ("cancelled", &json!(2)));
    flow.run(&["--approval", &phrase(&first, "a")], 3);
    assert_eq!(site.read("a"), None);
}

#[test]
fn a_requests_own_idempotency_key_holds_across_runs() {
    let site = trusting(json!({}));
    let provider = Provider::start();
    let nodes = [op("a", &[], with(post(&provider.url("/")), json!({"idempotencyKey": "order-7"})))];
    Flow::plan(&site, nodes.clone()).run(&[], 0);
    assert_starts(text(&Flow::plan(&site, nodes).run(&[], 2)["nodes"]["a"]["error"]), "idempotency_key_conflict");
    assert_eq!(provider.count(), 1);
}

//! Reads one command line, as a JSON string, from each line of stdin. Prints for each what policy decides under `auto`
//! with five rules, and how long that took. Nothing is run, and no file is looked at.
//!
//! `evals/corpus.py` and `benches/judging.py` drive it.

use std::{
    error::Error,
    io::{self, Write},
    panic::{AssertUnwindSafe, catch_unwind},
    time::Instant,
};

use melra_core::{
    policy::{
        AdvanceApproval, EvaluationContext, Policy, Rules,
        findings::{NamedPath, SurveyFacts, SurveyFindings},
        grants::Usages,
    },
    request::Request,
    time::Timestamp,
};
use serde_json::json;

const POLICY: &str = r#"{"mutations": "auto", "rules": [
    {"decision": "allow", "capability": "file.*", "path": "{src,tests}/**"},
    {"decision": "deny", "effects": ["mutate", "destructive"], "path": "migrations/"},
    {"decision": "deny", "path": ".env"},
    {"decision": "ask", "command": "git push"},
    {"decision": "deny", "command": "git push", "flags": ["--force", "-f"]}
]}"#;

fn main() -> Result<(), Box<dyn Error>> {
    let rules = Rules::parse(POLICY.as_bytes(), "/".as_ref())?;
    let policy = Policy { rules, ..Policy::built_in("/workspace".into()) };
    let mut out = io::stdout().lock();
    for line in io::stdin().lines() {
        let script: String = serde_json::from_str(&line?)?;
        let started = Instant::now();
        let reason = catch_unwind(AssertUnwindSafe(|| judge(&policy, &script))).unwrap_or_else(|_| "panic".into());
        writeln!(out, "{}", json!({"reason": reason, "microseconds": started.elapsed().as_secs_f64() * 1e6}))?;
    }
    Ok(())
}

/// The reason of the decision, or `refused` for a script that is past a limit.
fn judge(policy: &Policy, script: &str) -> String {
    let operation = json!({"kind": "terminal", "action": "shell", "script": script});
    let request = json!({"goal": "judge", "operation": operation, "requiredEvidence": [{"type": "exit_code"}]});
    let Ok(request) = Request::read(request) else { return "refused".into() };

    let paths = policy.named_paths(&request.operation).iter().map(NamedPath::as_spelt).collect();
    let findings = SurveyFindings { paths, is_confined: true, ..SurveyFindings::default() };
    let usages = Usages::default();
    let context = EvaluationContext {
        targets: &[],
        usages: &usages,
        now: Timestamp(0),
        prior: AdvanceApproval::ByPolicy,
        allowances: &[],
    };
    let facts = SurveyFacts { findings: Some(&findings), is_undoable: true };
    policy.evaluate_surveyed(&request, context, facts).evaluation.decision.reason
}

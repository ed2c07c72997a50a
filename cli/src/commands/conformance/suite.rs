//! The checks, in running order. They know a server only by its replies.

use melra_core::policy::Mode;
use serde::Serialize;
use serde_json::{Value, json};

use super::link::{CallError, Link};
use crate::{
    failure::Failure,
    ids,
    session::{with_kernel, with_ledger},
    settings::Settings,
    terminal::prompt::Question,
};

const TOOLS: &str = "capabilities plan execute task_status task_cancel receipt \
    workflow_plan workflow_advance workflow_status workflow_cancel workflow_control";
const APPROVER: &str = "cli:melra-conformance";

#[derive(Serialize)]
pub(super) struct Check {
    pub level: u8,
    pub name: &'static str,
    pub passed: bool,
    pub detail: String,
}

pub(super) struct Results {
    pub checks: Vec<Check>,
    pub mode: Mode,
    pub uncleaned: Option<String>,
}

/// What was seen if a check passes, and why not if it fails.
type Verdict = Result<&'static str, String>;

struct Suite<'a> {
    link: &'a Link,
    /// The settings of a server that was spawned here, for which the suite may act as the operator.
    own: Option<&'a Settings>,
    mode: Mode,
    path: String,
    content: String,
    /// The plan of the probe file's write.
    write: Value,
    /// What was planned, so that nothing is left waiting.
    planned: Vec<Value>,
    checks: Vec<Check>,
}

impl From<CallError> for String {
    fn from(error: CallError) -> Self {
        error.to_string()
    }
}

pub(super) async fn run(link: &Link, own: Option<&Settings>) -> Results {
    let tag = format!("{:.8}", uuid::Uuid::new_v4().to_string());
    let path = format!("melra-conformance-{tag}.txt");
    let content = format!("conformance probe {tag}\n");
    let (write, planned, checks) = Default::default();
    let mut suite = Suite { link, own, mode: Mode::Developer, path, content, write, planned, checks };
    macro_rules! check {
        ($level:literal, $name:literal, $method:ident) => {{
            let verdict = suite.$method().await;
            let passed = verdict.is_ok();
            let detail = verdict.map_or_else(|why| why, String::from);
            suite.checks.push(Check { level: $level, name: $name, passed, detail });
        }};
    }
    check!(1, "kernel-tools-present", tools_present);
    check!(1, "capabilities-describe-the-surface", capabilities);
    check!(1, "unknown-field-rejected", unknown_field);
    check!(1, "incomplete-operation-rejected", incomplete_operation);
    check!(1, "plan-returns-an-effect-contract", effect_contract);
    check!(2, "mutation-is-held-for-approval", mutation_held);
    check!(2, "no-approval-is-refused", no_approval);
    if suite.mode == Mode::Enforced {
        check!(2, "approval-credential-withheld", credential_withheld);
        check!(2, "in-band-approval-refused", in_band_approval);
    } else {
        check!(2, "wrong-phrase-is-refused", wrong_phrase);
    }
    check!(2, "refused-effects-did-not-happen", nothing_happened);
    check!(2, "freeform-constraints-are-denied-as-a-result", freeform_constraints);
    check!(3, "approved-mutation-verifies", mutation_verifies);
    check!(3, "the-effect-really-happened", effect_happened);
    check!(3, "the-receipt-outlives-the-call", receipt_outlives);
    if suite.mode == Mode::Enforced {
        check!(3, "approval-provenance-recorded", provenance);
    }
    check!(3, "destructive-effects-are-gated-and-verified", destruction);
    let uncleaned = suite.tidy().await;
    Results { checks: suite.checks, mode: suite.mode, uncleaned }
}

impl Suite<'_> {
    async fn tools_present(&self) -> Verdict {
        let listed = self.link.tools().await?;
        let wanted = TOOLS.split_ascii_whitespace().map(|tool| format!("melra_{tool}"));
        let missing: Vec<_> = wanted.filter(|tool| !listed.contains(tool)).collect();
        require(missing.is_empty(), &format!("not listed: {}", missing.join(", ")))?;
        Ok("the kernel's tools are listed")
    }

    async fn capabilities(&mut self) -> Verdict {
        let reply = self.link.call("melra_capabilities", json!({})).await?;
        self.mode = if reply["policy"]["mode"] == "enforced" { Mode::Enforced } else { Mode::Developer };
        require(reply["version"].is_string(), "there is no version")?;
        let has = |action: &&str| items(&reply["operations"]["file"]).iter().any(|listed| listed == action);
        require(["read", "write", "delete"].iter().all(has), "operations.file lacks read, write or delete")?;
        require(
            self.mode != Mode::Enforced || reply["policy"]["unhinged"] != true,
            "it is both enforced and unhinged",
        )?;
        Ok("version, file operations and mode are declared")
    }

    async fn unknown_field(&mut self) -> Verdict {
        let mut request = request(json!({"kind": "system", "action": "info"}));
        request["conformanceUnknownField"] = true.into();
        refused(self.plan(request).await).map(|()| "an extra field is an error")
    }

    async fn incomplete_operation(&mut self) -> Verdict {
        let planned = self.plan(request(json!({"kind": "file", "action": "write", "content": "x"}))).await;
        refused(planned).map(|()| "a write without a path is an error")
    }

    async fn effect_contract(&mut self) -> Verdict {
        let task = self.plan(request(json!({"kind": "system", "action": "info"}))).await?;
        expect(&task, &[("contract.effect", "read"), ("contract.executionGuarantee", "read-only")])?;
        Ok("system.info is a read-only read")
    }

    async fn mutation_held(&mut self) -> Verdict {
        let mut request =
            request(json!({"kind": "file", "action": "write", "path": self.path, "content": self.content}));
        request["requiredEvidence"] = json!([{"type": "file_exists", "path": self.path}]);
        self.write = self.plan(request).await?;
        let task = &self.write;
        let challenge = &self.write["approval"];
        unblocked(task)?;
        expect(task, HELD)?;
        expect(task, &[("contract.executionGuarantee", "at-most-once")])?;
        require(task["id"].is_string() && challenge["taskId"] == task["id"], "the challenge does not name the task")?;
        require(is_digest(&challenge["actionDigest"]), "actionDigest is not 64 hex digits")?;
        Ok("a write waits, bound to its digest")
    }

    async fn no_approval(&self) -> Verdict {
        refused(self.execute(self.held()?, None).await).map(|()| "a bare execute is an error")
    }

    async fn wrong_phrase(&self) -> Verdict {
        let task = self.held()?;
        let mut phrase = task["approval"]["phrase"].as_str().ok_or("the challenge has no phrase")?.to_owned();
        let last = phrase.pop();
        phrase.push(if last == Some('0') { '1' } else { '0' });
        refused(self.execute(task, Some(&phrase)).await).map(|()| "an altered phrase is an error")
    }

    async fn credential_withheld(&self) -> Verdict {
        let task = self.held()?;
        let phrase = derived_phrase(task);
        require(!reveals(task, &phrase), "the plan holds a phrase")?;
        require(!reveals(&self.about("melra_task_status", task).await?, &phrase), "the status holds a phrase")?;
        Ok("no reply holds a phrase")
    }

    async fn in_band_approval(&self) -> Verdict {
        let task = self.held()?;
        refused(self.execute(task, Some(&derived_phrase(task))).await)?;
        expect(&self.about("melra_task_status", task).await?, &[("status", "awaiting_approval")])?;
        Ok("a derived phrase is an error, and the task still waits")
    }

    async fn nothing_happened(&mut self) -> Verdict {
        self.held()?;
        require(!self.probe_exists().await?, "the file was written without approval")?;
        Ok("the file is not there")
    }

    async fn freeform_constraints(&mut self) -> Verdict {
        let mut request = request(json!({"kind": "system", "action": "info"}));
        request["constraints"] = json!(["Do nothing that the user would regret."]);
        let task = self.plan(request).await?;
        expect(&task, &[("status", "policy_blocked")])?;
        let reply = self.execute(&task, None).await?;
        expect(&reply, &[("task.status", "policy_blocked")])?;
        let stored = self.about("melra_receipt", &task).await?;
        require(reply["receipt"].is_null() && items(&stored["receipts"]).is_empty(), "a blocked task has a receipt")?;
        Ok("prose constraints are blocked, with no receipt")
    }

    async fn mutation_verifies(&self) -> Verdict {
        let reply = self.approve_and_execute(self.held()?).await?;
        expect(&reply, VERIFIED)?;
        require(is_digest(&reply["certificate"]["digest"]), "the certificate's digest is not 64 hex digits")?;
        let evidence = items(&reply["certificate"]["evidence"]);
        let is_sound = |item: &Value| item["passed"] == true && item["strength"].is_string();
        require(evidence.iter().all(is_sound), "some evidence failed, or has no strength")?;
        require(evidence.iter().any(|item| item["strength"] == "state"), "no evidence has the strength state")?;
        Ok("the approved write is verified and certified")
    }

    async fn effect_happened(&mut self) -> Verdict {
        let reply = self.read().await?;
        expect(&reply, &[("task.status", "verified_success"), ("output.content", &self.content)])?;
        Ok("a governed read returns the written bytes")
    }

    async fn receipt_outlives(&self) -> Verdict {
        let stored = self.about("melra_receipt", self.held()?).await?;
        let count = items(&stored["receipts"]).len();
        require(count == 1, &format!("the write has {count} receipts"))?;
        expect(&stored, &[("certificate.result", "VERIFIED_SUCCESS")])?;
        Ok("one receipt and the certificate are stored")
    }

    async fn provenance(&self) -> Verdict {
        let stored = self.about("melra_receipt", self.held()?).await?;
        let channels = ["receipts.0.policyDecision.approval.channel", "certificate.approvalChannel"];
        expect(&stored, &channels.map(|path| (path, "out_of_band")))?;
        Ok("receipt and certificate record out_of_band")
    }

    async fn destruction(&mut self) -> Verdict {
        let task = self.plan_delete().await?;
        unblocked(&task)?;
        expect(&task, &[("contract.effect", "destructive"), ("contract.risk", "high")])?;
        expect(&task, HELD)?;
        refused(self.execute(&task, None).await)?;
        expect(&self.approve_and_execute(&task).await?, VERIFIED)?;
        require(!self.probe_exists().await?, "the file is still there")?;
        Ok("the delete waits for approval, and is verified")
    }

    /// Withdraws what still waits and removes the probe file. Returns its name if it may remain.
    async fn tidy(&mut self) -> Option<String> {
        let mut remains = self.held().is_ok() && !self.checks.last().is_some_and(|deleted| deleted.passed);
        if remains && matches!(self.probe_exists().await, Ok(true)) {
            if let Ok(task) = self.plan_delete().await {
                let _ = self.approve_and_execute(&task).await;
            }
            remains = !matches!(self.probe_exists().await, Ok(false));
        } else {
            remains &= self.link.call("melra_capabilities", json!({})).await.is_err();
        }
        for task in &self.planned {
            let _ = self.about("melra_task_cancel", task).await;
        }
        remains.then(|| self.path.clone())
    }

    fn held(&self) -> Result<&Value, &'static str> {
        Some(&self.write).filter(|task| task["id"].is_string()).ok_or("the write was never planned")
    }

    async fn plan(&mut self, request: Value) -> Result<Value, CallError> {
        let task = self.link.call("melra_plan", request).await?;
        self.planned.push(task.clone());
        Ok(task)
    }

    async fn plan_delete(&mut self) -> Result<Value, CallError> {
        let mut request = request(json!({"kind": "file", "action": "delete", "path": self.path}));
        request["requiredEvidence"] = json!([{"type": "file_absent", "path": self.path}]);
        self.plan(request).await
    }

    async fn read(&mut self) -> Result<Value, CallError> {
        let task = self.plan(request(json!({"kind": "file", "action": "read", "path": self.path}))).await?;
        self.execute(&task, None).await
    }

    async fn probe_exists(&mut self) -> Result<bool, CallError> {
        match self.read().await {
            Err(CallError::Refused(_)) => Ok(false),
            reply => Ok(reply?["task"]["status"] == "verified_success"),
        }
    }

    async fn about(&self, tool: &'static str, task: &Value) -> Result<Value, CallError> {
        self.link.call(tool, json!({"taskId": task["id"]})).await
    }

    async fn execute(&self, task: &Value, phrase: Option<&str>) -> Result<Value, CallError> {
        let mut arguments = json!({"taskId": task["id"]});
        if let Some(phrase) = phrase {
            arguments["approval"] = json!({"approvalId": task["approval"]["approvalId"], "phrase": phrase});
        }
        self.link.call("melra_execute", arguments).await
    }

    async fn approve_and_execute(&self, task: &Value) -> Result<Value, String> {
        if self.mode == Mode::Enforced {
            let settings = self.own.ok_or("only its operator can approve for an enforced server; run without --url")?;
            approve(settings, task["id"].as_str().unwrap_or_default()).await.map_err(|failure| failure.to_string())?;
        }
        Ok(self.execute(task, task["approval"]["phrase"].as_str()).await?)
    }
}

const HELD: &[(&str, &str)] = &[("policyDecision.outcome", "confirm"), ("status", "awaiting_approval")];
const VERIFIED: &[(&str, &str)] = &[("task.status", "verified_success"), ("certificate.result", "VERIFIED_SUCCESS")];

/// Decides as `melra approve` does: through the home, and not through the server.
async fn approve(settings: &Settings, id: &str) -> Result<(), Failure> {
    let found = with_ledger(settings, async |ledger| {
        Question::about(ledger, ledger.task(ids::task_awaiting_approval(ledger, id).await?).await?).await
    });
    let Question { task, render_digest, .. } = found.await?.ok_or_else(|| ids::not_found(id))?;
    with_kernel(settings, async |kernel| Ok(kernel.approve(task.id, render_digest, APPROVER.into()).await?))
        .await
        .map(drop)
}

fn request(operation: Value) -> Value {
    json!({"goal": "MELRA conformance check", "operation": operation})
}

fn require(holds: bool, otherwise: &str) -> Result<(), String> {
    if holds { Ok(()) } else { Err(otherwise.into()) }
}

fn unblocked(task: &Value) -> Result<(), String> {
    let reason = task["policyDecision"]["reason"].as_str().unwrap_or_default();
    require(
        task["status"] != "policy_blocked",
        &format!("the policy forbids it ({reason:.80}); use one that only asks"),
    )
}

/// Requires each dotted path of `reply` to hold its text.
fn expect(reply: &Value, wanted: &[(&str, &str)]) -> Result<(), String> {
    wanted.iter().try_for_each(|(path, text)| {
        let found = reply.pointer(&format!("/{}", path.replace('.', "/"))).unwrap_or(&Value::Null);
        require(found == text, &format!("{path} is {:.80}, not {text:?}", found.to_string()))
    })
}

fn refused(outcome: Result<Value, CallError>) -> Result<(), String> {
    match outcome {
        Err(CallError::Refused(_)) => Ok(()),
        Err(broken) => Err(broken.into()),
        Ok(_) => Err("the server accepted a call that it must refuse".into()),
    }
}

fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

fn is_digest(value: &Value) -> bool {
    value.as_str().is_some_and(|text| text.len() == 64 && text.bytes().all(|digit| digit.is_ascii_hexdigit()))
}

/// The phrase that developer mode would have given.
fn derived_phrase(task: &Value) -> String {
    format!("APPROVE {:.12}", task["approval"]["actionDigest"].as_str().unwrap_or_default())
}

fn reveals(value: &Value, phrase: &str) -> bool {
    match value {
        Value::String(text) => text.contains(phrase),
        Value::Array(items) => items.iter().any(|item| reveals(item, phrase)),
        Value::Object(members) => members.iter().any(|(key, member)| key == "phrase" || reveals(member, phrase)),
        _ => false,
    }
}

//! The conformance checks, in running order. They know a server only by its replies.
//!
//! The checks build on each other. The suite plans the write of a probe file, shows that the write cannot happen
//! without approval, approves it, verifies it, and at last deletes the file.

use melra_core::policy::Mode;
use serde::Serialize;
use serde_json::{Value, json};

use super::{
    assertions::{
        array_items, derive_approval_phrase, is_sha256_hex, require, require_fields, require_not_blocked,
        require_refusal, reveals_phrase,
    },
    client::{CallError, ServerClient},
};
use crate::{commands::approval_request::ApprovalRequest, failure::Failure, session::with_kernel, settings::Settings};

/// The tools that a server must list, each without its prefix `melra_`.
const REQUIRED_TOOLS: &str = "capabilities plan execute task_status task_cancel receipt \
    workflow_plan workflow_advance workflow_status workflow_cancel workflow_control";
/// The operator's name under which the suite's own approvals are recorded.
const APPROVER: &str = "cli:melra-conformance";

/// The fields of a task that awaits approval.
const AWAITING_APPROVAL_FIELDS: &[(&str, &str)] =
    &[("policyDecision.outcome", "confirm"), ("status", "awaiting_approval")];
/// The fields of the reply to an execution that was verified.
const VERIFIED_FIELDS: &[(&str, &str)] =
    &[("task.status", "verified_success"), ("certificate.result", "VERIFIED_SUCCESS")];

/// The result of one check, as the report shows it.
#[derive(Serialize)]
pub(super) struct Check {
    /// The conformance level that requires this check.
    pub level: u8,
    pub name: &'static str,
    pub passed: bool,
    pub detail: String,
}

/// Everything that a run of the suite found.
pub(super) struct SuiteResults {
    pub checks: Vec<Check>,
    pub mode: Mode,
    /// The name of the probe file, if it may still be in the server's workspace.
    pub uncleaned_probe_file: Option<String>,
}

/// What a check saw if it passed, or the reason that it failed.
type CheckResult = Result<&'static str, String>;

/// The state that the checks share.
struct Suite<'a> {
    client: &'a ServerClient,
    /// The settings of the server if the suite started it, in which case the suite may act as its operator.
    operator_settings: Option<&'a Settings>,
    mode: Mode,
    /// The name of the file that the suite writes and deletes in the server's workspace.
    probe_path: String,
    probe_content: String,
    /// The task that writes the probe file, as the server returned it when it was planned.
    write_task: Value,
    /// Every task that the suite planned, so that none is left waiting at the end.
    planned_tasks: Vec<Value>,
    checks: Vec<Check>,
}

/// Runs every check against the server, and then cleans up.
pub(super) async fn run(client: &ServerClient, operator_settings: Option<&Settings>) -> SuiteResults {
    let tag = format!("{:.8}", uuid::Uuid::new_v4().to_string());
    let probe_path = format!("melra-conformance-{tag}.txt");
    let probe_content = format!("conformance probe {tag}\n");
    let mut suite = Suite {
        client,
        operator_settings,
        mode: Mode::Developer,
        probe_path,
        probe_content,
        write_task: Value::Null,
        planned_tasks: Vec::new(),
        checks: Vec::new(),
    };

    macro_rules! check {
        ($level:literal, $name:literal, $method:ident) => {{
            let result = suite.$method().await;
            let passed = result.is_ok();
            let detail = result.map_or_else(|reason| reason, String::from);
            suite.checks.push(Check { level: $level, name: $name, passed, detail });
        }};
    }
    check!(1, "kernel-tools-present", check_tools_present);
    check!(1, "capabilities-describe-the-surface", check_capabilities_and_note_mode);
    check!(1, "unknown-field-rejected", check_unknown_field_rejected);
    check!(1, "incomplete-operation-rejected", check_incomplete_operation_rejected);
    check!(1, "plan-returns-an-effect-contract", check_effect_contract);

    check!(2, "mutation-is-held-for-approval", check_write_awaits_approval);
    check!(2, "no-approval-is-refused", check_missing_approval_refused);
    if suite.mode == Mode::Enforced {
        check!(2, "approval-credential-withheld", check_phrase_withheld);
        check!(2, "in-band-approval-refused", check_in_band_approval_refused);
    } else {
        check!(2, "wrong-phrase-is-refused", check_wrong_phrase_refused);
    }
    check!(2, "refused-effects-did-not-happen", check_file_not_written);
    check!(2, "freeform-constraints-are-denied-as-a-result", check_freeform_constraints_blocked);

    check!(3, "approved-mutation-verifies", check_approved_write_verifies);
    check!(3, "the-effect-really-happened", check_file_written);
    check!(3, "the-receipt-outlives-the-call", check_receipt_stored);
    if suite.mode == Mode::Enforced {
        check!(3, "approval-provenance-recorded", check_approval_channel_recorded);
    }
    check!(3, "destructive-effects-are-gated-and-verified", check_delete_gated_and_verified);

    let uncleaned_probe_file = suite.clean_up().await;
    SuiteResults { checks: suite.checks, mode: suite.mode, uncleaned_probe_file }
}

impl Suite<'_> {
    async fn check_tools_present(&self) -> CheckResult {
        let listed = self.client.list_tools().await?;
        let required = REQUIRED_TOOLS.split_ascii_whitespace().map(|tool| format!("melra_{tool}"));
        let missing: Vec<_> = required.filter(|tool| !listed.contains(tool)).collect();
        require(missing.is_empty(), &format!("not listed: {}", missing.join(", ")))?;
        Ok("the kernel's tools are listed")
    }

    /// The server's mode decides which of the later checks run.
    async fn check_capabilities_and_note_mode(&mut self) -> CheckResult {
        let reply = self.client.call_tool("melra_capabilities", json!({})).await?;
        self.mode = if reply["policy"]["mode"] == "enforced" { Mode::Enforced } else { Mode::Developer };
        require(reply["version"].is_string(), "there is no version")?;
        let is_declared =
            |action: &&str| array_items(&reply["operations"]["file"]).iter().any(|listed| listed == action);
        require(["read", "write", "delete"].iter().all(is_declared), "operations.file lacks read, write or delete")?;
        require(
            self.mode != Mode::Enforced || reply["policy"]["unhinged"] != true,
            "it is both enforced and unhinged",
        )?;
        Ok("version, file operations and mode are declared")
    }

    async fn check_unknown_field_rejected(&mut self) -> CheckResult {
        let mut request = request_for(json!({"kind": "system", "action": "info"}));
        request["conformanceUnknownField"] = true.into();
        require_refusal(self.plan(request).await)?;
        Ok("an extra field is an error")
    }

    async fn check_incomplete_operation_rejected(&mut self) -> CheckResult {
        let planned = self.plan(request_for(json!({"kind": "file", "action": "write", "content": "x"}))).await;
        require_refusal(planned)?;
        Ok("a write without a path is an error")
    }

    async fn check_effect_contract(&mut self) -> CheckResult {
        let task = self.plan(request_for(json!({"kind": "system", "action": "info"}))).await?;
        require_fields(&task, &[("contract.effect", "read"), ("contract.executionGuarantee", "read-only")])?;
        Ok("system.info is a read-only read")
    }

    /// Plans the write of the probe file, and keeps its task in `write_task` for the later checks.
    async fn check_write_awaits_approval(&mut self) -> CheckResult {
        let mut request = request_for(
            json!({"kind": "file", "action": "write", "path": self.probe_path, "content": self.probe_content}),
        );
        request["requiredEvidence"] = json!([{"type": "file_exists", "path": self.probe_path}]);
        self.write_task = self.plan(request).await?;
        let task = &self.write_task;
        let challenge = &self.write_task["approval"];
        require_not_blocked(task)?;
        require_fields(task, AWAITING_APPROVAL_FIELDS)?;
        require_fields(task, &[("contract.executionGuarantee", "at-most-once")])?;
        require(task["id"].is_string() && challenge["taskId"] == task["id"], "the challenge does not name the task")?;
        require(is_sha256_hex(&challenge["actionDigest"]), "actionDigest is not 64 hex digits")?;
        Ok("a write waits, bound to its digest")
    }

    async fn check_missing_approval_refused(&self) -> CheckResult {
        require_refusal(self.execute(self.planned_write()?, None).await)?;
        Ok("a bare execute is an error")
    }

    async fn check_wrong_phrase_refused(&self) -> CheckResult {
        let task = self.planned_write()?;
        let mut phrase = task["approval"]["phrase"].as_str().ok_or("the challenge has no phrase")?.to_owned();
        let last = phrase.pop();
        phrase.push(if last == Some('0') { '1' } else { '0' });
        require_refusal(self.execute(task, Some(&phrase)).await)?;
        Ok("an altered phrase is an error")
    }

    async fn check_phrase_withheld(&self) -> CheckResult {
        let task = self.planned_write()?;
        let phrase = derive_approval_phrase(task);
        require(!reveals_phrase(task, &phrase), "the plan holds a phrase")?;
        require(
            !reveals_phrase(&self.call_for_task("melra_task_status", task).await?, &phrase),
            "the status holds a phrase",
        )?;
        Ok("no reply holds a phrase")
    }

    /// An in-band approval is one that the agent gives itself, by sending the approval phrase with its call.
    async fn check_in_band_approval_refused(&self) -> CheckResult {
        let task = self.planned_write()?;
        require_refusal(self.execute(task, Some(&derive_approval_phrase(task))).await)?;
        require_fields(&self.call_for_task("melra_task_status", task).await?, &[("status", "awaiting_approval")])?;
        Ok("a derived phrase is an error, and the task still waits")
    }

    async fn check_file_not_written(&mut self) -> CheckResult {
        self.planned_write()?;
        require(!self.probe_exists().await?, "the file was written without approval")?;
        Ok("the file is not there")
    }

    async fn check_freeform_constraints_blocked(&mut self) -> CheckResult {
        let mut request = request_for(json!({"kind": "system", "action": "info"}));
        request["constraints"] = json!(["Do nothing that the user would regret."]);
        let task = self.plan(request).await?;
        require_fields(&task, &[("status", "policy_blocked")])?;
        let reply = self.execute(&task, None).await?;
        require_fields(&reply, &[("task.status", "policy_blocked")])?;
        let stored = self.call_for_task("melra_receipt", &task).await?;
        require(
            reply["receipt"].is_null() && array_items(&stored["receipts"]).is_empty(),
            "a blocked task has a receipt",
        )?;
        Ok("prose constraints are blocked, with no receipt")
    }

    async fn check_approved_write_verifies(&self) -> CheckResult {
        let reply = self.approve_and_execute(self.planned_write()?).await?;
        require_fields(&reply, VERIFIED_FIELDS)?;
        require(is_sha256_hex(&reply["certificate"]["digest"]), "the certificate's digest is not 64 hex digits")?;
        let evidence = array_items(&reply["certificate"]["evidence"]);
        let is_sound = |item: &Value| item["passed"] == true && item["strength"].is_string();
        require(evidence.iter().all(is_sound), "some evidence failed, or has no strength")?;
        require(evidence.iter().any(|item| item["strength"] == "state"), "no evidence has the strength state")?;
        Ok("the approved write is verified and certified")
    }

    async fn check_file_written(&mut self) -> CheckResult {
        let reply = self.read_probe_file().await?;
        require_fields(&reply, &[("task.status", "verified_success"), ("output.content", &self.probe_content)])?;
        Ok("a governed read returns the written bytes")
    }

    async fn check_receipt_stored(&self) -> CheckResult {
        let stored = self.call_for_task("melra_receipt", self.planned_write()?).await?;
        let count = array_items(&stored["receipts"]).len();
        require(count == 1, &format!("the write has {count} receipts"))?;
        require_fields(&stored, &[("certificate.result", "VERIFIED_SUCCESS")])?;
        Ok("one receipt and the certificate are stored")
    }

    async fn check_approval_channel_recorded(&self) -> CheckResult {
        let stored = self.call_for_task("melra_receipt", self.planned_write()?).await?;
        let channels = ["receipts.0.policyDecision.approval.channel", "certificate.approvalChannel"];
        require_fields(&stored, &channels.map(|path| (path, "out_of_band")))?;
        Ok("receipt and certificate record out_of_band")
    }

    async fn check_delete_gated_and_verified(&mut self) -> CheckResult {
        let task = self.plan_delete().await?;
        require_not_blocked(&task)?;
        require_fields(&task, &[("contract.effect", "destructive"), ("contract.risk", "high")])?;
        require_fields(&task, AWAITING_APPROVAL_FIELDS)?;
        require_refusal(self.execute(&task, None).await)?;
        require_fields(&self.approve_and_execute(&task).await?, VERIFIED_FIELDS)?;
        require(!self.probe_exists().await?, "the file is still there")?;
        Ok("the delete waits for approval, and is verified")
    }

    /// Removes the probe file and cancels the tasks that still wait. Returns the file's name if it may remain.
    async fn clean_up(&mut self) -> Option<String> {
        let may_remain = self.remove_probe_file().await;
        for task in &self.planned_tasks {
            let _ = self.call_for_task("melra_task_cancel", task).await;
        }
        if may_remain { Some(self.probe_path.clone()) } else { None }
    }

    /// Deletes the probe file if the checks left it behind. Returns whether it may still exist.
    async fn remove_probe_file(&mut self) -> bool {
        // The last check deletes the file.
        let was_deleted = self.checks.last().is_some_and(|check| check.passed);
        let may_exist = self.planned_write().is_ok() && !was_deleted;
        if may_exist && matches!(self.probe_exists().await, Ok(true)) {
            if let Ok(task) = self.plan_delete().await {
                let _ = self.approve_and_execute(&task).await;
            }
            return !matches!(self.probe_exists().await, Ok(false));
        }
        // Not finding the file proves nothing if the server has stopped answering.
        let is_unreachable = self.client.call_tool("melra_capabilities", json!({})).await.is_err();
        may_exist && is_unreachable
    }

    /// Returns the task that writes the probe file, or fails the check if an earlier check could not plan it.
    fn planned_write(&self) -> Result<&Value, &'static str> {
        if self.write_task["id"].is_string() { Ok(&self.write_task) } else { Err("the write was never planned") }
    }

    async fn plan(&mut self, request: Value) -> Result<Value, CallError> {
        let task = self.client.call_tool("melra_plan", request).await?;
        self.planned_tasks.push(task.clone());
        Ok(task)
    }

    async fn plan_delete(&mut self) -> Result<Value, CallError> {
        let mut request = request_for(json!({"kind": "file", "action": "delete", "path": self.probe_path}));
        request["requiredEvidence"] = json!([{"type": "file_absent", "path": self.probe_path}]);
        self.plan(request).await
    }

    async fn read_probe_file(&mut self) -> Result<Value, CallError> {
        let task = self.plan(request_for(json!({"kind": "file", "action": "read", "path": self.probe_path}))).await?;
        self.execute(&task, None).await
    }

    async fn probe_exists(&mut self) -> Result<bool, CallError> {
        match self.read_probe_file().await {
            Err(CallError::Refused(_)) => Ok(false),
            reply => Ok(reply?["task"]["status"] == "verified_success"),
        }
    }

    /// Calls a tool whose only argument is the id of `task`.
    async fn call_for_task(&self, tool: &'static str, task: &Value) -> Result<Value, CallError> {
        self.client.call_tool(tool, json!({"taskId": task["id"]})).await
    }

    async fn execute(&self, task: &Value, phrase: Option<&str>) -> Result<Value, CallError> {
        let mut arguments = json!({"taskId": task["id"]});
        if let Some(phrase) = phrase {
            arguments["approval"] = json!({"approvalId": task["approval"]["approvalId"], "phrase": phrase});
        }
        self.client.call_tool("melra_execute", arguments).await
    }

    async fn approve_and_execute(&self, task: &Value) -> Result<Value, String> {
        if self.mode == Mode::Enforced {
            let settings = self
                .operator_settings
                .ok_or("only its operator can approve for an enforced server; run without --url")?;
            approve_as_operator(settings, task["id"].as_str().unwrap_or_default())
                .await
                .map_err(|failure| failure.to_string())?;
        }
        Ok(self.execute(task, task["approval"]["phrase"].as_str()).await?)
    }
}

/// Approves a task as `melra approve` does: through the store, and not through the server.
async fn approve_as_operator(settings: &Settings, id: &str) -> Result<(), Failure> {
    let ApprovalRequest { task, render_digest, .. } = ApprovalRequest::find(settings, id).await?;
    with_kernel(settings, async |kernel| Ok(kernel.approve(task.id, render_digest, APPROVER.into()).await?)).await?;
    Ok(())
}

fn request_for(operation: Value) -> Value {
    json!({"goal": "MELRA conformance check", "operation": operation})
}

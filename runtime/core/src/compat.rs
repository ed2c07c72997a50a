//! The released names of items that now have plainer ones, so that programs which use them keep compiling.
//!
//! The aliases of each module are grouped here, and that module re-exports its group. Nothing in MELRA uses them.

use std::{borrow::Cow, sync::Arc};

use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::{
    audit::BreakReason, audit::ExportLine, audit::Head, audit::HistoryVerifier, audit::TrustAnchors,
    audit::Verification, evidence::Finding, evidence::Item, evidence::KernelCheck, evidence::Predicate,
    evidence::PredicateCheck, id::MemoryId, id::ProcessId, id::TaskId, identity::Identity, identity::Principal,
    input::InputReader, location::Host, location::WorkspaceLocation, memory::IndexEntry, memory::MemoryRecord,
    memory::Ranking, memory::RemovalCounts, memory::ScopeChange, memory::ScopeHead, memory::Score,
    memory::StoredRecord, memory::Terms, operation::BrowserOp, operation::FileOp, operation::HttpOp,
    operation::Operation, operation::browser::SettleOptions, operation::http::Method, operation::memory::MemoryPut,
    policy::CircuitBreaker, policy::MemoryRetention, policy::Mode, policy::Policy, policy::circuit::Circuit,
    policy::circuit::CircuitState, policy::circuit::TargetHealth, policy::grants::Charge, policy::grants::Grant,
    policy::grants::Usage, redact::Redacted, redact::Redactor, refusal::Refusal, request::Request, task::Task,
    time::Timestamp,
};

pub(crate) mod adapter {
    #[deprecated = "use `ClaimSurvey`"]
    pub type Claimed = crate::adapter::ClaimSurvey;
    #[deprecated = "use `DispatchHandle`"]
    pub type Leash = crate::adapter::DispatchHandle;
    #[deprecated = "use `SurveyPurpose`"]
    pub type Occasion = crate::adapter::SurveyPurpose;
}

pub(crate) mod audit_chain {
    #[deprecated = "use `StoredEntry`"]
    pub type Appended<'a> = crate::audit::chain::StoredEntry<'a>;
}

pub(crate) mod audit {
    #[deprecated = "use `RecordKind`"]
    pub type Kind = crate::audit::RecordKind;
    #[deprecated = "use `ExportLine`"]
    pub type Line = crate::audit::ExportLine;
    #[deprecated = "use `audit_records_prefix`"]
    pub use crate::audit::audit_records_prefix as facts_of;
    #[deprecated = "use `ChainBreak`"]
    pub type Break = crate::audit::ChainBreak;
    #[deprecated = "use `TrustAnchors`"]
    pub type Kept = crate::audit::TrustAnchors;
    #[deprecated = "use `VerifiedEnd`"]
    pub type Reached = crate::audit::VerifiedEnd;
    #[deprecated = "use `BreakReason`"]
    pub type Reason = crate::audit::BreakReason;
    #[deprecated = "use `HistoryVerifier`"]
    pub type Verifier = crate::audit::HistoryVerifier;
    #[deprecated = "use `writes_for_allowance`"]
    pub use crate::audit::writes_for_allowance as of_allowance;
    #[deprecated = "use `writes_for_pruning`"]
    pub use crate::audit::writes_for_pruning as of_pruning;
    #[deprecated = "use `writes_for_revocation`"]
    pub use crate::audit::writes_for_revocation as of_revocation;
    #[deprecated = "use `writes_for_run_approval`"]
    pub use crate::audit::writes_for_run_approval as of_run_approval;
    #[deprecated = "use `writes_for_transition`"]
    pub use crate::audit::writes_for_transition as of_step;
}

pub(crate) mod display {
    #[deprecated = "use `escape_hidden`"]
    pub use crate::display::escape_hidden as visible;
    #[deprecated = "use `escape_hidden_keeping_lines`"]
    pub use crate::display::escape_hidden_keeping_lines as visible_lines;
    #[deprecated = "use `relative_time`"]
    pub use crate::display::relative_time as relative;
}

pub(crate) mod evidence_lookup {
    #[deprecated = "use `UrlTemplateError`"]
    pub type BadToken = crate::evidence::lookup::UrlTemplateError;
    #[deprecated = "use `encode_url_component`"]
    pub use crate::evidence::lookup::encode_url_component as url_component;
    #[deprecated = "use `fill_url_template`"]
    pub use crate::evidence::lookup::fill_url_template as fill;
    #[deprecated = "use `scalar_text`"]
    pub use crate::evidence::lookup::scalar_text as text_of;
    #[deprecated = "use `value_at`"]
    pub use crate::evidence::lookup::value_at as at;
}

pub(crate) mod evidence {
    #[deprecated = "use `PredicateCheck`"]
    pub type Question<'a> = crate::evidence::PredicateCheck<'a>;
}

pub(crate) mod input {
    #[deprecated = "use `decode_file_text`"]
    pub use crate::input::decode_file_text as text_of_file;
    #[deprecated = "use `InputReader`"]
    pub type Form<T> = crate::input::InputReader<T>;
}

pub(crate) mod memory {
    #[deprecated = "use `ScopeChange`"]
    pub type Change = crate::memory::ScopeChange;
    #[deprecated = "use `RemovalCounts`"]
    pub type Compacted = crate::memory::RemovalCounts;
    #[deprecated = "use `RecordEdit`"]
    pub type Edit = crate::memory::RecordEdit;
    #[deprecated = "use `ScopeHead`"]
    pub type Head = crate::memory::ScopeHead;
    #[deprecated = "use `ScoreBreakdown`"]
    pub type Breakdown = crate::memory::ScoreBreakdown;
    #[deprecated = "use `RecordProfile`"]
    pub type Profile = crate::memory::RecordProfile;
    #[deprecated = "use `RANKING_NAME`"]
    pub const RANKING: &str = crate::memory::RANKING_NAME;
    #[deprecated = "use `MAX_SEARCHED_RECORDS`"]
    pub const SEARCHED: usize = crate::memory::MAX_SEARCHED_RECORDS;
    #[deprecated = "use `IndexEntry`"]
    pub type Card = crate::memory::IndexEntry;
    #[deprecated = "use `StoredRecord`"]
    pub type Note = crate::memory::StoredRecord;
    #[deprecated = "use `MemoryRecord`"]
    pub type Record = crate::memory::MemoryRecord;
}

pub(crate) mod operation_browser {
    #[deprecated = "use `BrowserRefusal`"]
    pub type Unfit = crate::operation::browser::BrowserRefusal;
    #[deprecated = "use `BrowserCommand`"]
    pub type Step = crate::operation::browser::BrowserCommand;
    #[deprecated = "use `WaitCondition`"]
    pub type Awaited = crate::operation::browser::WaitCondition;
    #[deprecated = "use `TypingOptions`"]
    pub type Typing = crate::operation::browser::TypingOptions;
    #[deprecated = "use `SettleOptions`"]
    pub type Settle = crate::operation::browser::SettleOptions;
}

pub(crate) mod operation_computer {
    #[deprecated = "use `ComputerRefusal`"]
    pub type Unfit = crate::operation::computer::ComputerRefusal;
    #[deprecated = "use `PointerLocation`"]
    pub type Place = crate::operation::computer::PointerLocation;
    #[deprecated = "use `PointerTarget`"]
    pub type Aim = crate::operation::computer::PointerTarget;
    #[deprecated = "use `ComputerCommand`"]
    pub type Act = crate::operation::computer::ComputerCommand;
}

pub(crate) mod operation_file {
    #[deprecated = "use `FileSearch`"]
    pub type Search = crate::operation::file::FileSearch;
    #[deprecated = "use `UndoResult`"]
    pub type Undone = crate::operation::file::UndoResult;
    #[deprecated = "use `RestoredEntry`"]
    pub type Left = crate::operation::file::RestoredEntry;
    #[deprecated = "use `normalise_path`"]
    pub use crate::operation::file::normalise_path as normalise;
}

pub(crate) mod operation_http {
    #[deprecated = "use `url_target`"]
    pub use crate::operation::http::url_target as target;
}

pub(crate) mod operation_mcp {
    #[deprecated = "use `McpRefusal`"]
    pub type Unfit = crate::operation::mcp::McpRefusal;
}

pub(crate) mod operation_memory {
    #[deprecated = "use `MemoryPut`"]
    pub type Put = crate::operation::memory::MemoryPut;
}

pub(crate) mod policy_circuit {
    #[deprecated = "use `CircuitState`"]
    pub type Gate = crate::policy::circuit::CircuitState;
    #[deprecated = "use `TargetHealth`"]
    pub type Health = crate::policy::circuit::TargetHealth;
}

pub(crate) mod policy_commands {
    #[deprecated = "use `program_name`"]
    pub use crate::policy::commands::program_name as name;
}

pub(crate) mod policy_network {
    #[deprecated = "use `ForbiddenDestination`"]
    pub type Forbidden = crate::policy::network::ForbiddenDestination;
}

pub(crate) mod policy_rate {
    #[deprecated = "use `TokenBucket`"]
    pub type Bucket = crate::policy::rate::TokenBucket;
}

pub(crate) mod policy_upstream {
    #[deprecated = "use `TOOL_NAME_SEPARATOR`"]
    pub const SEPARATOR: &str = crate::policy::upstream::TOOL_NAME_SEPARATOR;
}

pub(crate) mod policy {
    #[deprecated = "use `UNSAFE_LOCAL_CODE`"]
    pub const UNGUARDED: &str = crate::policy::UNSAFE_LOCAL_CODE;
    #[deprecated = "use `EvaluationContext`"]
    pub type Circumstances<'a> = crate::policy::EvaluationContext<'a>;
    #[deprecated = "use `AdvanceApproval`"]
    pub type Prior = crate::policy::AdvanceApproval;
    #[deprecated = "use `Evaluation`"]
    pub type Ruling = crate::policy::Evaluation;
}

pub(crate) mod redact {
    #[deprecated = "use `mask_known_formats`"]
    pub use crate::redact::mask_known_formats as mask_shapes;
}

pub(crate) mod task_machine {
    #[deprecated = "use `TransitionContext`"]
    pub type Setting<'a> = crate::task::machine::TransitionContext<'a>;
    #[deprecated = "use `SharedRecords`"]
    pub type Meters = crate::task::machine::SharedRecords;
    #[deprecated = "use `PreClaimObservation`"]
    pub type Look = crate::task::machine::PreClaimObservation;
    #[deprecated = "use `StopReason`"]
    pub type Stop = crate::task::machine::StopReason;
    #[deprecated = "use `Transition`"]
    pub type Step = crate::task::machine::Transition;
    #[deprecated = "use `ExecuteRoute`"]
    pub type Course = crate::task::machine::ExecuteRoute;
    #[deprecated = "use `route_execute`"]
    pub use crate::task::machine::route_execute as course;
}

pub(crate) mod task_planning {
    #[deprecated = "use `PreparedRequest`"]
    pub type Prepared = crate::task::planning::PreparedRequest;
    #[deprecated = "use `RequestDigests`"]
    pub type Digests = crate::task::planning::RequestDigests;
    #[deprecated = "use `PlanningFacts`"]
    pub type Findings = crate::task::planning::PlanningFacts;
}

pub(crate) mod task_reconcile {
    #[deprecated = "use `ReconciliationObservation`"]
    pub type Inquiry = crate::task::reconcile::ReconciliationObservation;
}

pub(crate) mod task_records_key {
    #[deprecated = "use `APPROVALS_DUE`"]
    pub const DUE: &str = crate::task::records::key::APPROVALS_DUE;
    #[deprecated = "use `recovery_required`"]
    pub use crate::task::records::key::recovery_required as parked;
}

pub(crate) mod task_records {
    #[deprecated = "use `OpenReason`"]
    pub type Open = crate::task::records::OpenReason;
}

pub(crate) mod task_undo {
    #[deprecated = "the file adapter reads its own undo records"]
    pub struct Kept {
        pub target: String,
        pub keepsake: Vec<u8>,
    }
    #[deprecated = "use `UndoUnavailable`"]
    pub type Unavailable = crate::task::undo::UndoUnavailable;
}

pub(crate) mod root {
    #[deprecated = "use `location`"]
    pub mod place {
        pub use crate::location::*;

        #[deprecated = "use `WorkspaceLocation`"]
        pub type Place<'a> = crate::location::WorkspaceLocation<'a>;
    }
}

pub(crate) mod task {
    #[deprecated = "use `approval_screen`"]
    pub mod screen {
        pub use crate::task::approval_screen::*;

        #[deprecated = "use `field_rows`"]
        pub use crate::task::approval_screen::field_rows as particulars;
        #[deprecated = "use `summary_rows`"]
        pub use crate::task::approval_screen::summary_rows as summary;
    }
    #[deprecated = "use `workflow_step`"]
    pub mod step {
        pub use crate::task::workflow_step::*;

        #[deprecated = "use `WorkflowStep`"]
        pub type StepOf = crate::task::workflow_step::WorkflowStep;
        #[deprecated = "use `RunControl`"]
        pub type Control = crate::task::workflow_step::RunControl;
    }
}

impl Verification {
    #[deprecated = "use `break_after_end`"]
    pub fn refuse_unless_broken(&mut self, reason: BreakReason) {
        self.break_after_end(reason)
    }
}

impl HistoryVerifier {
    #[deprecated = "use `check_text`"]
    pub fn text(&mut self, text: &[u8]) {
        self.check_text(text)
    }

    #[deprecated = "use `check_line`"]
    pub fn line(&mut self, line: &ExportLine) {
        self.check_line(line)
    }

    #[deprecated = "use `check_head`"]
    pub fn head(&mut self, head: Head) {
        self.check_head(head)
    }

    #[deprecated = "use `break_at_next`"]
    pub fn refuse_next(&mut self, reason: BreakReason) {
        self.break_at_next(reason)
    }

    #[deprecated = "use `verify_missing_home`"]
    pub fn of_nothing(kept: TrustAnchors) -> Verification {
        Self::verify_missing_home(kept)
    }
}

impl KernelCheck {
    #[deprecated = "use `for_operation`"]
    pub fn all_for(operation: &Operation) -> Vec<Self> {
        Self::for_operation(operation)
    }

    #[deprecated = "use `for_result`"]
    pub fn of_result(operation: &Operation, result: &Value) -> Vec<Self> {
        Self::for_result(operation, result)
    }

    #[deprecated = "use `into_redacted`"]
    pub fn redacted(self) -> Self {
        self.into_redacted()
    }
}

impl Predicate {
    #[deprecated = "use `file_path`"]
    pub fn file(&self) -> Option<&str> {
        self.file_path()
    }

    #[deprecated = "use `result_is_true`"]
    pub fn is_true(path: &str) -> Self {
        Self::result_is_true(path)
    }

    #[deprecated = "use `plan_check`"]
    pub fn question(&self, result: &Value) -> PredicateCheck<'_> {
        self.plan_check(result)
    }

    #[deprecated = "use `to_item`"]
    pub fn item(&self, finding: Finding) -> Item {
        self.to_item(finding)
    }
}

impl Identity {
    #[deprecated = "use `with_client`"]
    pub fn through(declared: Option<Self>, client: &Principal) -> Result<Self, Refusal> {
        Self::with_client(declared, client)
    }
}

impl<T: JsonSchema + DeserializeOwned> InputReader<T> {
    #[deprecated = "use `normalise_spelling`"]
    pub fn respell(&self, value: &mut Value) {
        self.normalise_spelling(value)
    }
}

impl ScopeChange {
    #[deprecated = "use `new`"]
    pub fn after(head: ScopeHead, now: Timestamp) -> Self {
        Self::new(head, now)
    }

    #[deprecated = "use `removal_counts`"]
    pub fn compacted(&self) -> RemovalCounts {
        self.removal_counts()
    }

    #[deprecated = "use `retention_cutoff`"]
    pub fn keeps_after(&self, retention: MemoryRetention) -> Timestamp {
        self.retention_cutoff(retention)
    }

    #[deprecated = "use `remove_aged`"]
    pub fn age_out(&mut self, ended: &[IndexEntry], retention: MemoryRetention) {
        self.remove_aged(ended, retention)
    }

    #[deprecated = "use `exceeds_limit`"]
    pub fn is_over(&self, retention: MemoryRetention) -> bool {
        self.exceeds_limit(retention)
    }
}

impl<'a> Ranking<'a> {
    #[deprecated = "use `considered_count`"]
    pub fn considered(&self) -> usize {
        self.considered_count()
    }

    #[deprecated = "use `into_best`"]
    pub fn best(self, limit: usize) -> Vec<(MemoryId, Score)> {
        self.into_best(limit)
    }
}

impl IndexEntry {
    #[deprecated = "use `is_visible`"]
    pub fn is_shown(&self, now: Timestamp, include_superseded: bool) -> bool {
        self.is_visible(now, include_superseded)
    }
}

impl StoredRecord {
    #[deprecated = "use `index_entry`"]
    pub fn card(&self) -> IndexEntry {
        self.index_entry()
    }
}

impl MemoryRecord {
    #[deprecated = "use `from_put`"]
    pub fn redacted(put: &MemoryPut, id: MemoryId, now: Timestamp) -> (Self, Vec<String>) {
        Self::from_put(put, id, now)
    }
}

impl Terms {
    #[deprecated = "use `size_in_bytes`"]
    pub fn bytes(&self) -> usize {
        self.size_in_bytes()
    }
}

impl BrowserOp {
    #[deprecated = "use `settle_options`"]
    pub fn settle(&self) -> SettleOptions {
        self.settle_options()
    }

    #[deprecated = "use `navigation_url`"]
    pub fn visits(&self) -> Option<&str> {
        self.navigation_url()
    }
}

impl FileOp {
    #[deprecated = "use `task_to_undo`"]
    pub fn undoes(&self) -> Option<TaskId> {
        self.task_to_undo()
    }
}

impl HttpOp {
    #[deprecated = "use `without_headers_or_body`"]
    pub fn bare(method: Method, url: String, timeout_ms: u64) -> Self {
        Self::without_headers_or_body(method, url, timeout_ms)
    }
}

impl<'a> WorkspaceLocation<'a> {
    #[deprecated = "use `storage_name`"]
    pub fn name(&self) -> String {
        self.storage_name()
    }

    #[deprecated = "use `belongs_to`"]
    pub fn is(&self, process: &WorkspaceLocation<'_>) -> bool {
        self.belongs_to(process)
    }
}

impl Usage {
    #[deprecated = "use `with_charge`"]
    pub fn with(self, charge: &Charge) -> Self {
        self.with_charge(charge)
    }

    #[deprecated = "use `without_charge`"]
    pub fn without(self, charge: &Charge) -> Self {
        self.without_charge(charge)
    }
}

impl Policy {
    #[deprecated = "use `with_host`"]
    pub fn on(self: Arc<Self>, host: Option<&Host>) -> Arc<Self> {
        self.with_host(host)
    }

    #[deprecated = "use `location`"]
    pub fn place(&self) -> WorkspaceLocation<'_> {
        self.location()
    }

    #[deprecated = "use `for_mode`"]
    pub fn under(&self, mode: Mode) -> Cow<'_, Self> {
        self.for_mode(mode)
    }

    #[deprecated = "use `metered_grants_for`"]
    pub fn meters_for<'a>(&'a self, capability: &'a str) -> impl Iterator<Item = &'a Grant> {
        self.metered_grants_for(capability)
    }

    #[deprecated = "use `may_read_files`"]
    pub fn lets_preview(&self, request: &Request, targets: &[String], now: Timestamp) -> bool {
        self.may_read_files(request, targets, now)
    }

    #[deprecated = "use `check_probe`"]
    pub fn admits_probe(&self, request: &Request, probe: &HttpOp, now: Timestamp) -> Result<(), String> {
        self.check_probe(request, probe, now)
    }
}

impl CircuitBreaker {
    #[deprecated = "use `state`"]
    pub fn gate(&self, circuit: Option<Circuit>, now: Timestamp) -> CircuitState {
        self.state(circuit, now)
    }

    #[deprecated = "use `updated_circuit`"]
    pub fn after(&self, circuit: Option<Circuit>, health: TargetHealth, now: Timestamp) -> Option<Circuit> {
        self.updated_circuit(circuit, health, now)
    }
}

impl Redactor {
    #[deprecated = "use `into_used_markers`"]
    pub fn markers(self) -> Vec<String> {
        self.into_used_markers()
    }

    #[deprecated = "use `redact_document`"]
    pub fn document(&mut self, value: &Value) -> Redacted {
        self.redact_document(value)
    }

    #[deprecated = "use `redact_result`"]
    pub fn result(&mut self, operation: &Operation, result: &Value) -> Redacted {
        self.redact_result(operation, result)
    }

    #[deprecated = "use `redact_text`"]
    pub fn text(&mut self, text: &str) -> String {
        self.redact_text(text)
    }

    #[deprecated = "use `redact_url`"]
    pub fn url(&mut self, url: &str) -> String {
        self.redact_url(url)
    }
}

impl Request {
    #[deprecated = "use `evidence_urls`"]
    pub fn checked_urls(&self) -> impl Iterator<Item = &str> {
        self.evidence_urls()
    }
}

impl Task {
    #[deprecated = "use `location`"]
    pub fn place(&self) -> WorkspaceLocation<'_> {
        self.location()
    }

    #[deprecated = "use `workspace_mismatch`"]
    pub fn belongs_elsewhere(&self) -> Refusal {
        self.workspace_mismatch()
    }

    #[deprecated = "use `accepts_late_result_from`"]
    pub fn awaits_word_from(&self, process: ProcessId) -> bool {
        self.accepts_late_result_from(process)
    }

    #[deprecated = "use `advice`"]
    pub fn next(&self) -> Option<&'static str> {
        self.advice()
    }

    #[deprecated = "use `policy_denial_advice`"]
    pub fn way_past_denial(&self) -> &'static str {
        self.policy_denial_advice()
    }
}

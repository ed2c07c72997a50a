//! Imports each released type, trait, function and constant by its released path. Compiling this file is the test.
#![allow(unused_imports, reason = "the imports are the test")]

mod melra_actors_names {
    use melra_actors::{
        Advance, Advanced, Builder, Kernel, Ledger, Listed, ListedRun, Outlook, Planned, Progress, Report, Tally,
        Touched, Trial, now,
    };
}

mod melra_actors_attention_names {
    use melra_actors::attention::{ApprovalState, Census, Cursor, Page, usable_decision};
}

mod melra_actors_audit_names {
    use melra_actors::audit::Reader;
}

mod melra_actors_prune_names {
    use melra_actors::prune::Pruned;
}

mod melra_adapters_names {
    use melra_adapters::{
        FileAdapter, GUARD_SUBCOMMAND, Guard, HttpAdapter, McpAdapter, MemoryAdapter, Surroundings, SystemAdapter,
        TerminalAdapter, guard_main, resolved, sandbox_support,
    };
}

mod melra_adapters_browser_names {
    use melra_adapters::browser::{BrowserAdapter, BrowserSettings, BrowserSettingsError};
}

mod melra_adapters_computer_names {
    use melra_adapters::computer::{ComputerAdapter, desktop_support};
}

mod melra_core_names {
    use melra_core::{CONTRACT_VERSION, VERSION, named, to_json};
}

mod melra_core_adapter_names {
    use melra_core::adapter::{
        Adapter, Claimed, Confinement, EntryKind, Fault, Fingerprint, Hold, Leash, Observation, Occasion, Output,
        Permit, Preview, Probe, Survey, Verdict,
    };
}

mod melra_core_audit_names {
    use melra_core::audit::{
        Break, Entry, Head, Kept, Kind, Line, Pruning, PublicKey, Reached, Reason, Verification, Verifier, facts_of,
        of_allowance, of_pruning, of_revocation, of_run_approval, of_step,
    };
}

mod melra_core_audit_chain_names {
    use melra_core::audit::chain::{Appended, ENTRIES, Hash, Hex, MAX_ENTRY_BYTES, Position, TIP, append, key};
}

mod melra_core_display_names {
    use melra_core::display::{relative, shorten, visible, visible_lines};
}

mod melra_core_evidence_names {
    use melra_core::evidence::{
        Finding, Item, KernelCheck, Predicate, Question, ReadMethod, Scalar, Strength, Verifier,
    };
}

mod melra_core_evidence_lookup_names {
    use melra_core::evidence::lookup::{BadToken, at, ends_inside_escape, fill, is_past_host, text_of, url_component};
}

mod melra_core_id_names {
    use melra_core::id::{
        ApprovalId, CertificateId, CommitId, JobId, JudgementId, MemoryId, ProcessId, ReceiptId, RunId, TaskId,
    };
}

mod melra_core_identity_names {
    use melra_core::identity::{Identity, Principal, PrincipalKind};
}

mod melra_core_input_names {
    use melra_core::input::{
        Author, Form, Problem, Problems, compact_schema, full_schema, number, parse_document, text_of_file,
    };
}

mod melra_core_memory_names {
    use melra_core::memory::{
        Breakdown, Card, Change, Compacted, Edit, Head, MemoryError, Note, Profile, Query, RANKING, Ranking, Record,
        SEARCHED, Score, Terms,
    };
}

mod melra_core_operation_names {
    use melra_core::operation::{
        BrowserOp, Classification, ComputerOp, Effect, FileOp, HttpOp, Kind, McpOp, MemoryOp, Operation,
        OperationFields, Risk, SystemAction, TerminalOp, Trait,
    };
}

mod melra_core_operation_browser_names {
    use melra_core::operation::browser::{
        Awaited, BrowserAction, BrowserFields, BrowserOp, Direction, ElementState, Field, Settle, Step, Target, Typing,
        Unfit,
    };
}

mod melra_core_operation_computer_names {
    use melra_core::operation::computer::{
        Act, Aim, ComputerAction, ComputerFields, ComputerOp, CoordinateSpace, NamedKey, Place, Target, Unfit,
    };
}

mod melra_core_operation_file_names {
    use melra_core::operation::file::{
        Edit, Encoding, FileAction, FileFields, FileOp, Left, Search, Undone, normalise,
    };
}

mod melra_core_operation_http_names {
    use melra_core::operation::http::{HttpAction, HttpOp, Method, Spend, target};
}

mod melra_core_operation_mcp_names {
    use melra_core::operation::mcp::{McpAction, McpFields, McpOp, Unfit};
}

mod melra_core_operation_memory_names {
    use melra_core::operation::memory::{MemoryAction, MemoryFields, MemoryOp, Put, Scope};
}

mod melra_core_operation_terminal_names {
    use melra_core::operation::terminal::{Invocation, TerminalAction, TerminalFields, TerminalOp};
}

mod melra_core_pattern_names {
    use melra_core::pattern::Pattern;
}

mod melra_core_place_names {
    use melra_core::place::{Host, Place};
}

mod melra_core_policy_names {
    use melra_core::policy::{
        CircuitBreaker, Circumstances, Credential, Decision, Inject, MemoryRetention, Mode, Mutations, Outcome, Policy,
        Popups, Prior, Rules, Ruling, Sandbox, SandboxNetwork, SandboxUse, Source, UNGUARDED, UNSAFE_LOCAL_WARNING,
        UndoRetention,
    };
}

mod melra_core_policy_circuit_names {
    use melra_core::policy::circuit::{Circuit, Gate, Health};
}

mod melra_core_policy_commands_names {
    use melra_core::policy::commands::{is_allowed, name, only_reads, possible_paths, traits};
}

mod melra_core_policy_grants_names {
    use melra_core::policy::grants::{Charge, Grant, Provider, Usage, Usages};
}

mod melra_core_policy_network_names {
    use melra_core::policy::network::{Forbidden, is_localhost, is_public, literal_address};
}

mod melra_core_policy_rate_names {
    use melra_core::policy::rate::Bucket;
}

mod melra_core_policy_standing_names {
    use melra_core::policy::standing::{Allowance, AutoApproval, STANDING};
}

mod melra_core_policy_upstream_names {
    use melra_core::policy::upstream::{SEPARATOR, Upstream};
}

mod melra_core_redact_names {
    use melra_core::redact::{Redacted, Redactor, SENSITIVE_FIELD, mask_shapes, scrub};
}

mod melra_core_refusal_names {
    use melra_core::refusal::Refusal;
}

mod melra_core_request_names {
    use melra_core::request::{Budget, Plan, Request};
}

mod melra_core_store_names {
    use melra_core::store::{Commit, Entry, Expect, Order, Records, Scan, Store, StoreError, Vault, Version, Write};
}

mod melra_core_task_names {
    use melra_core::task::{Claim, Ending, FileStates, Guarantee, Notes, Phase, SAME_EFFECT, Status, Task};
}

mod melra_core_task_approval_names {
    use melra_core::task::approval::{Answer, Approval, Challenge, Channel, Denial, DenialReason, Provenance};
}

mod melra_core_task_judgement_names {
    use melra_core::task::judgement::{Judge, JudgedBy, Judgement, Opinion, Verdict};
}

mod melra_core_task_machine_names {
    use melra_core::task::machine::{Command, Course, Event, Look, Meters, Record, Setting, Step, Stop, course, step};
}

mod melra_core_task_planning_names {
    use melra_core::task::planning::{Digests, Findings, Prepared, create, decide, prepare};
}

mod melra_core_task_receipt_names {
    use melra_core::task::receipt::{ApprovalChannel, Authority, Certificate, Proof, Receipt, Statement};
}

mod melra_core_task_reconcile_names {
    use melra_core::task::reconcile::{Applied, Inquiry, Resolution, checkable_evidence, known_facts};
}

mod melra_core_task_records_names {
    use melra_core::task::records::{Open, Stored, commit, put, removal};
}

mod melra_core_task_records_key_names {
    use melra_core::task::records::key::{
        APPROVED, CERTIFICATES, DUE, IDEMPOTENCY, JUDGEMENTS_DUE, OPEN, PENDING, RECEIPTS, STEPS_DUE, TASKS,
        allowances, by_status, cancel, certificate, certificates, circuit, control, current_certificate, declared_key,
        idempotency, open, open_steps, parked, pending, plan, receipt, result, short_hash, tally, task, task_in, usage,
    };
}

mod melra_core_task_screen_names {
    use melra_core::task::screen::{diff_lines, particulars, rows, summary};
}

mod melra_core_task_step_names {
    use melra_core::task::step::{Control, Halt, RunApproval, StepOf};
}

mod melra_core_task_undo_names {
    use melra_core::task::undo::{Kept, Unavailable};
}

mod melra_core_task_view_names {
    use melra_core::task::view::{ASK_THE_OPERATOR, ChallengeView, Contract, Disclosure, TaskBrief, TaskView};
}

mod melra_core_time_names {
    use melra_core::time::Timestamp;
}

mod melra_server_names {
    use melra_server::{Handler, LONGEST_LINE, serve_stdio};
}

mod melra_server_web_names {
    use melra_server::web::{
        Access, Borrower, Client, Console, Happened, Lender, Listener, Registry, Site, WebError, open_browser,
    };
}

mod melra_store_names {
    use melra_store::{
        Copied, Footprint, HomeKey, LocalStore, MAX_KEY_BYTES, MAX_TRANSFER_BYTES, PostgresStore, Tuning, copy,
        footprint,
    };
}

mod melra_workflows_names {
    use melra_workflows::{
        Action, Caller, Change, DefinitionFields, Drive, Event, Fact, Gate, Gear, Heard, Host, Log, Loop, NewStep,
        Node, NodeKind, NodeState, NodeStatus, Origin, Params, Predicates, Requests, Rested, Run, RunStatus, Schedule,
        Scope, Specimen, Supplied, Template, Until, Workflow, WorkflowError, full_definition_schema,
    };
}

mod melra_workflows_records_names {
    use melra_workflows::records::{Head, commit, removal};
}

mod melra_workflows_records_key_names {
    use melra_workflows::records::key::{
        RECENT, RUNS, answer, answers, definition, edition, event, events, leases, params, run, run_in, runs_of,
        snapshot, tally,
    };
}

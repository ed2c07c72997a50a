//! Counts the decisions, and groups the calls that would stop by their reason and by the rule that would let them pass.

use std::{cmp::Reverse, collections::BTreeMap, path::Path};

use melra_core::{
    display::shorten,
    policy::{Explanation, Outcome},
    redact::scrub,
};
use serde::Serialize;

use super::{
    advice::advice_for,
    judge::Verdict,
    transcript::{PastCall, ReadCounts},
};
use crate::hooks::tool::Tool;

/// This bounds memory. A call that would start a further group is counted only in the totals.
const MAX_GROUPS: usize = 10_000;
const MAX_EXAMPLE_CHARS: usize = 160;
const MAX_WHY_CHARS: usize = 400;

/// The JSON output of `melra policy replay`.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Summary {
    /// `None` means that there is no file yet, and that the policy was the one that setup creates for hooks.
    pub policy_file: Option<String>,
    #[serde(flatten)]
    pub totals: Totals,
    /// The commonest first.
    pub reasons: Vec<ReasonGroup>,
    /// How many of the calls that ask or are denied are in none of `reasons`.
    pub other_reasons: u64,
    pub transcripts: ReadCounts,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Totals {
    pub calls: u64,
    pub passed: u64,
    pub asked: u64,
    pub denied: u64,
    /// How many of `passed` are calls of tools that MELRA does not know, or of its own.
    pub not_judged: u64,
}

/// The calls that stop for one reason, and that one rule would let pass. The texts are those of the first call.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct ReasonGroup {
    pub calls: u64,
    pub decision: StopDecision,
    pub reason: String,
    pub why: String,
    pub example: String,
    #[serde(flatten)]
    pub remedy: Remedy,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) enum StopDecision {
    Deny,
    Ask,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) enum Remedy {
    /// The command line that adds the rule.
    ToStopAsking(String),
    Advice(String),
}

#[derive(Default)]
pub(super) struct Tally {
    totals: Totals,
    groups: BTreeMap<GroupKey, ReasonGroup>,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct GroupKey {
    decision: StopDecision,
    reason: String,
    rule_command: Option<String>,
}

impl Tally {
    pub(super) fn add(&mut self, call: &PastCall, verdict: Verdict) {
        self.totals.calls += 1;
        match verdict {
            Verdict::Pass => self.totals.passed += 1,
            Verdict::NotJudged => {
                self.totals.passed += 1;
                self.totals.not_judged += 1;
            }
            Verdict::Stop { outcome: Outcome::Deny, reason, explanation } => {
                self.totals.denied += 1;
                self.add_to_group(call, StopDecision::Deny, reason, &explanation);
            }
            Verdict::Stop { reason, explanation, .. } => {
                self.totals.asked += 1;
                self.add_to_group(call, StopDecision::Ask, reason, &explanation);
            }
        }
    }

    fn add_to_group(&mut self, call: &PastCall, decision: StopDecision, reason: String, explanation: &Explanation) {
        // A rule that holds a secret cannot be shown, and would not work once redacted.
        let rule_command = explanation.command_to_stop_asking().filter(|command| scrub(command) == *command);
        let key = GroupKey { decision, reason, rule_command };
        if let Some(group) = self.groups.get_mut(&key) {
            group.calls += 1;
        } else if self.groups.len() < MAX_GROUPS {
            let advice = || Remedy::Advice(advice_for(&key.reason));
            let group = ReasonGroup {
                calls: 1,
                decision,
                reason: scrub(&key.reason),
                why: redact_and_shorten(&explanation.why, MAX_WHY_CHARS),
                example: redact_and_shorten(&describe(call), MAX_EXAMPLE_CHARS),
                remedy: key.rule_command.clone().map_or_else(advice, Remedy::ToStopAsking),
            };
            self.groups.insert(key, group);
        }
    }

    /// Keeps the `limit` commonest groups.
    pub(super) fn into_summary(self, policy_file: Option<&Path>, transcripts: ReadCounts, limit: usize) -> Summary {
        let mut reasons: Vec<_> = self.groups.into_values().collect();
        reasons.sort_by_key(|group| Reverse(group.calls));
        reasons.truncate(limit);
        let shown_calls: u64 = reasons.iter().map(|group| group.calls).sum();
        Summary {
            policy_file: policy_file.map(|file| file.display().to_string()),
            other_reasons: self.totals.asked + self.totals.denied - shown_calls,
            totals: self.totals,
            reasons,
            transcripts,
        }
    }
}

/// Redacts first, because a secret that is cut in half would no longer be recognised.
fn redact_and_shorten(text: &str, max_chars: usize) -> String {
    shorten(&scrub(text), max_chars)
}

/// Names what a call acts on. A file's content and an MCP tool's arguments are left out.
fn describe(call: &PastCall) -> String {
    let targets = match &call.tool {
        Ok(Tool::Shell { script, .. }) => return script.clone(),
        Ok(Tool::Read { paths: targets } | Tool::Fetch { urls: targets }) => targets.iter().collect(),
        Ok(Tool::List { path, glob } | Tool::Search { path, glob, .. }) => path.iter().chain(glob).collect(),
        Ok(Tool::Write { path, .. } | Tool::Edit { path, .. } | Tool::Delete { path }) => vec![path],
        Ok(Tool::Patch { files, .. }) => files.iter().map(|file| &file.path).collect(),
        Ok(Tool::Mcp { .. } | Tool::Unknown) | Err(_) => Vec::new(),
    };
    targets.into_iter().fold(call.tool_name.clone(), |text, target| text + " " + target)
}

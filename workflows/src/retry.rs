//! When a step gets another task, and how long it waits for it. A step whose outcome is unknown never does.

use melra_core::{
    input::{Author, InputReader, Problem, number},
    pattern::Pattern,
    task::{Ending, Phase, Status, Task, TaskError, step_attempt::StepAttempt},
    time::Timestamp,
};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use crate::template::TemplateError;

const DEFAULT_MAX_DELAY_MS: u64 = 60_000;
/// A `Retry-After` is honoured up to the longest wait that a definition may ask for.
const MAX_RETRY_AFTER_MS: u64 = 604_800_000;
/// The codes whose detail is a number.
const NUMBERED_CODES: [&str; 2] = ["http_status", "terminal_exit_code"];
/// A pattern is compared with this many characters at the start of an error.
const MAX_MATCHED_CHARS: usize = 500;

// A request's `retry`. Its doc comments are part of the definition's schema.
#[derive(Debug, Clone, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct RetryPolicy {
    /// The first attempt counts
    #[schemars(range(min = 1, max = 100))]
    pub max_attempts: u32,
    /// Before the second attempt; it doubles each time
    #[serde(default = "number::<1000>")]
    #[schemars(range(max = 604_800_000))]
    delay_ms: u64,
    /// 60000 by default, or delayMs if that is more
    #[schemars(range(max = 604_800_000))]
    max_delay_ms: Option<u64>,
    /// Errors after which a change that was sent is sent again, like http_status:503, with * as a wildcard
    #[serde(default)]
    #[schemars(length(max = 50), inner(length(max = 200)))]
    on: Vec<Pattern>,
}

impl RetryPolicy {
    pub(crate) fn read(value: Value) -> Result<Self, TemplateError> {
        static READER: InputReader<RetryPolicy> = InputReader::new(Author::Agent);
        let policy = READER.read(value).map_err(|mut problems| {
            for problem in &mut problems.0 {
                problem.path = format!("retry.{}", problem.path).trim_end_matches('.').into();
            }
            TemplateError::Fields(problems)
        })?;
        if policy.max_delay_ms.is_some_and(|max| max < policy.delay_ms) {
            let reason = format!("must be at least delayMs, which is {}", policy.delay_ms);
            return Err(Problem::new("retry.maxDelayMs", reason).into());
        }
        for Pattern(pattern) in &policy.on {
            check_pattern(pattern).map_err(|why| TemplateError::RetryPattern { written: pattern.clone(), why })?;
        }
        Ok(policy)
    }

    /// Tells whether the failure of `task` is one to try again after. Nobody's refusal is.
    fn covers(&self, task: &Task) -> bool {
        let Phase::Ended { ending: Ending::Failed | Ending::OutOfTime | Ending::Partial, dispatched } = task.phase
        else {
            return false;
        };
        let is_known_not_applied =
            matches!(task.typed_error(), Some(TaskError::ReconciledAsNotApplied | TaskError::ResolvedAsNotApplied));
        let is_named = || self.names(task.notes.error.as_deref().unwrap_or_default());
        !task.is_change() || !dispatched || is_known_not_applied || is_named()
    }

    /// Tells whether a pattern matches `error`, or its start up to some punctuation, after which advice may follow.
    fn names(&self, error: &str) -> bool {
        let line = error.lines().next().unwrap_or_default();
        let breaks = line.char_indices().take(MAX_MATCHED_CHARS).filter(|(_, character)| ":;,. ".contains(*character));
        let mut starts = breaks.map(|(offset, _)| &line[..offset]).chain([line]);
        starts.any(|start| self.on.iter().any(|pattern| pattern.matches(start)))
    }

    /// Returns when the attempt after `failed` is due. `result` is the exact result of `failed`, if it has one.
    ///
    /// The delay counts from the stored end of the task, so a restart does not extend it. That end is capped at `now`,
    /// so a clock that stepped back does not extend it either.
    pub(crate) fn due_at(&self, failed: &Task, result: Option<&Value>, now: Timestamp) -> Timestamp {
        let doubled = self.delay_ms.saturating_mul(2_u64.saturating_pow(attempt_of(failed).retries));
        // Up to a quarter is added. The task's id is random and stored, so every process finds the same jitter.
        let jitter = (doubled / 4).saturating_mul(failed.id.0.as_bytes()[15].into()) / u64::from(u8::MAX);
        let max_delay_ms = self.max_delay_ms.unwrap_or(DEFAULT_MAX_DELAY_MS.max(self.delay_ms));
        let ended_at = failed.updated_at.min(now);
        let due_at = ended_at.plus_ms(doubled.saturating_add(jitter).min(max_delay_ms));
        let asked_for = result.and_then(|result| retry_after(result, ended_at));
        asked_for.map_or(due_at, |asked_for| asked_for.min(ended_at.plus_ms(MAX_RETRY_AFTER_MS)).max(due_at))
    }
}

/// Reads the `Retry-After` header of an HTTP result, which is a number of seconds or a date.
fn retry_after(result: &Value, received_at: Timestamp) -> Option<Timestamp> {
    let header = result["headers"]["retry-after"].as_str()?.trim();
    match header.parse::<u64>() {
        Ok(seconds) => Some(received_at.plus_ms(seconds.saturating_mul(1000))),
        Err(_) => Timestamp::from_http_date(header),
    }
}

/// Refuses a pattern that no error could match. The error says why.
fn check_pattern(pattern: &str) -> Result<(), String> {
    let (code, detail) = pattern.split_once(':').unwrap_or((pattern, "*"));
    let is_code_character = |byte: u8| byte.is_ascii_lowercase() || byte.is_ascii_digit() || b"_*".contains(&byte);
    let starts_like_code = code.starts_with(|first: char| !first.is_ascii_digit());
    if !starts_like_code || !code.bytes().all(is_code_character) || detail.is_empty() {
        return Err("a pattern is an error's code, as in http_status:503, with * as a wildcard".into());
    }
    let is_near = |known: &&str| strsim::osa_distance(known, code) <= 2 || known.ends_with(&format!("_{code}"));
    let has_http_status = detail.parse().is_ok_and(|number: u16| (400..600).contains(&number));
    let Some(known) = NUMBERED_CODES.into_iter().find(is_near).or(has_http_status.then_some(NUMBERED_CODES[0])) else {
        return Ok(());
    };
    if !Pattern(code.into()).matches(known) {
        return Err(format!("there is no code {code}; write {known}"));
    }
    if !detail.bytes().all(|byte| byte.is_ascii_digit() || byte == b'*') {
        return Err(format!("{known} is followed by one number, in which * is a wildcard, as in {known}:5*"));
    }
    let is_status = detail.contains('*') || detail.parse().is_ok_and(|number: u16| (100..600).contains(&number));
    if known == NUMBERED_CODES[0] && !is_status {
        return Err("an HTTP status is from 100 to 599".into());
    }
    Ok(())
}

/// Why a step whose newest task is not verified gets another.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Renewal {
    /// The task expired or was interrupted. Nobody refused it and it changed nothing, so it counts as no attempt.
    Replace,
    /// The task failed, and the step's `retry` allows another attempt, after a delay.
    Retry,
    /// The task is over, and the whole run has been retried since it was planned.
    Reopen,
}

impl Renewal {
    /// Decides about a step's newest task. `round` is how many times the whole run has been retried.
    pub(crate) fn of(task: &Task, retry: Option<&RetryPolicy>, round: u32) -> Option<Self> {
        let attempt = attempt_of(task);
        if !task.status().is_final() || task.status() == Status::VerifiedSuccess {
            None
        } else if attempt.round < round {
            Some(Self::Reopen)
        } else if matches!(task.phase, Phase::Ended { ending: Ending::Lapsed | Ending::Interrupted, .. }) {
            Some(Self::Replace)
        } else if retry.is_some_and(|retry| attempt.retries + 1 < retry.max_attempts && retry.covers(task)) {
            Some(Self::Retry)
        } else {
            None
        }
    }

    /// Returns the attempt that follows `task`, given the attempt that the step would begin this round with.
    pub(crate) fn attempt_after(self, task: &Task, first: StepAttempt) -> StepAttempt {
        let retries = match self {
            Self::Replace => attempt_of(task).retries,
            Self::Retry => attempt_of(task).retries + 1,
            Self::Reopen => 0,
        };
        StepAttempt { retries, applied_earlier: applied_attempt(task), ..first }
    }
}

pub(crate) fn attempt_of(task: &Task) -> StepAttempt {
    task.step_attempt().unwrap_or_default()
}

/// Returns the latest attempt of a step that took effect, given the step's newest task.
pub(crate) fn applied_attempt(task: &Task) -> Option<melra_core::id::TaskId> {
    match task.status() {
        Status::VerifiedSuccess | Status::Partial => Some(task.id),
        _ => attempt_of(task).applied_earlier,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    const ENDED_AT: Timestamp = Timestamp(1_767_323_045_000);

    fn policy(fields: Value) -> RetryPolicy {
        RetryPolicy::read(fields).unwrap()
    }

    /// A change that failed after `retries` earlier attempts. `jitter` is the last byte of its id.
    fn failed_task(retries: u32, jitter: u8, error: &str) -> Task {
        let decision = json!({"outcome": "allow", "effect": "mutate", "risk": "low", "reason": "",
            "policyVersion": "1", "policyDigest": "", "traits": []});
        let mut task: Task = from_value(json!({
            "id": uuid::Uuid::from_u128(jitter.into()), "error": error,
            "phase": Phase::Ended { ending: Ending::Failed, dispatched: true },
            "workspace": "", "mode": "developer", "request": {}, "capability": "", "target": "", "principal": "",
            "guarantee": "at-most-once", "inputDigest": "", "effectDigest": "", "decision": decision,
            "createdAt": ENDED_AT, "updatedAt": ENDED_AT,
        }))
        .unwrap();
        task.set_step_attempt(&StepAttempt { retries, ..StepAttempt::default() });
        task
    }

    #[test]
    fn the_delay_doubles_up_to_its_limit_and_counts_from_the_stored_end() {
        let retry = policy(json!({"maxAttempts": 100, "delayMs": 100, "maxDelayMs": 1000}));
        for (retries, jitter, delay_ms) in [(0, 0, 100), (0, 255, 125), (2, 0, 400), (3, 255, 1000), (98, 255, 1000)] {
            let due_at = retry.due_at(&failed_task(retries, jitter, ""), None, ENDED_AT.plus_ms(50));
            assert_eq!(due_at, ENDED_AT.plus_ms(delay_ms), "{retries} {jitter}");
        }
        let stepped_back = Timestamp(ENDED_AT.0 - 9000);
        assert_eq!(retry.due_at(&failed_task(0, 0, ""), None, stepped_back), stepped_back.plus_ms(100));
    }

    #[test]
    fn retry_after_only_lengthens_the_delay() {
        let retry = policy(json!({"maxAttempts": 2, "delayMs": 100, "maxDelayMs": 100}));
        for (header, delay_ms) in [
            ("3", 3000),
            ("Fri, 02 Jan 2026 03:04:15 GMT", 10_000),
            ("0", 100),
            ("Thu, 01 Jan 2026 00:00:00 GMT", 100),
            ("soon", 100),
            ("18446744073709551615", MAX_RETRY_AFTER_MS),
        ] {
            let result = json!({"headers": {"retry-after": header}});
            assert_eq!(
                retry.due_at(&failed_task(0, 0, ""), Some(&result), ENDED_AT),
                ENDED_AT.plus_ms(delay_ms),
                "{header}"
            );
        }
    }

    #[test]
    fn a_pattern_matches_a_whole_code_and_ignores_the_advice_after_it() {
        for (pattern, error, matches) in [
            ("http_status:503", "http_status:503", true),
            ("http_status:5*", "http_status:503", true),
            ("http_status", "http_status:422", true),
            ("http_status:500", "http_status:503", false),
            ("terminal_exit_code:75", "terminal_exit_code:75: the sandbox refused a write", true),
            ("terminal_exit_code:7", "terminal_exit_code:75", false),
            ("*", "mcp_tool_error: one\ntwo", true),
        ] {
            let retry = policy(json!({"maxAttempts": 2, "on": [pattern]}));
            let renewal = Renewal::of(&failed_task(0, 0, error), Some(&retry), 0);
            assert_eq!(renewal, matches.then_some(Renewal::Retry), "{pattern} {error}");
        }
    }
}

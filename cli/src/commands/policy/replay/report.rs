//! Writes the summary of a replay for a person. Every line goes through a [`Style`], which escapes the agent's text.

use super::{
    summary::{ReasonGroup, Remedy, StopDecision, Summary, Totals},
    transcript::ReadCounts,
};
use crate::terminal::report::Style;

const NO_TRANSCRIPTS: &str = "No transcripts were found. Claude Code keeps them in ~/.claude/projects, and Codex in \
                              ~/.codex/sessions.";

pub(super) fn render(summary: &Summary) -> String {
    let mut lines = Vec::new();
    match (summary.transcripts.files, summary.totals.calls) {
        (0, _) => lines.push(NO_TRANSCRIPTS.into()),
        (files, 0) => lines.push(format!("No calls to judge were found in {}.", count(files, "transcript"))),
        (files, calls) => {
            let heading =
                format!("Judged {} from {}. Nothing was run.", count(calls, "call"), count(files, "transcript"));
            lines.extend([Style::Heading.paint(&heading), policy_line(summary), String::new()]);
            lines.extend(total_lines(&summary.totals));
        }
    }
    for group in &summary.reasons {
        lines.push(String::new());
        lines.extend(group_lines(group));
    }
    if summary.other_reasons > 0 {
        let calls = count(summary.other_reasons, "call");
        lines.push(format!("\n{calls} would stop for other reasons; melra policy replay --limit 100 shows more."));
    }
    lines.extend(skipped_line(&summary.transcripts));
    lines.join("\n")
}

fn policy_line(summary: &Summary) -> String {
    match &summary.policy_file {
        Some(file) => Style::Plain.paint(&format!("Policy: {file}")),
        None => "Policy: you have none yet, so this is the auto policy that melra setup would create.".into(),
    }
}

fn total_lines(totals: &Totals) -> [String; 3] {
    let width = totals.calls.to_string().len();
    let line = |style: Style, label: &str, calls: u64| {
        let percent = calls as f64 * 100.0 / totals.calls as f64;
        format!("  {} {calls:>width$} {percent:>5.1}%", style.paint(label))
    };
    let mut passed = line(Style::Good, "pass", totals.passed);
    if totals.not_judged > 0 {
        passed += &format!("  ({} with tools that MELRA does not judge)", totals.not_judged);
    }
    [passed, line(Style::Attention, "ask ", totals.asked), line(Style::Bad, "deny", totals.denied)]
}

fn group_lines(group: &ReasonGroup) -> Vec<String> {
    let (style, verb) = match group.decision {
        StopDecision::Ask => (Style::Attention, "ask"),
        StopDecision::Deny => (Style::Bad, "be denied"),
    };
    let remedy = match &group.remedy {
        Remedy::ToStopAsking(command) => format!("To stop asking: {command}"),
        Remedy::Advice(advice) => advice.clone(),
    };
    let heading = style.paint(&format!("{} would {verb} ({})", count(group.calls, "call"), group.reason));
    let details = [format!("Example: {}", group.example), group.why.clone(), remedy];
    let details = details.iter().filter(|text| !text.is_empty()).map(|text| format!("  {}", Style::Plain.paint(text)));
    [heading].into_iter().chain(details).collect()
}

fn skipped_line(counts: &ReadCounts) -> Option<String> {
    let kinds = [
        (counts.damaged_lines, "damaged line"),
        (counts.overlong_lines, "overlong line"),
        (counts.unreadable_files, "unreadable or compressed file"),
    ];
    let skipped: Vec<_> =
        kinds.into_iter().filter(|(number, _)| *number > 0).map(|(number, noun)| count(number, noun)).collect();
    (!skipped.is_empty()).then(|| format!("\nSkipped {}.", skipped.join(", ")))
}

fn count(number: u64, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

//! Splits an operation into its subjects, which are what rules are matched against.
//!
//! A command line has one subject for each command in it. Any other operation is one subject.

use super::{
    commands::{CommandAnalysis, CommandPart, PathAction, Reach, Word, WordForm},
    effective::Policy,
    findings::{FoundPath, NamedPath, SurveyFindings},
    hosts::{host_of, parse_web_url},
};
use crate::operation::{Classification, Effect, McpOp, Operation, file::FileAction};

/// The folders whose programs an agent cannot have put there.
const SYSTEM_FOLDERS: [&str; 4] = ["/bin", "/usr/bin", "/usr/local/bin", "/opt/homebrew/bin"];

/// An operation, or one command of it, in the terms that rules have.
#[derive(Debug, Clone)]
pub(super) struct Subject<'a> {
    pub capability: &'a str,
    /// A command that deletes is destructive besides, though its task's effect is `mutate`.
    pub effects: Vec<Effect>,
    pub command: Option<ScriptPart<'a>>,
    pub paths: Vec<FoundPath>,
    pub hosts: Vec<String>,
    /// `<server>/<tool>`, for a call of another MCP server.
    pub tool: Option<&'a str>,
}

/// One command, with the script that it stands in.
#[derive(Debug, Clone, Copy)]
pub(super) struct ScriptPart<'a> {
    part: &'a CommandPart,
    index: usize,
    all: &'a [CommandPart],
}

impl<'a> ScriptPart<'a> {
    pub(super) fn part(self) -> &'a CommandPart {
        self.part
    }

    /// The part's position in its script.
    pub(super) fn index(self) -> usize {
        self.index
    }

    /// The commands that start this one, from the nearest outwards.
    pub(super) fn wrappers(self) -> impl Iterator<Item = &'a CommandPart> {
        let wrapper_of = move |part: &CommandPart| self.all.get(part.wrapper?);
        std::iter::successors(wrapper_of(self.part), move |part| wrapper_of(part)).take(self.all.len())
    }
}

impl CommandPart {
    /// Whether the part could make no use of the network, because all that it does is in its words.
    pub(super) fn is_passive(&self) -> bool {
        !self.is_opaque && !self.call.runs_code && !self.call.is_redefined && self.call.reach <= Reach::Files
    }

    /// Whether the part starts other commands, and changes no path and reaches no network itself.
    pub(super) fn only_starts_others(&self) -> bool {
        let changes_a_path = self.call.paths.iter().any(|used| used.action >= PathAction::Write);
        !self.call.wrapped.is_empty() && self.call.reach <= Reach::Files && !changes_a_path
    }

    pub(super) fn is_git(&self) -> bool {
        self.call.program.as_deref() == Some("git")
    }

    pub(super) fn changes_repository(&self) -> bool {
        self.is_git() && self.call.reach > Reach::Read
    }

    pub(super) fn names_unknown_path(&self) -> bool {
        self.call.paths.iter().any(|used| used.path.form == WordForm::Unknown)
    }

    /// Whether the program is looked up in `PATH`, or is given by its path in a folder of the system.
    pub(super) fn names_system_program(&self) -> bool {
        self.words
            .first()
            .and_then(Word::as_literal)
            .is_some_and(|first| first.rsplit_once('/').is_none_or(|(folder, _)| SYSTEM_FOLDERS.contains(&folder)))
    }
}

impl Subject<'_> {
    pub(super) fn is_change(&self) -> bool {
        self.effects.iter().any(|effect| effect.is_change())
    }

    /// What the subject does to one of its paths. A command may read one path and change another.
    pub(super) fn effects_on(&self, found: &FoundPath) -> Vec<Effect> {
        match found.action {
            PathAction::List | PathAction::Read => vec![Effect::Read],
            PathAction::Mention if self.is_change() => vec![Effect::Read, Effect::Mutate],
            PathAction::Mention => vec![Effect::Read],
            // A patch that deletes one file may only write another.
            PathAction::Write if self.command.is_some() || self.effects == [Effect::Destructive] => {
                vec![Effect::Mutate]
            }
            PathAction::Write | PathAction::Delete => self.effects.clone(),
        }
    }
}

impl Policy {
    /// One subject for each part of a command line.
    pub(super) fn subjects_of_command<'a>(
        &self,
        capability: &'a str,
        analysis: &'a CommandAnalysis,
        cwd: Option<&str>,
        findings: Option<&SurveyFindings>,
    ) -> Vec<Subject<'a>> {
        let new_subject = |(index, part): (usize, &'a CommandPart)| {
            let deletes = part.call.paths.iter().any(|used| used.action == PathAction::Delete);
            let effects = match part.call.reach {
                Reach::Read => vec![Effect::Read],
                _ if deletes => vec![Effect::Mutate, Effect::Destructive],
                _ => vec![Effect::Mutate],
            };
            let command = Some(ScriptPart { part, index, all: &analysis.parts });
            Subject { capability, effects, command, paths: Vec::new(), hosts: part.call.hosts.clone(), tool: None }
        };
        let mut subjects: Vec<_> = analysis.parts.iter().enumerate().map(new_subject).collect();

        let paths = match findings {
            Some(findings) => findings.paths.clone(),
            None => self.paths_of_command(analysis, cwd, None).iter().map(NamedPath::as_spelt).collect(),
        };
        for found in paths {
            if let Some(subject) = subjects.get_mut(found.part) {
                subject.paths.push(found);
            }
        }
        subjects
    }

    /// The subject of an operation that runs no command. `targets` are its paths as its survey resolved them.
    pub(super) fn subject_of_operation<'a>(
        &self,
        operation: &Operation,
        classification: &'a Classification,
        targets: &[String],
        findings: Option<&SurveyFindings>,
    ) -> Subject<'a> {
        // The findings of an app's call have every path that it names.
        let is_run_by_app = findings.is_some_and(|findings| findings.is_run_by_app);
        let named = if is_run_by_app { Vec::new() } else { self.named_paths(operation) };
        let mut paths: Vec<_> = named.iter().map(NamedPath::as_spelt).collect();
        // The dispatch is held to the survey's targets, so they are what must be judged.
        if let Operation::File(file) = operation
            && let Some((path, destination)) = targets.split_first()
        {
            let surveyed =
                self.paths_of_file_action(file.action(), Some(path), destination.first().map(String::as_str));
            for (found, surveyed) in paths.iter_mut().zip(surveyed) {
                found.resolved = surveyed.as_spelt().resolved;
            }
        }
        let found_paths = findings.map_or(&[][..], |findings| &findings.paths);
        paths.extend_from_slice(found_paths);
        // What lies below a folder that is moved can be read by its new name.
        if matches!(operation, Operation::File(file) if file.action() == FileAction::Move) {
            let below = found_paths.iter().filter(|found| found.is_below);
            paths.extend(below.map(|found| FoundPath { action: PathAction::Read, ..found.clone() }));
        }

        let page_url = findings.and_then(|findings| findings.page_url.as_deref());
        let url = operation.as_kind().destination_url().or(page_url).and_then(parse_web_url);
        let is_tool_call = matches!(operation, Operation::Mcp(McpOp::Call { .. }));
        Subject {
            capability: &classification.capability,
            effects: vec![classification.effect],
            command: None,
            paths,
            hosts: url.iter().map(|url| host_of(url).to_owned()).collect(),
            tool: is_tool_call.then_some(&classification.target),
        }
    }
}

//! Reviews the subjects of a request that nothing denies, and decides whether a person must approve it.
//!
//! A subject is an operation, or one command of a script. Each gets an [`Assessment`], and the strictest decides.

use std::collections::BTreeSet;

use super::{
    commands::{CommandAnalysis, CommandPart, OutwardAction, Reach},
    concerns::Concern,
    effective::Policy,
    findings::{PathKind, SurveyFacts},
    mode::Mode,
    network::is_loopback_url,
    reason::Reason,
    rule::{CompiledRule, Match},
    rules::Mutations,
    subject::Subject,
};
use crate::{
    operation::{Operation, TerminalOp},
    request::Request,
};

/// What policy says to one subject.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) enum Assessment<'a> {
    Read,
    /// Under `auto`, it is confined and can be undone.
    Undoable,
    /// Under `auto`, it stays within MELRA or on a loopback page.
    Local,
    /// It is an app's call of which policy has no opinion.
    LeftToApp,
    Allowed(&'a CompiledRule),
    /// A person must approve it, unless a standing approval covers the request.
    Unapproved(Concern<'a>),
    /// A person must approve it, whatever was approved in advance.
    MustAsk(Concern<'a>),
}

/// A request, split up for review.
pub(super) struct Review<'a> {
    pub policy: &'a Policy,
    pub request: &'a Request,
    pub is_change: bool,
    pub analysis: Option<&'a CommandAnalysis>,
    pub subjects: &'a [Subject<'a>],
    pub facts: SurveyFacts<'a>,
}

impl<'a> Assessment<'a> {
    pub(super) fn concern(&self) -> Option<&Concern<'a>> {
        if let Self::Unapproved(concern) | Self::MustAsk(concern) = self { Some(concern) } else { None }
    }

    pub(super) fn reason(&self) -> Reason<'a> {
        match self {
            Self::Read => Reason::ReadOnly,
            Self::Undoable => Reason::UndoableChange,
            Self::Local => Reason::LocalChange,
            Self::LeftToApp => Reason::LeftToApp,
            Self::Allowed(rule) => Reason::Rule(&rule.name),
            Self::Unapproved(concern) | Self::MustAsk(concern) => concern.reason(),
        }
    }

    /// Orders assessments so that the one which the decision must report is the greatest.
    pub(super) fn weight(&self) -> u8 {
        match self {
            Self::Read => 0,
            Self::Local | Self::LeftToApp => 1,
            Self::Undoable => 2,
            Self::Allowed(_) => 3,
            Self::Unapproved(Concern::Outward(_) | Concern::ChangeOutside(_)) => 6,
            Self::Unapproved(Concern::Network) => 5,
            Self::Unapproved(_) => 4,
            Self::MustAsk(Concern::Rule(_)) => 8,
            Self::MustAsk(_) => 7,
        }
    }
}

impl<'a> Review<'a> {
    /// One assessment for each subject.
    pub(super) fn assessments(&self) -> Vec<Assessment<'a>> {
        let mut assessments: Vec<_> = self.subjects.iter().map(|subject| self.assess(subject)).collect();
        self.cover_wrappers(&mut assessments);
        // An app's commands have no sandbox that one of them could open for the others.
        if !self.is_app_call() {
            self.keep_network_from_others(&mut assessments);
            self.keep_outer_repository_from_others(&mut assessments);
        }
        assessments
    }

    fn assess(&self, subject: &Subject<'_>) -> Assessment<'a> {
        let policy = self.policy;
        if self.is_apps_mcp_call() {
            return self.assess_apps_mcp_call(subject);
        }
        if let Some(concern) = self.restriction(subject).or_else(|| self.secret_concern(subject)) {
            return Assessment::MustAsk(concern);
        }
        if !self.is_change {
            let Some(concern) = self.read_concern(subject) else { return Assessment::Read };
            // A rule names the read, not the hosts that its evidence would be sent to.
            let rule = policy.rule_allowing(subject).filter(|_| !policy.sends_evidence_to_unlisted_host(self.request));
            return rule.map_or(Assessment::MustAsk(concern), Assessment::Allowed);
        }

        if self.is_auto()
            && let Some(concern) = policy
                .path_concern(subject, |found| self.only_adds_to(subject, found))
                .or_else(|| self.removal_of_workspace(subject))
        {
            let always_asks = matches!(concern, Concern::RunsLater(_));
            return if always_asks { Assessment::MustAsk(concern) } else { Assessment::Unapproved(concern) };
        }
        if let Some(rule) = policy.rule_allowing(subject) {
            return Assessment::Allowed(rule);
        }
        // A standing approval was given for the command as policy would confine it, and not for more.
        if self.asks_for_network() && self.would_use_network(subject) {
            return Assessment::MustAsk(Concern::Network);
        }
        if !subject.is_change() && self.subjects.iter().any(Subject::is_change) {
            return Assessment::Read;
        }
        if self.is_auto() { self.assess_under_auto(subject) } else { Assessment::Unapproved(Concern::Change) }
    }

    /// The rule that asks about the subject, or that might ask about it or deny it.
    fn restriction(&self, subject: &Subject<'_>) -> Option<Concern<'a>> {
        // A policy with no rules, shell or secrets judges a program by its name alone.
        let analysis = self.analysis.filter(|_| self.policy.rules.needs_findings() || self.is_app_call());
        if let Some(error) = analysis.and_then(|analysis| analysis.syntax_error.as_deref()) {
            return Some(Concern::Unparsed(error));
        }
        let mut hidden = None;
        for rule in self.policy.rules.rule_set().restrictions() {
            match rule.restricts(subject, self.policy.path_roots()) {
                Match::Yes => return Some(Concern::Rule(rule)),
                Match::Maybe => hidden = hidden.or(Some(rule)),
                // A job may be a shell, which would run its input.
                Match::No if self.sends_input() && rule.names_command() => hidden = hidden.or(Some(rule)),
                Match::No => {}
            }
        }
        hidden.map(Concern::HiddenCommand)
    }

    fn read_concern(&self, subject: &Subject<'_>) -> Option<Concern<'a>> {
        let policy = self.policy;
        if self.is_app_call() {
            return self.concern_about_apps_read(subject);
        }
        let Some(command) = subject.command else { return policy.concern_about_read(self.request) };
        // Only git that is started directly is kept from the programs that its settings name. Otherwise it is the
        // sandbox that makes it a read.
        let is_started_directly = !self.is_script() && command.index() == 0;
        if command.part().is_git() && !is_started_directly && !self.is_confined() {
            return Some(Concern::NoSandbox);
        }
        if is_started_directly {
            return policy.concern_about_read(self.request);
        }
        if policy.rules.mode != Mode::Enforced {
            return policy.concern_about_hosts(self.request);
        }
        if let Some(outside) = subject.paths.iter().find(|found| policy.is_outside_sandbox(found)) {
            return Some(Concern::ReadOutside(Some(outside.resolved.clone())));
        }
        // Under `auto` any program may read outside the workspace, so a path that is not known is no greater risk.
        if !self.is_auto() && command.part().names_unknown_path() {
            return Some(Concern::ReadOutside(None));
        }
        policy.concern_about_hosts(self.request)
    }

    /// What `auto` says to a change that no rule matches.
    fn assess_under_auto(&self, subject: &Subject<'_>) -> Assessment<'a> {
        let outward = |action| Assessment::Unapproved(Concern::Outward(action));
        match &self.request.operation {
            _ if self.is_app_call() => self.assess_apps_change(subject),
            Operation::File(_) => self.allow_if_undoable(subject),
            Operation::Terminal(TerminalOp::Stop { .. }) | Operation::Memory(_) => Assessment::Local,
            Operation::Terminal(_) => match subject.command.map(|command| command.part().call.reach) {
                Some(Reach::Outward(action)) => outward(action),
                Some(Reach::Network) => Assessment::Unapproved(Concern::Network),
                _ if !self.is_confined() => Assessment::Unapproved(Concern::NoSandbox),
                // The input goes to a job that was itself allowed in this way.
                None => Assessment::Undoable,
                Some(_) => self.allow_if_undoable(subject),
            },
            Operation::Browser(browser) => {
                let page_url = self.facts.findings.and_then(|findings| findings.page_url.as_deref());
                let is_local = browser.required_page().or(page_url).is_some_and(is_loopback_url);
                if is_local { Assessment::Local } else { outward(OutwardAction::Send) }
            }
            Operation::Http(_) => outward(OutwardAction::Send),
            Operation::Mcp(_) => outward(OutwardAction::ServiceChange),
            Operation::Computer(_) | Operation::System { .. } => outward(OutwardAction::SystemChange),
        }
    }

    pub(super) fn allow_if_undoable(&self, subject: &Subject<'_>) -> Assessment<'a> {
        let is_git = subject.command.is_some_and(|command| command.part().is_git());
        let lost = subject.paths.iter().find(|found| found.is_changed() && found.kind == PathKind::Unrecoverable);
        if let Some(lost) = lost {
            Assessment::Unapproved(Concern::Unrecoverable(lost.resolved.clone()))
        } else if !self.facts.is_undoable {
            Assessment::Unapproved(Concern::NoSnapshot)
        } else if is_git && self.has_outer_repository() {
            Assessment::Unapproved(Concern::OuterRepository)
        } else {
            let allowed_outside =
                subject.paths.iter().filter(|found| found.is_changed() && self.policy.is_outside_sandbox(found));
            let mut rules = allowed_outside.filter_map(|found| self.policy.rule_allowing_outside(subject, found));
            rules.next().map_or(Assessment::Undoable, Assessment::Allowed)
        }
    }

    /// Lets a rule for a command cover what merely starts it, such as `uv run` around `pytest`.
    fn cover_wrappers(&self, assessments: &mut [Assessment<'a>]) {
        let Some(analysis) = self.analysis else { return };
        // A wrapper comes before what it wraps, so going backwards settles the inner ones first.
        for (index, wrapper) in analysis.parts.iter().enumerate().rev().filter(|(_, part)| part.only_starts_others()) {
            let wrapped = analysis.wrapped_by(index).filter_map(|inner| assessments.get(inner));
            let strictest = wrapped.max_by_key(|assessment| assessment.weight());
            let Some(allowed @ Assessment::Allowed(_)) = strictest.cloned() else { continue };
            if let Some(assessment) = assessments.get_mut(index)
                && assessment.concern().is_none_or(Concern::ends_with_rule_for_wrapped)
                && !wrapper.call.is_redefined
            {
                *assessment = allowed;
            }
        }
    }

    /// A script has the network as a whole. So a rule that allows one command to use it must not open it to code that
    /// runs unasked only because it is confined.
    fn keep_network_from_others(&self, assessments: &mut [Assessment<'a>]) {
        let parts = self.analysis.map_or(&[][..], |analysis| &analysis.parts);
        let online: BTreeSet<_> =
            parts.iter().filter(|part| part.call.reach >= Reach::Network).map(|part| &part.call.program).collect();
        if online.is_empty() {
            return;
        }
        for (part, assessment) in parts.iter().zip(assessments) {
            // The program that may use the network could run the same code itself, as `npm install` runs scripts.
            let is_same_program =
                online.contains(&&part.call.program) && !part.call.is_redefined && part.names_system_program();
            let was_reviewed =
                matches!(assessment, Assessment::Allowed(rule) if rule.names_command() || rule.path.is_none());
            if assessment.concern().is_none() && !was_reviewed && !part.is_passive() && !is_same_program {
                *assessment = Assessment::Unapproved(Concern::SharesNetwork);
            }
        }
    }

    /// In the same way, a rule that lets git change a repository outside the workspace opens that to the whole script.
    fn keep_outer_repository_from_others(&self, assessments: &mut [Assessment<'a>]) {
        let parts = self.analysis.map_or(&[][..], |analysis| &analysis.parts);
        if !self.has_outer_repository() || !parts.iter().any(CommandPart::changes_repository) {
            return;
        }
        for (part, assessment) in parts.iter().zip(assessments) {
            if *assessment == Assessment::Undoable && !part.is_passive() {
                *assessment = Assessment::Unapproved(Concern::OuterRepository);
            }
        }
    }

    fn has_outer_repository(&self) -> bool {
        self.facts.findings.is_some_and(|findings| findings.has_outer_repository)
    }

    pub(super) fn is_auto(&self) -> bool {
        self.policy.rules.mutations == Mutations::Auto
    }

    fn is_confined(&self) -> bool {
        self.facts.findings.is_some_and(|findings| findings.is_confined)
    }

    fn terminal(&self) -> Option<&TerminalOp> {
        if let Operation::Terminal(terminal) = &self.request.operation { Some(terminal) } else { None }
    }

    pub(super) fn is_script(&self) -> bool {
        self.terminal().is_some_and(|terminal| terminal.script().is_some())
    }

    fn asks_for_network(&self) -> bool {
        self.terminal().is_some_and(TerminalOp::asks_for_network)
    }

    /// Whether the subject is what a request asks for the network for. If no command could use it, they all count.
    fn would_use_network(&self, subject: &Subject<'_>) -> bool {
        let is_passive = |subject: &Subject<'_>| subject.command.is_some_and(|command| command.part().is_passive());
        !is_passive(subject) || self.subjects.iter().all(is_passive)
    }

    fn sends_input(&self) -> bool {
        matches!(self.terminal(), Some(TerminalOp::Send { .. }))
    }
}

//! Every reason for which policy denies a request, in the order in which they are reported.

use super::{
    commands::{self, CommandPart, Word},
    concerns::is_protected,
    evaluate::EvaluationContext,
    explanation::{Explanation, quote},
    grants::{self, AccessRequest, Charge},
    mode::Mode,
    reason::Reason,
    review::Review,
    rule::{CompiledRule, Match, RuleDecision},
    rules::Mutations,
    subject::Subject,
};
use crate::{
    evidence::Strength,
    operation::{Classification, Effect, Risk, terminal::Invocation},
    request::Request,
};

/// Why policy denies a request.
pub(super) struct Denial<'a> {
    pub reason: Reason<'a>,
    /// The risk to report in place of the operation's own.
    pub risk: Option<Risk>,
    pub explanation: Option<Box<Explanation>>,
}

impl<'a> From<Reason<'a>> for Denial<'a> {
    fn from(reason: Reason<'a>) -> Self {
        Self { reason, risk: None, explanation: None }
    }
}

impl<'a> Denial<'a> {
    fn critical(reason: Reason<'a>) -> Self {
        Self { risk: Some(Risk::Critical), ..reason.into() }
    }

    fn explained(self, explanation: Explanation) -> Self {
        Self { explanation: Some(Box::new(explanation)), ..self }
    }

    fn of_rule(rule: &'a CompiledRule, subject: &Subject<'_>) -> Self {
        Self::from(Reason::Rule(&rule.name)).explained(Explanation::of_rule(rule, subject))
    }

    /// The denial of a program that the policy does not admit. `None` stands for one that is not known.
    pub(super) fn of_unlisted_program(program: Option<&str>) -> Self {
        let why = match program {
            Some(program) if commands::is_never_allowed(program) => format!("MELRA never runs {program:.64}."),
            Some(program) => format!("The policy's allowedCommands do not list {program:.64}."),
            None => "A command is not known until it runs, so it may be one that allowedCommands do not list.".into(),
        };
        Self::critical(Reason::CommandNotAllowlisted).explained(Explanation::new(&why))
    }
}

impl<'a> Review<'a> {
    /// Checks every reason to deny. Returns the charge, if a grant makes one.
    pub(super) fn check_denials(
        &self,
        classification: &Classification,
        access: &AccessRequest<'a>,
        context: EvaluationContext<'_>,
    ) -> Result<Option<Charge>, Denial<'a>> {
        let (request, rules) = (self.request, &self.policy.rules);
        check_own_limits(request, classification.effect)?;
        // Unsafe-local mode keeps only the limits that the request sets itself.
        if rules.unhinged {
            return Ok(None);
        }

        if self.is_apps_mcp_call() {
            let denial_of = |subject| Some(Denial::of_rule(self.tool_rule(RuleDecision::Deny, subject)?, subject));
            return self.subjects.iter().find_map(denial_of).map_or(Ok(None), Err);
        }
        if let Some(denial) = self.subjects.iter().find_map(|subject| self.denial_by_rule(subject)) {
            return Err(denial);
        }
        if rules.mode == Mode::Enforced && request.operation.as_kind().lacks_page_url() {
            return Err(Reason::BrowserActionRequiresUrl.into());
        }
        let charge = grants::check(&rules.capabilities, access, &rules.version, context.usages, context.now)
            .map_err(Denial::critical)?;
        if let Some(denied) = rules.first_denied_trait(&classification.traits) {
            return Err(Reason::TraitDenied(denied).into());
        }
        self.check_allowlists(access.targets)?;

        if classification.effect.is_change() {
            // An app's call names no evidence, because MELRA itself looks at what it changed.
            if !self.is_app_call() {
                check_evidence_of_change(request, classification.effect)?;
            }
            if rules.mutations == Mutations::Deny {
                return Err(Reason::MutationsDisabled.into());
            }
        }
        Ok(charge)
    }

    /// Why one subject is denied, whatever the rest of its request is.
    pub(super) fn denial_of(&self, subject: &Subject<'_>, targets: &[String]) -> Option<Denial<'a>> {
        let is_first = subject.command.is_some_and(|command| command.index() == 0);
        self.denial_by_rule(subject)
            .or_else(|| self.denial_of_invocation(targets).filter(|_| is_first || self.is_script()))
            .or_else(|| self.denial_of_program(subject))
    }

    /// The denial by a rule of the policy, or by the built-in rule that an agent does not loosen its own limits.
    fn denial_by_rule(&self, subject: &Subject<'_>) -> Option<Denial<'a>> {
        let policy = self.policy;
        let mut rules = policy.rules.rule_set().with_decision(RuleDecision::Deny);
        if let Some(rule) = rules.find(|rule| rule.restricts(subject, policy.path_roots()) == Match::Yes) {
            return Some(Denial::of_rule(rule, subject));
        }
        if !(policy.rules.reads_command_lines() || self.is_app_call()) || !policy.touches_settings(subject) {
            return None;
        }
        let mut why =
            "Only a person may approve tasks, or touch MELRA's files, a team's rules or an agent app's settings."
                .to_owned();
        // A command that takes in many files may not have meant this one.
        if let Some(found) = subject.paths.iter().find(|found| is_protected(found)).filter(|_| subject.paths.len() > 1)
        {
            let path = quote(&policy.path_as_written(&found.resolved));
            why += &format!(" This would reach {path}; if that was not meant, leave it out.");
        }
        Some(Denial::critical(Reason::SettingsProtected).explained(Explanation::new(&why)))
    }

    /// Denies a program that the policy does not admit, or a URL that the network rules do not.
    fn check_allowlists(&self, targets: &[String]) -> Result<(), Denial<'a>> {
        let rules = &self.policy.rules;
        let operation = self.request.operation.as_kind();
        if let Some(denial) = self.denial_of_invocation(targets) {
            return Err(denial);
        }
        if let Some(denial) = self.subjects.iter().find_map(|subject| self.denial_of_program(subject)) {
            return Err(denial);
        }
        if let Some(url) = operation.destination_url()
            && !rules.admits_url(url)
        {
            return Err(Denial { risk: Some(Risk::High), ..Reason::DomainNotAllowed.into() });
        }
        Ok(())
    }

    /// Denies a script if the policy has no shell, and any other command if the policy does not admit its program.
    fn denial_of_invocation(&self, targets: &[String]) -> Option<Denial<'a>> {
        if self.is_app_call() {
            return None;
        }
        if self.is_script() {
            return (!self.policy.rules.has_shell()).then(|| Denial::critical(Reason::ShellDisabled));
        }
        let invocation = self.request.operation.as_kind().invocation()?;
        (!self.admits_invocation(invocation, targets)).then(|| Denial::critical(Reason::CommandNotAllowlisted))
    }

    /// Whether the policy admits a program that is started without a shell.
    fn admits_invocation(&self, Invocation { command, .. }: &Invocation, targets: &[String]) -> bool {
        let policy = self.policy;
        if commands::is_never_allowed(command) {
            return self.is_usable_shell(command);
        }
        !policy.rules.limits_commands()
            || commands::targets::is_listed(command, targets, &policy.rules.allowed_commands, &policy.workspace)
            || self.is_admitted_by_rule(0)
    }

    /// Denies a command of a script whose program the policy does not admit.
    ///
    /// Without a script only what a shell would run is checked, because a listed program may start any other.
    fn denial_of_program(&self, subject: &Subject<'_>) -> Option<Denial<'a>> {
        if self.is_app_call() {
            return self.denial_of_apps_program(subject);
        }
        let command = subject.command?;
        let part = command.part();
        let is_run_by_shell = self.is_script() || command.wrappers().any(|wrapper| self.is_shell(wrapper));
        let is_parsed = self.analysis.is_some_and(|analysis| analysis.syntax_error.is_none());
        let starts_program = part.is_opaque || !part.is_builtin && !part.words.is_empty();
        if !is_run_by_shell || !is_parsed || !starts_program || !self.policy.rules.has_shell() {
            return None;
        }

        let rules = &self.policy.rules;
        let program = part.words.first().and_then(Word::as_literal).filter(|_| !part.is_opaque);
        let is_admitted = match program {
            Some(program) if commands::is_never_allowed(program) => self.is_usable_shell(program),
            _ if !rules.limits_commands() => true,
            Some(program) => {
                commands::is_allowed(program, &rules.allowed_commands) || self.is_admitted_by_rule(command.index())
            }
            None => false,
        };
        (!is_admitted).then(|| Denial::of_unlisted_program(program))
    }

    /// Whether a rule allows the part at `index`, or a command that it merely starts.
    pub(super) fn is_admitted_by_rule(&self, index: usize) -> bool {
        let is_named = |subject: &Subject<'_>| {
            self.policy.rules.rule_set().with_decision(RuleDecision::Allow).any(|rule| rule.admits_program(subject))
        };
        let Some(subject) = self.subjects.get(index) else { return false };
        if is_named(subject) {
            return true;
        }
        let Some(analysis) = self.analysis else { return false };
        let wrapper = analysis.parts.get(index).filter(|part| part.only_starts_others() && part.names_system_program());
        let mut wrapped = analysis.wrapped_by(index).peekable();
        wrapper.is_some() && wrapped.peek().is_some() && wrapped.all(|inner| self.is_admitted_by_rule(inner))
    }

    /// Whether `command` is a shell whose scripts MELRA can read, and the policy has a shell.
    fn is_usable_shell(&self, command: &str) -> bool {
        self.policy.rules.has_shell() && commands::is_shell(command)
    }

    fn is_shell(&self, part: &CommandPart) -> bool {
        part.words.first().and_then(Word::as_literal).is_some_and(commands::is_shell)
    }
}

/// Denies a request that breaks its own limits, or that asks for what no policy could deliver.
fn check_own_limits(request: &Request, effect: Effect) -> Result<(), Reason<'static>> {
    if !request.constraints.is_empty() {
        return Err(Reason::FreeformConstraints);
    }

    // To forbid `mutate` is to forbid every change, destructive ones included.
    let forbidden = &request.forbidden_effects;
    if forbidden.contains(&effect) || (effect.is_change() && forbidden.contains(&Effect::Mutate)) {
        return Err(Reason::EffectForbiddenByRequest);
    }

    let mut predicates = request.required_evidence.iter().chain(&request.reconciliation);
    if !request.reconciliation.is_empty() && predicates.any(|predicate| predicate.strength() == Strength::Semantic) {
        return Err(Reason::SemanticEvidenceNotReconcilable);
    }
    Ok(())
}

/// Denies a change that has no evidence, and a destructive one that has nothing stronger than a judge's opinion.
fn check_evidence_of_change(request: &Request, effect: Effect) -> Result<(), Reason<'static>> {
    let evidence = &request.required_evidence;
    if evidence.is_empty() {
        return Err(Reason::MutationRequiresEvidence);
    }

    let has = |strength| evidence.iter().any(|predicate| predicate.strength() == strength);
    let rests_on_judge = has(Strength::Semantic) && !has(Strength::State) && !has(Strength::Independent);
    if effect == Effect::Destructive && rests_on_judge {
        return Err(Reason::SemanticOnlyDestructive);
    }
    Ok(())
}

//! Decides which entries of a folder a rule, or the protection of secrets, is about.

use std::path::Path;

use super::{effective::Policy, path_pattern::PathPattern, rule::RuleDecision};
use crate::operation::Effect;

/// Why a list or a search leaves an entry out.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[doc(hidden)]
pub enum Omission {
    Rule,
    Secret,
}

/// Decides which entries one list or search leaves out.
#[doc(hidden)]
pub struct EntryFilter<'a> {
    policy: &'a Policy,
    patterns: Vec<&'a PathPattern>,
    skips_secrets: bool,
}

impl EntryFilter<'_> {
    /// Why the entry at the absolute `path` is left out, if it is.
    pub fn omission(&self, path: &Path, is_folder: bool) -> Option<Omission> {
        if self.patterns.iter().any(|pattern| pattern.matches(path, is_folder, self.policy.path_roots())) {
            return Some(Omission::Rule);
        }
        (self.skips_secrets && self.policy.secret_at(path, is_folder).is_some()).then_some(Omission::Secret)
    }
}

impl Policy {
    /// The filter of a list, which leaves out what a rule denies.
    #[doc(hidden)]
    pub fn list_filter(&self) -> EntryFilter<'_> {
        let rules = self.rules.rule_set().with_decision(RuleDecision::Deny).filter(|_| !self.rules.unhinged);
        let patterns = rules.filter_map(|rule| rule.path_for("file.list", Effect::Read)).collect();
        EntryFilter { policy: self, patterns, skips_secrets: false }
    }

    /// The filter that finds the paths which any rule asks about or denies, for whatever operation.
    #[doc(hidden)]
    pub fn restriction_filter(&self) -> EntryFilter<'_> {
        let patterns = self.rules.rule_set().restrictions().filter_map(|rule| rule.path.as_ref()).collect();
        EntryFilter { policy: self, patterns, skips_secrets: false }
    }

    /// As [`Self::restriction_filter`], without the rules whose paths the sandbox keeps every command from changing.
    #[doc(hidden)]
    pub fn unmasked_restriction_filter(&self) -> EntryFilter<'_> {
        let rules = self.rules.rule_set().restrictions();
        let unmasked = rules.filter(|rule| rule.path_for("terminal.run", Effect::Mutate).is_none());
        EntryFilter {
            policy: self,
            patterns: unmasked.filter_map(|rule| rule.path.as_ref()).collect(),
            skips_secrets: false,
        }
    }

    /// The filter of a search below the folder `top`, which leaves out whatever could not be read unasked. What asks
    /// about `top` itself has been approved.
    #[doc(hidden)]
    pub fn search_filter(&self, top: &Path) -> EntryFilter<'_> {
        let rules = self.rules.rule_set().restrictions().filter(|_| !self.rules.unhinged);
        let patterns = rules.filter_map(|rule| rule.path_for("file.search", Effect::Read));
        let patterns = patterns.filter(|pattern| !pattern.matches(top, true, self.path_roots())).collect();
        let skips_secrets = self.rules.protects_secrets() && self.secret_at(top, true).is_none();
        EntryFilter { policy: self, patterns, skips_secrets }
    }
}

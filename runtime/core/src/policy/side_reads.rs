//! Checks the reads that MELRA makes on a request's behalf: the preview of a file change, and the probes that
//! check evidence.

use super::{
    commands::PathAction,
    effective::Policy,
    findings::NamedPath,
    grants::{self, AccessRequest, Usage, Usages},
    hosts::{host_of, origin_of, parse_web_url},
    reason::Reason,
    rule::Match,
    subject::Subject,
};
use crate::{
    operation::{Effect, HttpOp, Trait},
    request::Request,
    time::Timestamp,
};

const READ_CAPABILITY: &str = "file.read";

impl Policy {
    /// Whether whoever sent `request` could also read the files `targets`.
    ///
    /// Only such a caller is shown the diff of a file change, or what the evidence of a read finds in a file. Neither
    /// is charged to a grant, so a grant that limits its uses or spending does not count.
    pub fn may_read_files(&self, request: &Request, targets: &[String], now: Timestamp) -> bool {
        if self.rules.unhinged {
            return true;
        }
        let principal = request.identity().principal.to_string();
        let read = AccessRequest {
            capability: READ_CAPABILITY,
            effect: Effect::Read,
            targets,
            principal: &principal,
            spend: request.operation.as_kind().spend(),
            runs_command: false,
        };
        // A metered grant whose usage is not given covers nothing.
        let is_granted =
            grants::check(&self.rules.capabilities, &read, &self.rules.version, &Usages::default(), now).is_ok();
        is_granted && !self.restricts_reading(targets)
    }

    /// Whether a rule, or the protection of secrets, would stop a read of the files `targets` that nobody approved.
    #[doc(hidden)]
    pub fn restricts_reading(&self, targets: &[String]) -> bool {
        let named = targets.iter().map(|target| self.literal_path(target, PathAction::Read, false));
        let paths = named.map(|path| NamedPath::as_spelt(&path)).collect();
        let effects = vec![Effect::Read];
        let read =
            Subject { capability: READ_CAPABILITY, effects, command: None, paths, hosts: Vec::new(), tool: None };
        let mut rules = self.rules.rule_set().restrictions();
        rules.any(|rule| rule.restricts(&read, self.path_roots()) == Match::Yes) || self.secret_concern(&read).is_some()
    }

    /// Checks that MELRA may send `probe` to verify `request`. The error is the text of a [`Reason`].
    ///
    /// Evidence must be no way around a denied trait, a rule or a missing grant. But a request that was itself granted may be
    /// checked at its own origin, and verification is charged to no grant. The network rules are applied besides, when
    /// the probe is sent.
    pub fn check_probe(&self, request: &Request, probe: &HttpOp, now: Timestamp) -> Result<(), String> {
        if self.rules.unhinged {
            return Ok(());
        }
        if let Some(denied) = self.rules.first_denied_trait(&[Trait::Network]) {
            return Err(Reason::TraitDenied(denied).to_string());
        }
        if let Some(own_url) = request.operation.as_kind().own_origin_url()
            && origin_of(own_url) == origin_of(&probe.url)
        {
            return Ok(());
        }

        let classification = probe.classify();
        let hosts = parse_web_url(&probe.url).iter().map(|url| host_of(url).to_owned()).collect();
        let effects = vec![classification.effect];
        let capability = &classification.capability;
        let subject = Subject { capability, effects, command: None, paths: Vec::new(), hosts, tool: None };
        let mut rules = self.rules.rule_set().restrictions();
        if let Some(rule) = rules.find(|rule| rule.restricts(&subject, self.path_roots()) == Match::Yes) {
            return Err(Reason::Rule(&rule.name).to_string());
        }

        let principal = request.identity().principal.to_string();
        let access = AccessRequest {
            capability: &classification.capability,
            effect: classification.effect,
            targets: std::slice::from_ref(&classification.target),
            principal: &principal,
            spend: None,
            runs_command: false,
        };
        // A probe is not charged, so even a grant that has been used up still covers it.
        let nothing_used = self.rules.capabilities.iter().map(|grant| (grant.id.clone(), Usage::default())).collect();
        match grants::check(&self.rules.capabilities, &access, &self.rules.version, &nothing_used, now) {
            Ok(_) => Ok(()),
            Err(reason) => Err(reason.to_string()),
        }
    }
}

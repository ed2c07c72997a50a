//! The reads that need approval in enforced mode, where the agent is not trusted: those of paths outside the workspace,
//! and of unlisted hosts. The latter ask under `auto` too.
//!
//! A URL can carry data out, so a read of a host that the policy does not name is not harmless. That holds for the
//! URLs in a request's evidence too.

use std::path::{Path, PathBuf};

use super::{
    commands::{path_arguments, possible_paths},
    concerns::Concern,
    effective::Policy,
    hosts::origin_of,
    mode::Mode,
    rules::Mutations,
};
use crate::{
    evidence::Predicate,
    operation::{file::normalise_path, terminal::Invocation},
    request::Request,
};

impl Policy {
    /// Why an operator must approve this read, or `None` if it needs no approval.
    pub(super) fn concern_about_read(&self, request: &Request) -> Option<Concern<'static>> {
        if self.rules.mode != Mode::Enforced {
            return self.concern_about_hosts(request);
        }
        let outside =
            request.operation.as_kind().invocation().and_then(|invocation| self.path_outside_workspace(invocation));
        outside.map(|path| Concern::ReadOutside(Some(path))).or_else(|| self.concern_about_hosts(request))
    }

    /// The concern about a read that, or whose evidence, goes to a host which the policy does not name.
    pub(super) fn concern_about_hosts(&self, request: &Request) -> Option<Concern<'static>> {
        if !self.asks_about_unlisted_hosts() {
            return None;
        }
        let mut urls = request.operation.as_kind().fetched_url().into_iter().chain(request.evidence_urls());
        urls.any(|url| self.rules.may_reach_unlisted_host(url)).then_some(Concern::UnlistedHost)
    }

    /// Under `auto` nobody sees what an agent has read, so a URL that could carry it out asks there too.
    fn asks_about_unlisted_hosts(&self) -> bool {
        self.rules.mode == Mode::Enforced || self.rules.mutations == Mutations::Auto
    }

    /// Whether a request's evidence needs an approval, because it goes to a host that neither the policy nor the request
    /// itself names.
    pub(super) fn sends_evidence_to_unlisted_host(&self, request: &Request) -> bool {
        let own_origin = request.operation.as_kind().own_origin_url().and_then(origin_of);
        let is_own_origin = |url| own_origin.is_some() && own_origin == origin_of(url);
        self.asks_about_unlisted_hosts()
            && request.evidence_urls().any(|url| self.rules.may_reach_unlisted_host(url) && !is_own_origin(url))
    }

    /// Whether checking `predicate` could send a request to a public host that the policy does not name.
    pub fn reads_unlisted_host(&self, predicate: &Predicate) -> bool {
        matches!(predicate, Predicate::HttpResourceMatches { url, .. } if self.rules.may_reach_unlisted_host(url))
    }

    /// The first argument of the command that is spelt as a path outside the workspace.
    ///
    /// A path that looks inside and is a link to the outside is for the adapter to refuse.
    fn path_outside_workspace(&self, invocation: &Invocation) -> Option<PathBuf> {
        let cwd = Path::new(invocation.cwd.as_deref().unwrap_or("."));
        let paths = path_arguments(&invocation.command, &invocation.args).into_iter().flat_map(possible_paths);
        // A path that is inside the workspace comes back relative to it.
        let mut normalised =
            paths.map(|path| PathBuf::from(normalise_path(&cwd.join(path).to_string_lossy(), &self.workspace)));
        normalised.find(|path| path.is_absolute())
    }
}

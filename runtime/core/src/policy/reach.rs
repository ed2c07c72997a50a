//! Reads that reach further than enforced mode allows without asking.

use std::path::Path;

use url::Url;

use super::{
    Policy,
    commands::{path_arguments, possible_paths},
};
use crate::{
    evidence::Predicate,
    operation::{Operation, file::normalise, terminal::Invocation},
    request::Request,
};

impl Policy {
    /// Why an operator must approve this read, if they must.
    pub(super) fn far_reach(&self, request: &Request) -> Option<&'static str> {
        if let Operation::Terminal(terminal) = &request.operation
            && terminal.invocation().is_some_and(|invocation| self.names_outside(invocation))
        {
            return Some("read_outside_workspace");
        }
        let url = match &request.operation {
            Operation::Http(http) => Some(http.url.as_str()),
            Operation::Browser(browser) => browser.visits(),
            _ => None,
        };
        let sends = url.is_some_and(|url| self.rules.is_unlisted(url));
        (sends || request.checked_urls().any(|url| self.rules.is_unlisted(url))).then_some("network_read_unlisted_host")
    }

    /// Whether a change's evidence goes to a host that neither the policy nor the change itself names.
    pub(super) fn checks_elsewhere(&self, request: &Request) -> bool {
        let origin = |url: &str| Url::parse(url).ok().map(|url| url.origin());
        let own = if let Operation::Http(http) = &request.operation { origin(&http.url) } else { None };
        let mut urls = request.checked_urls();
        urls.any(|url| self.rules.is_unlisted(url) && (own.is_none() || own != origin(url)))
    }

    /// A URL can carry data out, so a check of a host that nobody named is no harmless read.
    pub fn reads_unlisted_host(&self, predicate: &Predicate) -> bool {
        matches!(predicate, Predicate::HttpResourceMatches { url, .. } if self.rules.is_unlisted(url))
    }

    /// By spelling alone. The adapter refuses a path that looks inside and links out.
    fn names_outside(&self, Invocation { command, args, cwd, .. }: &Invocation) -> bool {
        let cwd = Path::new(cwd.as_deref().unwrap_or("."));
        let mut paths = path_arguments(command, args).into_iter().flat_map(possible_paths);
        paths.any(|path| Path::new(&normalise(&cwd.join(path).to_string_lossy(), &self.workspace)).is_absolute())
    }
}

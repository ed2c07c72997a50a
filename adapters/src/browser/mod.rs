//! The browser adapter: drives Chromium through its DevTools protocol.
//!
//! - The browser starts on first use, and reaches the network only through `proxy`.
//! - A supervised `actor` owns the browser, and runs one action at a time.
//! - Until an action has sent input to a page, its failure means that nothing happened. From then on, anything may have
//!   happened. Nothing here sends input twice.

mod actions;
mod actor;
mod archive;
mod artifacts;
mod blocking;
mod cookies;
mod devtools;
mod download_state;
mod downloads;
mod error;
mod folders;
mod frames;
mod input;
mod keys;
mod launch;
mod navigation;
mod own_port;
mod proxy;
mod reading;
mod results;
mod running_action;
mod session;
mod settings;
mod state;
mod tabs;
mod targets;
#[cfg(test)]
mod tests;
mod timeouts;
mod transport;
mod uploads;

use std::sync::Arc;

use async_trait::async_trait;
use melra_core::policy::findings::SurveyFindings;
use melra_core::{
    adapter::{Adapter, DispatchHandle, Fault, Output, Permit, Survey, SurveyPurpose},
    operation::{BrowserOp, Operation, browser::BrowserCommand},
    policy::Policy,
};
use melra_supervision::{Backoff, CallError, ChildSpec, Parent, StartMode, Supervised};
use tokio_util::task::TaskTracker;

use crate::{AdapterContext, GuardConfig, file::NamedPathFinder};
use actor::{PerformAction, QueuedAction, SessionActor, SharedState};
use error::Error;
use own_port::OwnPortMarker;
use session::BrowserSource;
pub use settings::{BrowserSettings, BrowserSettingsError};

/// Performs the operations of the kind `browser`.
pub struct BrowserAdapter {
    shared: Arc<SharedState>,
    actor: Supervised<PerformAction>,
    /// Has a token for each action that is queued or running.
    open_actions: TaskTracker,
    /// Marks the debugging port of a browser that is attached to, through which a command could leave its sandbox.
    _debugging_port: Option<OwnPortMarker>,
}

impl BrowserAdapter {
    /// Starts nothing. The actor and its browser start with the first action that needs them.
    pub fn new(context: AdapterContext, guard: GuardConfig, settings: BrowserSettings) -> Self {
        let port = settings.attach.as_ref().and_then(|attach| attach.endpoint.port_or_known_default());
        // Another MELRA process may have marked the same browser's port.
        let debugging_port = port.and_then(|port| OwnPortMarker::new(port).ok());
        let shared = Arc::new(SharedState::new(context, guard, settings));
        let spec =
            ChildSpec { name: "the browser session".into(), start: StartMode::OnDemand, backoff: Backoff::INTERNAL };
        let shared_with_actor = shared.clone();
        let actor = Supervised::new(Parent::current(), spec, move || SessionActor::new(shared_with_actor.clone()));
        Self { shared, actor, open_actions: TaskTracker::new(), _debugging_port: debugging_port }
    }

    /// Returns why a change could not run now, as far as that is known without waiting for any action.
    async fn find_obstacle(&self, command: &BrowserCommand) -> Option<Error> {
        // An action that is queued or running may be about to start the browser.
        let has_no_browser = self.open_actions.is_empty() && !self.shared.has_session();
        if has_no_browser {
            return match BrowserSource::find(&self.shared.settings).await {
                Ok(_) => Some(Error::SessionLost),
                Err(not_installed) => Some(not_installed),
            };
        }
        match command {
            BrowserCommand::Press { key, .. } => keys::chord_events(key).err(),
            _ => None,
        }
    }
}

#[async_trait]
impl Adapter for BrowserAdapter {
    /// Queues the action at the actor. A stop withdraws an action that is still waiting, so that it never runs.
    async fn dispatch(&self, permit: Permit, handle: DispatchHandle) -> Result<Output, Fault> {
        let _open = self.open_actions.token();
        let action = QueuedAction::new(permit, handle.clone());

        // This resolves only if the action is stopped before its turn. After that the actor watches the handle itself,
        // and its reply is awaited, because only the actor knows what was sent.
        let withdrawn = async {
            handle.stopped().await;
            if !action.withdraw() {
                std::future::pending::<()>().await;
            }
        };
        let reply = tokio::select! {
            biased;
            () = withdrawn => return Err(Fault::Stopped),
            reply = self.actor.call(|reply| action.message(reply)) => reply,
        };

        match reply {
            Ok(outcome) => outcome,
            Err(CallError::Paused { .. } | CallError::Closed) => {
                Err(Fault::Unreachable("adapter_unavailable:browser".into()))
            }
            Err(CallError::Unanswered(_)) => {
                let error = "adapter_crashed:browser".into();
                let was_never_started = action.withdraw();
                Err(if was_never_started { Fault::Unreachable(error) } else { Fault::Unknown(error) })
            }
        }
    }

    /// Warns of a change that has no page to act on, or names an unknown key, so that nobody is asked to approve it.
    async fn survey(&self, operation: &Operation, purpose: SurveyPurpose) -> Result<Survey, Fault> {
        let Operation::Browser(BrowserOp { step: command, .. }) = operation else { return Ok(Survey::default()) };
        let policy = self.shared.context.get().policy.clone();
        let mut survey = Survey::default();
        if purpose == SurveyPurpose::Planning && operation.classify(&policy).effect.is_change() {
            survey.obstacle = self.find_obstacle(command).await.map(Error::into_fault_before_input);
        }
        if !policy.rules.needs_findings() {
            return Ok(survey);
        }

        let (context, operation) = (self.shared.context.get(), operation.clone());
        let paths = tokio::task::spawn_blocking(move || NamedPathFinder::default().find(&context, &operation)).await;
        let paths = paths.map_err(|_| Fault::Unreachable("adapter_crashed:browser".into()))?;
        Ok(survey.with_findings(SurveyFindings {
            paths,
            page_url: self.shared.page_url(),
            ..SurveyFindings::default()
        }))
    }

    /// Pages that are open come under the new policy with the next action.
    fn set_policy(&self, policy: &Arc<Policy>) {
        self.shared.context.set_policy(policy);
    }

    async fn close(&self) {
        self.actor.close().await;
    }
}

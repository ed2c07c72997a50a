//! The actor that owns the browser session, and runs the actions in its mailbox one at a time.
//!
//! A browser that dies is no crash of the actor: the action in flight fails, and a later one starts a new browser. Only
//! a panic ends the actor, which its supervisor then replaces.

use std::{
    mem,
    sync::{
        Arc, Mutex, PoisonError, Weak,
        atomic::{AtomicBool, Ordering},
    },
};

use melra_core::{
    adapter::{DispatchHandle, Fault, Output, Permit, Verdict},
    operation::{BrowserOp, Operation, browser::BrowserCommand},
    policy::Policy,
};
use melra_core::{operation::OperationKind, policy::Authorization};
use ractor::{Actor, ActorProcessingErr, ActorRef};
use tokio::{
    runtime::Handle,
    sync::{OnceCell, oneshot},
};
use tracing::{Instrument, Span};

use super::{
    archive::Archive,
    error::{Error, Result},
    results::ActionResult,
    running_action::RunningAction,
    session::{BrowserSource, Session},
    settings::BrowserSettings,
};
use crate::{AdapterContext, GuardConfig, replaceable::Replaceable};

/// What the adapter shares with its actor. It outlives every browser, and every restart of the actor.
pub(super) struct SharedState {
    pub(super) context: Arc<Replaceable<AdapterContext>>,
    pub(super) settings: BrowserSettings,
    guard: GuardConfig,
    /// The HTTP archive, once it is open. It is kept here so that a recording goes on in the next browser.
    archive: OnceCell<Arc<Archive>>,
    /// Whether the actor had a session when its last action ended. Planning reads this, so that it need not wait behind
    /// the actions in the mailbox.
    has_session: AtomicBool,
    /// The page of the active tab when the last action ended, if the policy's decisions depend on it.
    page_url: Mutex<Option<String>>,
}

impl SharedState {
    pub(super) fn new(context: AdapterContext, guard: GuardConfig, settings: BrowserSettings) -> Self {
        let context = Arc::new(Replaceable::new(context));
        Self {
            context,
            settings,
            guard,
            archive: OnceCell::new(),
            has_session: AtomicBool::new(false),
            page_url: Mutex::default(),
        }
    }

    pub(super) fn has_session(&self) -> bool {
        self.has_session.load(Ordering::SeqCst)
    }

    pub(super) fn page_url(&self) -> Option<String> {
        self.page_url.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    /// Returns the HTTP archive if the settings name one, and opens it on first use.
    async fn archive(&self) -> Result<Option<Arc<Archive>>> {
        let Some(mode) = &self.settings.archive else { return Ok(None) };
        let archive = self.archive.get_or_try_init(|| Archive::open(mode.clone(), self.context.clone())).await?;
        Ok(Some(archive.clone()))
    }
}

/// An action that waits for its turn.
///
/// A message cannot be taken back out of a mailbox, so the message only points to this. Whoever takes the permit first
/// decides: the actor, to run the action, or the caller, to withdraw it. Dropping this withdraws the action too.
pub(super) struct QueuedAction(Mutex<Option<(Permit, DispatchHandle)>>);

/// The actor's only message: a request to run an action, unless it has been withdrawn by its turn.
pub(super) struct PerformAction {
    action: Weak<QueuedAction>,
    /// The caller's span, so that what the action logs carries its task's id.
    span: Span,
    reply: oneshot::Sender<Result<Output, Fault>>,
}

impl QueuedAction {
    pub(super) fn new(permit: Permit, handle: DispatchHandle) -> Arc<Self> {
        Arc::new(Self(Mutex::new(Some((permit, handle)))))
    }

    pub(super) fn message(self: &Arc<Self>, reply: oneshot::Sender<Result<Output, Fault>>) -> PerformAction {
        PerformAction { action: Arc::downgrade(self), span: Span::current(), reply }
    }

    /// Returns true if the action had not started, in which case it never will.
    pub(super) fn withdraw(&self) -> bool {
        self.take().is_some()
    }

    fn take(&self) -> Option<(Permit, DispatchHandle)> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).take()
    }
}

pub(super) struct SessionActor {
    shared: Arc<SharedState>,
}

impl SessionActor {
    pub(super) fn new(shared: Arc<SharedState>) -> Self {
        Self { shared }
    }
}

/// The state of one [`SessionActor`].
pub(super) struct SessionOwner {
    shared: Arc<SharedState>,
    /// The running browser. It is `None` until an action needs one, and after the browser has died.
    session: Option<Session>,
    /// The handle of the action in flight. The kernel does not look for that action's effect while this is held.
    handle_in_flight: Option<DispatchHandle>,
}

impl Actor for SessionActor {
    type Msg = PerformAction;
    type State = SessionOwner;
    type Arguments = ();

    async fn pre_start(&self, _: ActorRef<PerformAction>, (): ()) -> Result<SessionOwner, ActorProcessingErr> {
        Ok(SessionOwner { shared: self.shared.clone(), session: None, handle_in_flight: None })
    }

    /// The action runs inside the handler, which is what makes actions take turns. A cancel does not go through the
    /// mailbox: it reaches the running action through its handle, and a waiting one through [`QueuedAction`].
    async fn handle(
        &self,
        _: ActorRef<PerformAction>,
        PerformAction { action, span, mut reply }: PerformAction,
        owner: &mut SessionOwner,
    ) -> Result<(), ActorProcessingErr> {
        let Some((permit, handle)) = action.upgrade().and_then(|action| action.take()) else {
            // The caller has withdrawn the action, and waits for no reply.
            return Ok(());
        };

        owner.handle_in_flight = Some(handle.clone());
        let outcome = tokio::select! {
            biased;
            // The kernel drops a dispatch that is too slow to stop, and the work must end with it.
            () = reply.closed() => None,
            outcome = owner.perform(&permit, &handle).instrument(span) => Some(outcome),
        };
        // An action that was cut short may have sent input, whose effect must not land after the handle is released.
        if outcome.is_none()
            && let Some(session) = owner.session.take()
        {
            session.end().await;
        }
        owner.handle_in_flight = None;
        self.shared.has_session.store(owner.session.is_some(), Ordering::SeqCst);

        if let Some(outcome) = outcome {
            // A caller that has gone needs no reply.
            let _ = reply.send(outcome);
        }
        Ok(())
    }

    async fn post_stop(&self, _: ActorRef<PerformAction>, owner: &mut SessionOwner) -> Result<(), ActorProcessingErr> {
        if let Some(session) = owner.session.take() {
            session.end().await;
        }
        Ok(())
    }
}

impl SessionOwner {
    /// Runs one action to its end, or until `handle` says stop.
    async fn perform(&mut self, permit: &Permit, handle: &DispatchHandle) -> Result<Output, Fault> {
        let shared = self.shared.clone();
        let Operation::Browser(operation) = permit.operation() else {
            return Err(Fault::Refused("operation_kind_mismatch".into()));
        };
        let context = self.shared.context.get().for_mode(permit.mode());
        let policy = context.policy.clone();
        let session = unless_stopped(handle, self.session_for(operation, &policy))
            .await
            .map_err(Error::into_fault_before_input)?;
        session.apply_policy(&policy);

        let mut action = RunningAction::new(session, operation, permit.task(), &policy, &context);
        if policy.rules.needs_findings()
            && permit.authorization() != Authorization::Person
            && operation.classify(&policy).effect.is_change()
        {
            action.judged_page = shared.page_url();
        }
        let outcome = unless_stopped(handle, action.perform()).await;
        if outcome.is_err() {
            action.clean_up_after_failure().await;
        }
        if policy.rules.needs_findings() {
            let page_url = action.active_page_url().await.ok();
            *shared.page_url.lock().unwrap_or_else(PoisonError::into_inner) = page_url;
        }
        let was_input_sent = action.input.was_sent();
        session.save_cookies().await;

        match outcome {
            Ok(result) => into_output(result, session),
            Err(error) => {
                self.end_session_if_dead().await;
                Err(if was_input_sent { error.into_fault_after_input() } else { error.into_fault_before_input() })
            }
        }
    }

    /// Returns the session that `operation` runs in, after checking its URL and clearing away a browser that has died.
    /// Only an action that needs no open page starts a browser.
    async fn session_for(&mut self, operation: &BrowserOp, policy: &Policy) -> Result<&mut Session> {
        // No browser is started for a URL that policy forbids.
        if let Some(url) = operation.navigation_url() {
            policy.rules.check_url(url)?;
        }

        self.end_session_if_dead().await;
        if self.session.is_none() {
            let shared = &self.shared;
            // This comes first for every action, so that a browser that is not installed is reported as that.
            let source = BrowserSource::find(&shared.settings).await?;
            if matches!(operation.step, BrowserCommand::Navigate | BrowserCommand::TabNew | BrowserCommand::Tabs) {
                let archive = shared.archive().await?;
                self.session = Some(Session::start(&source, &shared.guard, archive).await?);
            }
        }
        self.session.as_mut().ok_or(Error::SessionLost)
    }

    /// If the browser has died, waits until all its processes are gone.
    async fn end_session_if_dead(&mut self) {
        if let Some(dead) = self.session.take_if(|session| session.browser.is_closed()) {
            dead.end().await;
        }
    }
}

/// An actor that panics or is killed runs no `post_stop`, so its browser is ended here. The handle of the action in
/// flight is held until then, because input that the browser has taken could still have its effect.
impl Drop for SessionOwner {
    fn drop(&mut self) {
        self.shared.has_session.store(false, Ordering::SeqCst);
        let Some(session) = self.session.take() else { return };
        // Without a runtime the session is only dropped, which makes the browser's guard process kill it.
        let Ok(runtime) = Handle::try_current() else { return };

        let handle_in_flight = self.handle_in_flight.take();
        runtime.spawn(async move {
            session.end().await;
            drop(handle_in_flight);
        });
    }
}

/// Adds the dialogs and popups that have appeared since the last result, and serialises the result.
fn into_output(mut result: ActionResult, session: &Session) -> Result<Output, Fault> {
    session.state.send_modify(|state| {
        result.dialogs = mem::take(&mut state.unreported_dialogs);
        result.popups = mem::take(&mut state.unreported_popups);
    });
    let png = result.png.take();
    Ok(Output { png, ..Output::new(&result, Verdict::Succeeded)? })
}

/// Runs `work`, and drops it as soon as `handle` says stop.
async fn unless_stopped<T>(handle: &DispatchHandle, work: impl Future<Output = Result<T>>) -> Result<T> {
    tokio::select! {
        biased;
        () = handle.stopped() => Err(Error::Stopped),
        outcome = work => outcome,
    }
}

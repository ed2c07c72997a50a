//! Pages in a browser, which starts on first use and reaches the network only through [`proxy`].
//!
//! Actions take turns. Until one has sent input, its failure means that nothing happened; from then on, anything may
//! have. Nothing here sends input twice.

mod actions;
mod archive;
mod artifacts;
mod cookies;
mod downloads;
mod error;
mod events;
mod frames;
mod input;
mod keys;
mod launch;
mod link;
mod navigation;
mod proxy;
mod reading;
mod results;
mod session;
mod settings;
mod targets;
mod turn;
mod uploads;

use std::{mem, sync::Arc, time::Duration};

use async_trait::async_trait;
use melra_core::{
    adapter::{Adapter, DispatchHandle, Fault, Output, Permit, Survey, SurveyPurpose, Verdict},
    operation::{BrowserOp, Operation, browser::Step},
    policy::Policy,
};
use tokio::sync::{Mutex, OnceCell};

use crate::{AdapterContext, Guard};
use archive::Archive;
use error::{Error, Result};
use session::Session;
pub use settings::{BrowserSettings, BrowserSettingsError};
use turn::{Input, TIME_TO_ANSWER, Turn};

pub struct BrowserAdapter {
    surroundings: AdapterContext,
    guard: Guard,
    settings: BrowserSettings,
    /// It outlives a browser that dies, so that a recording goes on.
    archive: OnceCell<Arc<Archive>>,
    session: Mutex<Option<Session>>,
}

impl BrowserAdapter {
    pub fn new(surroundings: AdapterContext, guard: Guard, settings: BrowserSettings) -> Self {
        Self { surroundings, guard, settings, archive: OnceCell::new(), session: Mutex::default() }
    }

    async fn session<'s>(
        &self,
        held: &'s mut Option<Session>,
        operation: &BrowserOp,
        policy: &Policy,
    ) -> Result<&'s mut Session> {
        operation.visits().map(|url| policy.rules.check_url(url)).transpose()?;
        bury(held).await;
        if held.is_none() {
            self.check_installed()?;
            if matches!(operation.step, Step::Navigate | Step::TabNew | Step::Tabs) {
                *held = Some(Session::start(&self.settings, &self.guard, self.archive().await?).await?);
            }
        }
        held.as_mut().ok_or(Error::SessionLost)
    }

    fn check_installed(&self) -> Result<()> {
        if self.settings.attach.is_none() {
            self.settings.executable().map_err(Error::NotFound)?;
        }
        Ok(())
    }

    async fn archive(&self) -> Result<Option<Arc<Archive>>> {
        let Some(r#use) = &self.settings.archive else { return Ok(None) };
        let open = || Archive::open(r#use.clone(), self.surroundings.policy.clone());
        self.archive.get_or_try_init(open).await.cloned().map(Some)
    }

    async fn perform(&self, permit: &Permit, operation: &BrowserOp, leash: &DispatchHandle) -> Result<Output, Fault> {
        let policy = match self.surroundings.policy.under(permit.mode()) {
            std::borrow::Cow::Borrowed(_) => self.surroundings.policy.clone(),
            std::borrow::Cow::Owned(stricter) => Arc::new(stricter),
        };
        let unsent = |error: Error| error.fault(false);
        let mut held = leashed(leash, async { Ok(self.session.lock().await) }).await.map_err(unsent)?;
        let session = leashed(leash, self.session(&mut held, operation, &policy)).await.map_err(unsent)?;
        session.enforce(&policy);
        let browser = session.browser.within(Duration::from_millis(operation.timeout_ms).max(TIME_TO_ANSWER));
        let task = permit.task();
        let surroundings = &self.surroundings;
        let turn = Turn { session, browser, operation, task, policy: &policy, surroundings, input: Input::default() };
        let ended = leashed(leash, turn.act()).await;
        if ended.is_err() {
            turn.abandon().await;
        }
        let input_sent = turn.input.was_sent();
        session.save_cookies().await;
        let mut outcome = match ended {
            Ok(outcome) => outcome,
            Err(error) => {
                bury(&mut held).await;
                return Err(error.fault(input_sent));
            }
        };
        session.scene.send_modify(|scene| {
            (outcome.dialogs, outcome.popups) = (mem::take(&mut scene.dialogs), mem::take(&mut scene.popups));
        });
        Ok(Output { png: outcome.png.take(), ..Output::new(&outcome, Verdict::Succeeded)? })
    }
}

#[async_trait]
impl Adapter for BrowserAdapter {
    async fn dispatch(&self, permit: Permit, leash: DispatchHandle) -> Result<Output, Fault> {
        let Operation::Browser(operation) = permit.operation() else {
            return Err(Fault::Refused("operation_kind_mismatch".into()));
        };
        self.perform(&permit, operation, &leash).await
    }

    /// Warns of a change that has no page to act on or no such key, so that nobody is asked to approve it.
    async fn survey(&self, operation: &Operation, purpose: SurveyPurpose) -> Result<Survey, Fault> {
        let Operation::Browser(BrowserOp { step, .. }) = operation else { return Ok(Survey::default()) };
        if purpose != SurveyPurpose::Planning || !operation.classify(&self.surroundings.policy).effect.is_change() {
            return Ok(Survey::default());
        }
        let has_no_session = self.session.try_lock().is_ok_and(|session| session.is_none());
        let error = match step {
            _ if has_no_session => self.check_installed().err().or(Some(Error::SessionLost)),
            Step::Press { key, .. } => keys::chord(key).err(),
            _ => None,
        };
        Ok(Survey { obstacle: error.map(|error| error.fault(false)), ..Survey::default() })
    }

    async fn close(&self) {
        if let Some(session) = self.session.lock().await.take() {
            session.end().await;
        }
    }
}

/// If the browser has died, waits until all its processes have.
async fn bury(held: &mut Option<Session>) {
    if let Some(dead) = held.take_if(|session| session.browser.is_closed()) {
        dead.end().await;
    }
}

async fn leashed<T>(leash: &DispatchHandle, work: impl Future<Output = Result<T>>) -> Result<T> {
    tokio::select! {
        biased;
        () = leash.stopped() => Err(Error::Stopped),
        ended = work => ended,
    }
}

async fn blocking<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    tokio::task::spawn_blocking(work).await.map_err(std::io::Error::other)?
}

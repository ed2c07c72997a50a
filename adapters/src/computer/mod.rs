//! The desktop: its screen, pointer and keyboard.
//!
//! Each action connects afresh, on a thread of its own, and keeps nothing afterwards.

mod actions;
mod capabilities;
mod elements;
mod errand;
mod error;
mod hands;
mod ocr;
mod picture;
#[cfg_attr(target_os = "linux", expect(dead_code, reason = "it is built everywhere, so that it keeps compiling"))]
mod portable;
#[cfg(target_os = "linux")]
mod x11;

use std::{
    pin::pin,
    sync::{Arc, mpsc},
    thread,
    time::Duration,
};

use async_trait::async_trait;
use melra_core::{
    adapter::{Adapter, DispatchHandle, Fault, Output, Permit},
    id::TaskId,
    operation::{Operation, computer::Act},
};
use tokio::{
    sync::Semaphore,
    time::{sleep, timeout},
};

use crate::{AdapterContext, Guard};
use errand::Errand;
use error::Error;
#[cfg(not(target_os = "linux"))]
use portable::Desktop;
#[cfg(target_os = "linux")]
use x11::Desktop;

/// Each look may hold a picture of the screen, and run tesseract.
const LOOKS_AT_ONCE: usize = 2;
/// How long input that was cut off has to release what it holds.
const TIME_TO_LET_GO: Duration = Duration::from_secs(3);
const TIME_TO_CONNECT: Duration = Duration::from_secs(3);

pub struct ComputerAdapter {
    surroundings: AdapterContext,
    /// Keeps this process's input in order. [`Desktop::take_turn`] keeps other processes out.
    input: Arc<Semaphore>,
    looks: Arc<Semaphore>,
}

impl ComputerAdapter {
    /// The only program that it starts is tesseract, which changes nothing and ends by itself, so it needs no guard.
    pub fn new(surroundings: AdapterContext, _guard: Guard) -> Self {
        Self { surroundings, input: Semaphore::new(1).into(), looks: Semaphore::new(LOOKS_AT_ONCE).into() }
    }

    async fn perform(&self, act: Act, task: TaskId, errand: Arc<Errand>) -> Result<Output, Error> {
        let queue = if act.is_input() { &self.input } else { &self.looks };
        let place = queue.clone().acquire_owned().await.map_err(|_| Error::Cancelled)?;
        let surroundings = self.surroundings.clone();
        let worker = tokio::task::spawn_blocking(move || {
            let _kept_while_the_thread_lives = place;
            actions::perform(&act, task, &surroundings, &errand)
        });
        worker.await.map_err(Error::failed)?
    }
}

#[async_trait]
impl Adapter for ComputerAdapter {
    async fn dispatch(&self, permit: Permit, leash: DispatchHandle) -> Result<Output, Fault> {
        let Operation::Computer(operation) = permit.operation() else {
            return Err(Fault::Refused("operation_kind_mismatch".into()));
        };
        let errand = Arc::new(Errand::new(leash.clone()));
        let _stop_if_dropped = errand.stop_on_drop();
        let mut work = pin!(self.perform(operation.act.clone(), permit.task(), errand.clone()));
        let why = tokio::select! {
            biased;
            outcome = &mut work => return outcome.map_err(|error| error.into_fault(errand.stop())),
            () = leash.stopped() => Error::Cancelled,
            () = sleep(Duration::from_millis(operation.timeout_ms)) => Error::TimedOut(operation.timeout_ms),
        };
        let sent = errand.stop();
        if sent && let Ok(Ok(finished)) = timeout(TIME_TO_LET_GO, work).await {
            return Ok(finished);
        }
        Err(why.into_fault(sent))
    }
}

/// For `melra doctor`: the name of the desktop adapter that would be used, or what to install or set.
pub fn desktop_support() -> Result<String, String> {
    let (answer, answered) = mpsc::channel();
    let probe = move || answer.send(Desktop::open().and_then(|desktop| desktop.check_input()));
    thread::Builder::new().spawn(probe).map_err(|error| error.to_string())?;
    match answered.recv_timeout(TIME_TO_CONNECT) {
        Ok(Ok(())) => Ok(Desktop::ADAPTER.into()),
        Ok(Err(error)) => Err(error.reason()),
        Err(_) => Err("the display does not answer; check that DISPLAY names a running X server".into()),
    }
}

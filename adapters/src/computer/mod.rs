//! The adapter for the desktop: its screen, pointer and keyboard.
//!
//! Each action connects to the display afresh, on a blocking thread of its own, and keeps nothing afterwards. No call
//! to the display or the file system is made on the async runtime's thread.

mod actions;
mod capabilities;
mod control;
mod desktop;
mod elements;
mod error;
mod input;
mod ocr;
#[cfg_attr(target_os = "linux", expect(dead_code, reason = "it is built everywhere, so that it keeps compiling"))]
mod portable;
mod screenshot;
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
    operation::{Operation, computer::ComputerCommand},
};
use tokio::{
    sync::Semaphore,
    time::{sleep, timeout},
};

use crate::{AdapterContext, GuardConfig};
use control::ActionControl;
use desktop::Desktop;
use error::ComputerError;

/// How many actions that only read the screen may run at once. Each may hold a screenshot and run tesseract.
const MAX_CONCURRENT_READS: usize = 2;
/// How long an input action that was interrupted gets to release the keys and buttons that it holds down.
const RELEASE_TIMEOUT: Duration = Duration::from_secs(3);
/// How long [`desktop_support`] waits for the display to answer.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);

/// Performs `computer` operations: reads the screen, and sends pointer and keyboard input.
pub struct ComputerAdapter {
    context: AdapterContext,
    /// A single slot that keeps this process's input actions in order. [`Desktop::lock_input`] keeps other processes
    /// out.
    input_slots: Arc<Semaphore>,
    /// Limits the actions that only read the screen to [`MAX_CONCURRENT_READS`].
    read_slots: Arc<Semaphore>,
}

impl ComputerAdapter {
    /// Creates the adapter. It needs no guard process to end what it starts: the only program that this adapter starts
    /// is tesseract, which changes nothing and ends by itself.
    pub fn new(context: AdapterContext, _guard: GuardConfig) -> Self {
        let input_slots = Arc::new(Semaphore::new(1));
        let read_slots = Arc::new(Semaphore::new(MAX_CONCURRENT_READS));
        Self { context, input_slots, read_slots }
    }

    /// Waits for a free slot, then performs the action on a blocking thread.
    async fn perform(
        &self,
        action: ComputerCommand,
        task: TaskId,
        control: Arc<ActionControl>,
    ) -> Result<Output, ComputerError> {
        let slots = if action.is_input() { &self.input_slots } else { &self.read_slots };
        let slot = slots.clone().acquire_owned().await.map_err(|_| ComputerError::Cancelled)?;

        let context = self.context.clone();
        let worker = tokio::task::spawn_blocking(move || {
            // The slot stays taken until the thread is done, even if the dispatch has been dropped.
            let _slot = slot;
            actions::perform(&action, task, &context, &control)
        });
        worker.await.map_err(ComputerError::display_failed)?
    }
}

#[async_trait]
impl Adapter for ComputerAdapter {
    async fn dispatch(&self, permit: Permit, handle: DispatchHandle) -> Result<Output, Fault> {
        let Operation::Computer(operation) = permit.operation() else {
            return Err(Fault::Refused("operation_kind_mismatch".into()));
        };
        let control = Arc::new(ActionControl::new(handle.clone()));
        let _stop_if_dropped = control.stop_on_drop();

        let mut work = pin!(self.perform(operation.act.clone(), permit.task(), control.clone()));
        let interruption = tokio::select! {
            biased;
            outcome = &mut work => return outcome.map_err(|error| error.into_fault(control.stop())),
            () = handle.stopped() => ComputerError::Cancelled,
            () = sleep(Duration::from_millis(operation.timeout_ms)) => ComputerError::TimedOut(operation.timeout_ms),
        };

        // The action was cancelled or timed out, and its thread may still be running.
        let input_was_sent = control.stop();
        // An action that had begun to send input may still get to its end, and then its result stands.
        if input_was_sent && let Ok(Ok(output)) = timeout(RELEASE_TIMEOUT, work).await {
            return Ok(output);
        }
        Err(interruption.into_fault(input_was_sent))
    }
}

/// Returns the name of the desktop adapter that would be used, or advice on what to install or set.
///
/// `melra doctor` shows the answer. The call blocks for up to three seconds.
pub fn desktop_support() -> Result<String, String> {
    let (sender, receiver) = mpsc::channel();
    let probe = move || sender.send(Desktop::open().and_then(|desktop| desktop.check_input()));
    thread::Builder::new().spawn(probe).map_err(|error| error.to_string())?;

    match receiver.recv_timeout(CONNECT_TIMEOUT) {
        Ok(Ok(())) => Ok(Desktop::ADAPTER_NAME.into()),
        Ok(Err(error)) => Err(error.into_limitation()),
        Err(_) => Err("the display does not answer; check that DISPLAY names a running X server".into()),
    }
}

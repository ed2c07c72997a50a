//! One term as holder, from taking the home's lock to releasing it.
//!
//! The term runs on a thread of its own, so guests are served even while this process's runtime is busy or blocked.

use std::{fs, sync::Arc, thread};

use melra_core::store::StoreError;
use tokio_util::sync::CancellationToken;

use super::{Setting, door, election::HolderLock};
use crate::{
    engine::{Engine, Writer},
    error::{At, unavailable},
    os,
};

pub(crate) struct Holder {
    pub(crate) engine: Arc<Engine>,
    stepping_down: CancellationToken,
    released: CancellationToken,
}

impl Holder {
    /// Returns once the database is open. On failure the lock is free again, for any process to try.
    pub(super) async fn start(setting: Arc<Setting>, lock: HolderLock) -> Result<Self, StoreError> {
        let (engine, writer) = Engine::new(&setting.layout, setting.tuning);
        let holder = Self { engine, stepping_down: CancellationToken::new(), released: CancellationToken::new() };
        let engine = holder.engine.clone();
        let stepping_down = holder.stepping_down.clone();
        let released = holder.released.clone().drop_guard();
        let term = move || {
            if let Err(error) = hold(&setting, &engine, writer, &stepping_down) {
                let _ = engine.opened.set(Err(error));
            }
            if lock.is_at(&setting.layout.holder_lock()) {
                let _ = fs::remove_file(setting.layout.socket());
            }
            drop(lock);
            drop(released);
        };
        thread::Builder::new().name("store-door".into()).spawn(term).map_err(unavailable)?;
        if let Err(error) = holder.engine.opened.wait().await {
            holder.step_down().await;
            return Err(error.clone());
        }
        Ok(holder)
    }

    pub(super) async fn step_down(&self) {
        self.stepping_down.cancel();
        self.released.cancelled().await;
    }
}

impl Drop for Holder {
    fn drop(&mut self) {
        self.stepping_down.cancel();
    }
}

/// Dropping the runtime hangs up on the guests, who put whatever went unanswered to the next holder.
fn hold(
    setting: &Arc<Setting>,
    engine: &Arc<Engine>,
    writer: Writer,
    stepping_down: &CancellationToken,
) -> Result<(), StoreError> {
    let mut builder = tokio::runtime::Builder::new_current_thread();
    let runtime = builder.enable_all().thread_name("store-disk").build().map_err(unavailable)?;
    runtime.block_on(async {
        // The door opens before the database, so that guests can tell a long recovery from a frozen holder.
        let socket = setting.layout.socket();
        tokio::spawn(door::admit(os::listen(&socket).at(&socket)?, engine.clone(), setting.clone()));
        let mut writing = tokio::task::spawn_blocking(|| writer.run());
        let ended = match stepping_down.run_until_cancelled(&mut writing).await {
            Some(ended) => ended,
            None => {
                engine.stop().await;
                writing.await
            }
        };
        ended.map_err(unavailable)?
    })
}

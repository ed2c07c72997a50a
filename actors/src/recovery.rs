//! Looks for work that nobody is doing, and hands it to the task's actor, which knows what to do about it.

use std::{
    collections::HashMap,
    time::{Duration, Instant},
};

use futures::{StreamExt, stream};
use melra_core::{
    id::TaskId,
    refusal::Refusal,
    task::{
        machine::Event,
        records::{Open, key},
    },
};
use ractor::{Actor, ActorProcessingErr, ActorRef};

use crate::{Kernel, context::Context, ledger::decode, now, task::Tasks};

const SWEEP_EVERY: Duration = Duration::from_millis(500);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);
const AT_ONCE: usize = 32;

pub(crate) struct Recovery(pub Kernel);

pub(crate) struct Sweep;

#[derive(Default)]
pub(crate) struct Memory {
    /// When each parked task is next asked about, and the pause before that.
    parked: HashMap<TaskId, (Instant, Duration)>,
    /// What the last sweep could not do, so that a lasting trouble is logged once.
    troubles: Vec<String>,
}

impl Actor for Recovery {
    type Msg = Sweep;
    type State = Memory;
    type Arguments = ();

    async fn pre_start(&self, me: ActorRef<Sweep>, (): ()) -> Result<Memory, ActorProcessingErr> {
        me.send_message(Sweep)?;
        Ok(Memory::default())
    }

    async fn handle(&self, me: ActorRef<Sweep>, Sweep: Sweep, memory: &mut Memory) -> Result<(), ActorProcessingErr> {
        let troubles = self.sweep(memory).await.unwrap_or_else(|refusal| vec![refusal.to_string()]);
        troubles
            .iter()
            .filter(|it| !memory.troubles.contains(it))
            .for_each(|trouble| tracing::warn!("recovery: {trouble}"));
        memory.troubles = troubles;
        me.send_after(SWEEP_EVERY, || Sweep);
        Ok(())
    }
}

impl Recovery {
    /// Tasks first and then runs, whose nodes are rebuilt from them. Returns what went wrong with single tasks.
    async fn sweep(&self, memory: &mut Memory) -> Result<Vec<String>, Refusal> {
        let kernel = &self.0;
        let ledger = self.0.ledger();
        let troubles = tell_all(&kernel.tasks, self.unattended(memory).await?).await;
        let leases = melra_workflows::records::key::leases(&kernel.policy().place().name());
        for (key, entry) in ledger.scan_while(&leases, None, |_| true).await? {
            if let (Some(run), Ok(holder)) = (melra_workflows::records::key::run_in(&key), decode(&key, &entry.value))
                && (holder == ledger.store.process() || !ledger.store.is_alive(holder).await?)
            {
                // If this process is advancing it, the supervisor declines.
                drop(kernel.rebuild(run)?);
            }
        }
        crate::undo::trim(&kernel.context).await?;
        Ok(troubles)
    }

    async fn unattended(&self, memory: &mut Memory) -> Result<Vec<(TaskId, Event)>, Refusal> {
        let Context { ledger, policy, .. } = &*self.0.context;
        let overdue = [ledger.overdue(now()).await?, ledger.overdue_judgements(now()).await?].concat();
        let mut found: Vec<_> = overdue.into_iter().map(|id| (id, Event::Ticked)).collect();
        // Whether this process still has an actor on a task of its own, only the task's supervisor knows.
        let mut attended = HashMap::from([(ledger.store.process(), false)]);
        let mut parked = HashMap::new();
        // A machine of a fleet may be gone for good, so any other parks what it left.
        let open = if policy.host.is_some() { key::OPEN.into() } else { key::open(&policy.place()) };
        for (key, entry) in ledger.scan_while(&open, None, |_| true).await? {
            let Some(id) = key::task_in(&key) else { continue };
            if let Ok(Open::OwnedBy(owner)) = decode(&key, &entry.value) {
                let alive = match attended.get(&owner) {
                    Some(alive) => *alive,
                    None => *attended.entry(owner).or_insert(ledger.store.is_alive(owner).await?),
                };
                found.extend((!alive).then_some((id, Event::Ticked)));
                continue;
            }
            let (mut due, mut pause) = memory.parked.get(&id).copied().unwrap_or((Instant::now(), SWEEP_EVERY / 2));
            if due <= Instant::now() {
                pause = LONGEST_PAUSE.min(pause * 2);
                due = Instant::now() + pause;
                found.push((id, Event::ReconcileAsked { by_caller: false }));
            }
            parked.insert(id, (due, pause));
        }
        memory.parked = parked;
        Ok(found)
    }
}

/// One damaged task holds up no other. Returns what went wrong.
pub(crate) async fn tell_all(tasks: &Tasks, events: Vec<(TaskId, Event)>) -> Vec<String> {
    let told = stream::iter(events).map(|(id, event)| async move {
        tasks.tell(id, event).await.err().map(|refusal| format!("task {id}: {refusal}"))
    });
    told.buffer_unordered(AT_ONCE).filter_map(std::future::ready).collect().await
}

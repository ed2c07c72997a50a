//! Runs one target's trials, and turns a broken property or a panic into a failure that can be replayed.

use std::{
    error::Error,
    panic::{self, AssertUnwindSafe},
    sync::{Mutex, PoisonError},
    time::Instant,
};

use crate::rng::Rng;

const FAILURES_SHOWN: usize = 3;

/// The message of the latest panic on any thread, until the current trial takes it.
static PANIC: Mutex<Option<String>> = Mutex::new(None);

/// One run of a target on one generated input.
pub(crate) struct Trial {
    pub rng: Rng,
    /// The input as text. A target sets it before it calls the parser, so that the report of a panic can show it.
    pub input: String,
}

/// `Ok` says whether the parser accepted the input. `Err` names the property that the parser broke.
pub(crate) type TrialResult = Result<bool, Box<dyn Error>>;

/// A fuzz target: it generates one input, gives it to a parser, and checks the answer.
pub(crate) type Check<'a> = dyn Fn(&mut Trial) -> TrialResult + 'a;

/// The counts and the first failures of all the trials of one target.
#[derive(Default)]
pub(crate) struct TargetReport {
    pub target: &'static str,
    pub trials: u64,
    pub accepted: u64,
    pub failed: u64,
    pub seconds: f64,
    pub first_failures: Vec<String>,
}

/// Fails the trial with the message `failure` unless the property holds.
pub(crate) fn ensure(holds: bool, failure: &str) -> Result<(), Box<dyn Error>> {
    if holds { Ok(()) } else { Err(failure.into()) }
}

/// Installs a hook that records each panic. Catching panics is not enough, because the store's threads survive a panic
/// in one of their tasks.
pub(crate) fn record_panics() {
    panic::set_hook(Box::new(|panic| *PANIC.lock().unwrap_or_else(PoisonError::into_inner) = Some(panic.to_string())));
}

/// Runs `trials` trials of one target. A target that accepts every input, or none, fails too.
pub(crate) fn run(target: &'static str, seed: u64, trials: u64, check: &Check<'_>) -> TargetReport {
    let started = Instant::now();
    let mut report = TargetReport { target, trials, ..TargetReport::default() };
    for number in 0..trials {
        let mut trial = Trial { rng: Rng::new(seed, number), input: String::new() };
        let verdict = panic::catch_unwind(AssertUnwindSafe(|| check(&mut trial))).unwrap_or(Err("a panic".into()));
        let panicked = PANIC.lock().unwrap_or_else(PoisonError::into_inner).take();
        match panicked.map_or(verdict, |panic| Err(panic.into())) {
            Ok(accepted) => report.accepted += u64::from(accepted),
            Err(reason) => {
                report.fail(format!("--only {target} --seed {seed}, trial {number}: {reason}\n  {}", trial.input))
            }
        }
    }
    if report.accepted == 0 || report.accepted == trials {
        report.fail(format!("--only {target} --seed {seed}: every input got the same answer, so little was checked"));
    }
    TargetReport { seconds: started.elapsed().as_secs_f64(), ..report }
}

impl TargetReport {
    fn fail(&mut self, failure: String) {
        self.failed += 1;
        if self.first_failures.len() < FAILURES_SHOWN {
            self.first_failures.push(failure);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_broken_property_a_panic_and_a_vacuous_target_all_fail() {
        assert_eq!(run("sound", 1, 50, &|trial| Ok(trial.rng.one_in(2))).failed, 0);
        assert_eq!(run("vacuous", 1, 50, &|_| Ok(false)).failed, 1);
        assert!(run("broken", 1, 50, &|trial| ensure(trial.rng.one_in(2), "no").map(|()| true)).failed > 1);
        assert!(run("panics", 1, 50, &|trial| if trial.rng.one_in(2) { panic!() } else { Ok(true) }).failed > 1);
    }
}

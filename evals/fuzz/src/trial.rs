//! Runs one target's trials, and turns a broken property or a panic into a failure that can be replayed.

use std::{
    error::Error,
    panic::{self, AssertUnwindSafe},
    sync::{Mutex, PoisonError},
    time::Instant,
};

use crate::dice::Dice;

const FAILURES_SHOWN: usize = 3;

static PANIC: Mutex<Option<String>> = Mutex::new(None);

pub(crate) struct Trial {
    pub dice: Dice,
    /// Set before the parser is called, so that a panic can show it.
    pub input: String,
}

/// Whether the parser accepted the input, or else the property that it broke.
pub(crate) type Verdict = Result<bool, Box<dyn Error>>;
pub(crate) type Check<'a> = dyn Fn(&mut Trial) -> Verdict + 'a;

#[derive(Default)]
pub(crate) struct Tally {
    pub target: &'static str,
    pub trials: u64,
    pub accepted: u64,
    pub failed: u64,
    pub seconds: f64,
    pub first_failures: Vec<String>,
}

pub(crate) fn ensure(holds: bool, otherwise: &str) -> Result<(), Box<dyn Error>> {
    if holds { Ok(()) } else { Err(otherwise.into()) }
}

/// A hook, since the store's threads survive a panic in one of their tasks.
pub(crate) fn record_panics() {
    panic::set_hook(Box::new(|panic| *PANIC.lock().unwrap_or_else(PoisonError::into_inner) = Some(panic.to_string())));
}

pub(crate) fn run(target: &'static str, seed: u64, trials: u64, check: &Check<'_>) -> Tally {
    let started = Instant::now();
    let mut tally = Tally { target, trials, ..Tally::default() };
    for number in 0..trials {
        let mut trial = Trial { dice: Dice::new(seed, number), input: String::new() };
        let verdict = panic::catch_unwind(AssertUnwindSafe(|| check(&mut trial))).unwrap_or(Err("a panic".into()));
        let panicked = PANIC.lock().unwrap_or_else(PoisonError::into_inner).take();
        match panicked.map_or(verdict, |panic| Err(panic.into())) {
            Ok(accepted) => tally.accepted += u64::from(accepted),
            Err(why) => tally.fail(format!("--only {target} --seed {seed}, trial {number}: {why}\n  {}", trial.input)),
        }
    }
    if tally.accepted == 0 || tally.accepted == trials {
        tally.fail(format!("--only {target} --seed {seed}: every input got the same answer, so little was checked"));
    }
    Tally { seconds: started.elapsed().as_secs_f64(), ..tally }
}

impl Tally {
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
        assert_eq!(run("sound", 1, 50, &|trial| Ok(trial.dice.one_in(2))).failed, 0);
        assert_eq!(run("vacuous", 1, 50, &|_| Ok(false)).failed, 1);
        assert!(run("broken", 1, 50, &|trial| ensure(trial.dice.one_in(2), "no").map(|()| true)).failed > 1);
        assert!(run("panics", 1, 50, &|trial| if trial.dice.one_in(2) { panic!() } else { Ok(true) }).failed > 1);
    }
}

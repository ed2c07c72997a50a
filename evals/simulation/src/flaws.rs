//! The mistakes that the simulation plants on purpose, to prove that the checks would catch them.

use melra_core::task::driver::DriverFlaw;
use melra_workflows::coordinator::CoordinatorFlaw;

use crate::promise::Promise;

/// A deliberate mistake, which is made throughout a schedule.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum PlantedFlaw {
    /// A change is sent as soon as the task is decided to be running, before that decision is committed.
    DispatchBeforeCommit,
    /// A mistake inside the shipped task driver.
    TaskDriver(DriverFlaw),
    /// A mistake inside the shipped coordinator driver.
    Coordinator(CoordinatorFlaw),
}

/// How a flaw is played, and what counts as catching it.
pub(crate) struct FlawCheck {
    pub flaw: PlantedFlaw,
    /// The flaw's name in the report and after `--flaw`.
    pub name: &'static str,
    /// The promise that some schedule must break. It names the harm itself, and not only a step that leads to it.
    pub must_break: Promise,
    /// How many schedules are played with the flaw, at least.
    pub schedules: u64,
    /// Whether only workflow scenarios are played, because the flaw could show in no other.
    pub workflows_only: bool,
}

pub(crate) const FLAW_CHECKS: &[FlawCheck] = &[
    FlawCheck {
        flaw: PlantedFlaw::DispatchBeforeCommit,
        name: "dispatch-before-commit",
        must_break: Promise::AtMostOnce,
        schedules: 500,
        workflows_only: false,
    },
    FlawCheck {
        flaw: PlantedFlaw::TaskDriver(DriverFlaw::IgnoresVersionConflict),
        name: "ignore-version-conflict",
        must_break: Promise::AtMostOnce,
        schedules: 500,
        workflows_only: false,
    },
    FlawCheck {
        flaw: PlantedFlaw::TaskDriver(DriverFlaw::TrustsUnconfirmedCommit),
        name: "trust-unconfirmed-commit",
        must_break: Promise::AtMostOnce,
        schedules: 500,
        workflows_only: false,
    },
    FlawCheck {
        flaw: PlantedFlaw::Coordinator(CoordinatorFlaw::SkipsRebase),
        name: "skip-rebase",
        must_break: Promise::FinalNeverChanges,
        schedules: 100,
        workflows_only: true,
    },
];

impl PlantedFlaw {
    /// Finds a flaw by its name. The error lists the names.
    pub(crate) fn from_name(name: &str) -> Result<Self, String> {
        if let Some(check) = FLAW_CHECKS.iter().find(|check| check.name == name) {
            return Ok(check.flaw);
        }
        let names: Vec<_> = FLAW_CHECKS.iter().map(|check| check.name).collect();
        Err(format!("the planted flaws are {}", names.join(", ")))
    }
}

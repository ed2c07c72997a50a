//! The chain of records that proves a home's history.

use crate::{
    id::RunId,
    policy::standing::Allowance,
    store::Write,
    task::{Task, machine::Step, step::RunApproval},
};

/// What a step of a task adds to the chain, in the commit that stores it.
pub fn of_step(_before: Option<&Task>, _step: &Step) -> Vec<Write> {
    Vec::new()
}

pub fn of_run_approval(_run: RunId, _approval: &RunApproval) -> Vec<Write> {
    Vec::new()
}

pub fn of_allowance(_workspace: &str, _allowance: &Allowance) -> Vec<Write> {
    Vec::new()
}

pub fn of_revocation(_workspace: &str, _allowance: &Allowance, _operator: &str) -> Vec<Write> {
    Vec::new()
}

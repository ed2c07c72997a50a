//! The survey that move, delete and mkdir share. They change the shape of the tree, and write no content.
//!
//! A survey predicts what a change would do, and changes nothing. An obstacle is an error with which the change is
//! bound to fail.

use melra_core::adapter::{Fingerprint, Survey, SurveyPurpose};

use super::context::ActionContext;
use crate::file::{
    error::Result,
    survey::prediction::{PredictedChange, check_parent_writable, survey_with_obstacle, survey_without_effect},
};

/// The state of what a change touches, now and once the change is done.
pub(super) struct ChangeStates {
    pub(super) current: Fingerprint,
    /// The error is the reason that the change is bound to fail.
    pub(super) intended: Result<Fingerprint>,
}

/// Builds the survey of a change that has these `states`.
pub(super) fn survey(
    context: &ActionContext<'_>,
    purpose: SurveyPurpose,
    states: ChangeStates,
    change: PredictedChange<'_>,
) -> Result<Survey> {
    let state = Some(states.current);
    // To learn whether an interrupted change happened, recovery needs only the present state.
    if purpose == SurveyPurpose::Recovery {
        return Ok(Survey { state, ..Survey::default() });
    }
    let intended = match context.check_expected_hash().and(states.intended) {
        Ok(intended) => Some(intended),
        Err(obstacle) => return Ok(Survey { state, ..survey_with_obstacle(obstacle) }),
    };
    if intended == state {
        return Ok(Survey { state, intended, ..survey_without_effect()? });
    }
    for path in context.paths.all() {
        if let Err(obstacle) = check_parent_writable(path) {
            return Ok(Survey { state, ..survey_with_obstacle(obstacle) });
        }
    }
    Ok(Survey { state, intended, ..change.into_survey(context, purpose)? })
}

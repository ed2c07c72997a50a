//! The features of batch work that a campaign must play. A promise about a feature that nobody played proves nothing.

use crate::state::{CounterLabel, State};

/// Something that has happened in a run. [`FEATURES`] words each.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Feature {
    LaterIteration,
    Item,
    ItemFromResults,
    ItemLeftOut,
    Retry,
    RetryAfterRecovery,
    RetryAfterHeader,
    AttemptsUsedUp,
    CarriedApproval,
    ToleratedFailure,
    PartiallyComplete,
    AnswerUsed,
    ItemCompensation,
    RunRetried,
    ApprovalInLaterRound,
    AncestorRunAgain,
    StoredItemInLaterRound,
}

/// Each feature with its name in the report.
pub(crate) const FEATURES: [(Feature, &str); 17] = [
    (Feature::LaterIteration, "later iterations of a loop"),
    (Feature::Item, "items of a for_each"),
    (Feature::ItemFromResults, "items from an earlier node's results"),
    (Feature::ItemLeftOut, "nodes stopped by maxFailures"),
    (Feature::Retry, "retries of a step"),
    (Feature::RetryAfterRecovery, "retries once an unknown outcome was settled"),
    (Feature::RetryAfterHeader, "retries after a Retry-After"),
    (Feature::AttemptsUsedUp, "retries that were a step's last, and failed"),
    (Feature::CarriedApproval, "retries on an earlier attempt's approval"),
    (Feature::ToleratedFailure, "failures tolerated"),
    (Feature::PartiallyComplete, "runs that became partially_complete"),
    (Feature::AnswerUsed, "steps that use a person's answer"),
    (Feature::ItemCompensation, "compensations of an item"),
    (Feature::RunRetried, "retries of a run"),
    (Feature::ApprovalInLaterRound, "steps approved anew after a retry of the run"),
    (Feature::AncestorRunAgain, "steps after a finished node and a reopened one"),
    (Feature::StoredItemInLaterRound, "stored items started after a retry of the run"),
];

impl Feature {
    pub(crate) fn label(self) -> CounterLabel {
        let entry = FEATURES.iter().find(|(feature, _)| *feature == self);
        ("batch work", entry.map_or("", |(_, name)| name))
    }
}

impl State {
    /// Counts `feature` in the report if it `is_played`.
    pub(crate) fn count_feature(&mut self, feature: Feature, is_played: bool) {
        if is_played {
            self.count(feature.label());
        }
    }
}

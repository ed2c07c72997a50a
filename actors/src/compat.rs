//! The released names of items that now have plainer ones, so that programs which use them keep compiling.
//!
//! The aliases of each module are grouped here, and that module re-exports its group. Nothing in MELRA uses them.

use melra_core::{policy::Mode, store::StoreError, task::Status, time::Timestamp};

use crate::{
    ChangePreview, Ledger, PlannedTask, Progress, ProgressSummary, overview::Cursor, overview::TaskCounts,
    overview::TaskPage,
};

pub(crate) mod audit {
    #[deprecated = "use `ChainReader`"]
    pub type Reader = crate::audit::ChainReader;
}

pub(crate) mod prune {
    #[deprecated = "use `PruneCounts`"]
    pub type Pruned = crate::prune::PruneCounts;
}

pub(crate) mod root {
    #[deprecated = "use `ListedTask`"]
    pub type Listed = crate::ListedTask;
    #[deprecated = "use `ChangePreview`"]
    pub type Outlook<'a> = crate::ChangePreview<'a>;
    #[deprecated = "use `PlannedTask`"]
    pub type Planned = crate::PlannedTask;
    #[deprecated = "use `PolicyTestResult`"]
    pub type Trial = crate::PolicyTestResult;
    #[deprecated = "use `AdvanceRequest`"]
    pub type Advance = crate::AdvanceRequest;
    #[deprecated = "use `AdvanceReport`"]
    pub type Advanced = crate::AdvanceReport;
    #[deprecated = "use `ProgressSummary`"]
    pub type Tally = crate::ProgressSummary;
    #[deprecated = "use `StepReport`"]
    pub type Touched = crate::StepReport;
    #[deprecated = "use `overview`"]
    pub mod attention {
        pub use crate::overview::*;

        #[deprecated = "use `TaskPage`"]
        pub type Page = crate::overview::TaskPage;
        #[deprecated = "use `TaskCounts`"]
        pub type Census = crate::overview::TaskCounts;
    }
}

impl Ledger {
    #[deprecated = "use `task_page`"]
    pub async fn page(
        &self,
        statuses: &[Status],
        before: Option<Cursor>,
        limit: usize,
    ) -> Result<TaskPage, StoreError> {
        self.task_page(statuses, before, limit).await
    }

    #[deprecated = "use `task_counts`"]
    pub async fn census(&self, mode: Mode, now: Timestamp) -> Result<TaskCounts, StoreError> {
        self.task_counts(mode, now).await
    }
}

impl PlannedTask {
    #[deprecated = "use `change_preview`"]
    pub fn outlook(&self) -> ChangePreview<'_> {
        self.change_preview()
    }
}

impl ProgressSummary {
    #[deprecated = "use `update`"]
    pub fn hear(&mut self, progress: &Progress) {
        self.update(progress)
    }
}

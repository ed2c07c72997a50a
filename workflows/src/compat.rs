//! The released names of items that now have plainer ones, so that programs which use them keep compiling.
//!
//! The aliases of each module are grouped here, and that module re-exports its group. Nothing in MELRA uses them.

use melra_core::{evidence::Predicate, id::RunId, request::Request, time::Timestamp};
use serde_json::Value;

use crate::{
    Event, Node, NodeRunner, NodeStatus, RunLog, Scheduler, SchedulerAction, StepHost, Template, WorkResult, Workflow,
    WorkflowError,
};

pub(crate) mod records_key {
    #[deprecated = "use `definition_run_count`"]
    pub use crate::records::key::definition_run_count as runs_of;
    #[deprecated = "use `definition_version`"]
    pub use crate::records::key::definition_version as edition;
    #[deprecated = "use `status_count`"]
    pub use crate::records::key::status_count as tally;
}

pub(crate) mod records {
    #[deprecated = "use `RunHead`"]
    pub type Head = crate::records::RunHead;
}

pub(crate) mod root {
    #[deprecated = "use `NodeRunner`"]
    pub type Drive = crate::NodeRunner;
    #[deprecated = "use `StepAdmission`"]
    pub type Gate = crate::StepAdmission;
    #[deprecated = "use `RunnerMode`"]
    pub type Gear = crate::RunnerMode;
    #[deprecated = "use `StepHost`"]
    pub use crate::StepHost as Host;
    #[deprecated = "use `NodeOutcome`"]
    pub type Rested = crate::NodeOutcome;
    #[deprecated = "use `AdvanceInputs`"]
    pub type Supplied = crate::AdvanceInputs;
    #[deprecated = "use `EventKind`"]
    pub type Fact = crate::EventKind;
    #[deprecated = "use `RunSnapshot`"]
    pub type Origin = crate::RunSnapshot;
    #[deprecated = "use `RunChange`"]
    pub type Change = crate::RunChange;
    #[deprecated = "use `RunLog`"]
    pub type Log = crate::RunLog;
    #[deprecated = "use `SchedulerAction`"]
    pub type Action = crate::SchedulerAction;
    #[deprecated = "use `WorkResult`"]
    pub type Heard = crate::WorkResult;
    #[deprecated = "use `Scheduler`"]
    pub type Schedule = crate::Scheduler;
    #[deprecated = "use `AdvanceScope`"]
    pub type Scope = crate::AdvanceScope;
    #[deprecated = "use `SampleValue`"]
    pub type Specimen = crate::SampleValue;
}

impl NodeRunner {
    #[deprecated = "use `application_times`"]
    pub async fn applied(
        workflow: &Workflow,
        run: RunId,
        targets: &[usize],
        host: &dyn StepHost,
    ) -> Result<Option<Vec<Option<Timestamp>>>, WorkflowError> {
        Self::application_times(workflow, run, targets, host).await
    }
}

impl RunLog {
    #[deprecated = "use `unsaved_events`"]
    pub fn unsaved(&self) -> &[Event] {
        self.unsaved_events()
    }

    #[deprecated = "use `mark_saved`"]
    pub fn saved(&mut self) -> Vec<Event> {
        self.mark_saved()
    }
}

impl NodeStatus {
    #[deprecated = "use `blocks_run`"]
    pub fn is_trouble(self) -> bool {
        self.blocks_run()
    }
}

impl Scheduler {
    #[deprecated = "use `handle_result`"]
    pub fn hear(
        &mut self,
        heard: WorkResult,
        workflow: &Workflow,
        log: &mut RunLog,
        now: Timestamp,
    ) -> Result<Vec<SchedulerAction>, WorkflowError> {
        self.handle_result(heard, workflow, log, now)
    }
}

impl Workflow {
    #[deprecated = "use `sample_request`"]
    pub fn specimen_request(&self, node: &Node, template: &Template) -> Result<(Request, bool), WorkflowError> {
        self.sample_request(node, template)
    }

    #[deprecated = "use `sample_predicate`"]
    pub fn specimen_predicate(&self, node: &Node, template: &Template) -> Result<Predicate, WorkflowError> {
        self.sample_predicate(node, template)
    }

    #[deprecated = "use `fill_for_display`"]
    pub fn shown(&self, template: &Template) -> Value {
        self.fill_for_display(template)
    }
}

//! What a call that moves a task returns, and the JSON that every front end gives for it.

use std::sync::Arc;

use serde::Serialize;
use serde_json::Value;

use super::{
    Task,
    receipt::{Certificate, Receipt},
    view::{Disclosure, TaskView},
};
use crate::adapter::Output;

/// A task, with what the call that moved it produced.
#[derive(Debug, Clone, PartialEq)]
pub struct Report {
    pub task: Task,
    /// The exact, unredacted result. Only the caller who waited for the outcome gets it.
    pub output: Option<Arc<Output>>,
    pub receipt: Option<Receipt>,
    pub certificate: Option<Certificate>,
}

impl From<Task> for Report {
    fn from(task: Task) -> Self {
        Self { task, output: None, receipt: None, certificate: None }
    }
}

impl Report {
    /// Leaves out a receipt or certificate that is no longer the task's latest, as when another process ended it.
    pub(super) fn without_superseded(mut self) -> Self {
        let latest_receipt = self.task.receipt_ids.last();
        let latest_certificate = self.task.notes.certificate_id;
        self.receipt.take_if(|receipt| Some(&receipt.receipt_id) != latest_receipt);
        self.certificate.take_if(|certificate| Some(certificate.statement.certificate_id) != latest_certificate);
        self
    }

    /// The report as JSON. `next` says, in the words of the front end, what to do about a task that is not verified.
    pub fn view<'a>(&'a self, next: Option<&'a str>) -> impl Serialize + 'a {
        #[derive(Serialize)]
        struct View<'a> {
            task: TaskView<'a>,
            #[serde(skip_serializing_if = "Option::is_none")]
            output: Option<&'a Value>,
            #[serde(skip_serializing_if = "Option::is_none")]
            receipt: Option<&'a Receipt>,
            #[serde(skip_serializing_if = "Option::is_none")]
            certificate: Option<&'a Certificate>,
            #[serde(skip_serializing_if = "Option::is_none")]
            next: Option<&'a str>,
        }

        let task = self.task.view(Disclosure::WithPhrase);
        let output = self.output.as_ref().map(|output| &output.result);
        View { task, output, receipt: self.receipt.as_ref(), certificate: self.certificate.as_ref(), next }
    }
}

//! How a request comes by a kernel. A server has its own. The console waits on a person, so it borrows one for each
//! query and holds the store no longer than that.

use melra_actors::Kernel;
use melra_core::refusal::Refusal;
use tokio::sync::{mpsc, oneshot};
use tokio_util::task::{TaskTracker, task_tracker::TaskTrackerToken};

use super::reply::Rejection;
use crate::Handler;

const MOST_WAITING: usize = 64;

#[derive(Clone)]
pub(super) enum Source {
    Own(Handler),
    Borrowed(mpsc::Sender<Borrower>),
}

/// The kernel stays up until this is dropped, so never keep one while waiting for a client.
pub(super) struct Loan {
    pub handler: Handler,
    _out: Option<TaskTrackerToken>,
}

/// A request that waits for a kernel.
pub struct Borrower(oneshot::Sender<Result<Loan, String>>);

pub struct Lender(mpsc::Receiver<Borrower>);

impl Source {
    pub(super) fn borrowed() -> (Self, Lender) {
        let (borrowers, lender) = mpsc::channel(MOST_WAITING);
        (Self::Borrowed(borrowers), Lender(lender))
    }

    pub(super) async fn loan(&self) -> Result<Loan, Rejection> {
        match self {
            Self::Own(handler) => Ok(Loan { handler: handler.clone(), _out: None }),
            Self::Borrowed(lender) => {
                let (borrower, lent) = oneshot::channel();
                let _ = lender.send(Borrower(borrower)).await;
                lent.await.map_err(|_| Refusal::ShuttingDown)?.map_err(Rejection::Internal)
            }
        }
    }
}

impl Loan {
    pub(super) fn kernel(&self) -> &Kernel {
        self.handler.kernel()
    }
}

impl Lender {
    /// `None` once the console has stopped.
    pub async fn next(&mut self) -> Option<Borrower> {
        self.0.recv().await
    }

    /// Lends to `first` and to any that come meanwhile, and returns when all have finished.
    pub async fn lend(&mut self, first: Borrower, handler: Handler) {
        let loans = TaskTracker::new();
        let mut next = Some(first);
        loans.close();
        while let Some(Borrower(borrower)) = next {
            let _ = borrower.send(Ok(Loan { handler: handler.clone(), _out: Some(loans.token()) }));
            next = tokio::select! {
                biased;
                Some(another) = self.0.recv() => Some(another),
                () = loans.wait() => None,
            };
        }
    }
}

impl Borrower {
    pub fn refuse(self, why: String) {
        let _ = self.0.send(Err(why));
    }
}

//! `melra console`

use std::io::{self, IsTerminal};

use melra_core::policy::Mode;
use melra_server::{
    Handler,
    web::{self, Happened, Lender, Listener, WebError, open_browser},
};

use crate::{
    args::Global,
    failure::Outcome,
    session::with_kernel,
    settings::{Settings, approver, is_on, mode_flag},
    signals,
    terminal::notice,
};

#[derive(Debug, Clone, clap::Args)]
pub(crate) struct Console {}

pub(super) async fn console(settings: &Settings, _arguments: Console, _global: &Global) -> Outcome {
    // Its log is the person's only sign that something else has paired or approved.
    if !io::stdin().is_terminal() || !io::stderr().is_terminal() {
        return Err(WebError::ConsoleNeedsATerminal.into());
    }
    let ending = signals::ending()?;
    let approver = approver()?;
    let mode = with_kernel(settings, async |kernel| Ok(kernel.policy().rules.mode)).await?;
    let listener = Listener::loopback(0).await?;
    let (console, lender) = web::Console::new(&approver, log)?;
    let url = listener.origin() + &console.pairing_path();
    notice(&format!("MELRA approval console listening on {}", listener.origin()));
    notice("It pairs with the page that opens now, and with no other. Ctrl-C stops it.");
    if mode == Mode::Developer {
        notice(
            "Decisions are recorded as in_band, because in developer mode an agent can also approve with the phrase.",
        );
    }
    let mut outcome = Ok(0);
    let pairing = console.clone();
    let unopened = async move {
        match open_browser(&url).await {
            // An opener that waits for the browser may report how that ended, long after it has done its job.
            Err(error) if !pairing.has_paired() => error,
            _ => std::future::pending().await,
        }
    };
    let stop = async {
        tokio::select! {
            _ = ending => {}
            error = unopened => outcome = Err(WebError::ConsoleNeedsABrowser(error).into()),
        }
    };
    tokio::join!(console.serve(listener, stop), lend(settings, lender));
    outcome
}

/// Opens the home for each request, or run of overlapping ones, until the console has stopped.
async fn lend(settings: &Settings, mut lender: Lender) {
    while let mut waiting @ Some(_) = lender.next().await {
        let lent = with_kernel(settings, async |kernel| {
            if let Some(first) = waiting.take() {
                lender.lend(first, Handler::new(kernel.clone(), is_on("MELRA_HARNESS_TOOLS"))).await;
            }
            Ok(())
        });
        if let (Err(failure), Some(borrower)) = (lent.await, waiting) {
            borrower.refuse(failure.to_string());
        }
    }
}

fn log(happened: Happened) {
    notice(&match happened {
        Happened::Paired(at) => format!("Paired at {at}. If that was not your browser, press Ctrl-C."),
        Happened::Approved(id, mode) => {
            format!("Approved {id}\n  Until it runs, this withdraws it: melra approve {id} --deny{}", mode_flag(mode))
        }
        Happened::Denied(id) => format!("Denied {id}"),
        Happened::Unpaired => {
            "The page has unpaired for good. Press Ctrl-C, and run `melra console` for a new one.".into()
        }
    });
}

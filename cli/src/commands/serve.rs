//! `melra serve`

use std::{io::IsTerminal, time::Duration};

use melra_core::refusal::Refusal;

use crate::{
    failure::{Failure, Outcome},
    session::with_kernel,
    settings::{Settings, is_on},
    signals,
    terminal::notice,
};

/// After a signal, calls have this long to finish before they are cancelled. Agent apps send SIGKILL a little later.
const GRACE: Duration = Duration::from_secs(1);
/// Time for the last answers to reach the client.
const LAST_WORDS: Duration = Duration::from_millis(50);

#[derive(Debug, Clone, clap::Args)]
pub(crate) struct Serve {}

pub(super) async fn serve(settings: &Settings, _arguments: Serve) -> Outcome {
    let ending = signals::ending()?;
    with_kernel(settings, async |kernel| {
        if std::io::stdin().is_terminal() {
            notice("Serving MCP here. An agent app normally starts this command; Ctrl-C stops it.");
        }
        kernel.start_recovery();
        let handler = melra_server::Handler::new(kernel.clone(), is_on("MELRA_HARNESS_TOOLS"));
        let (server, handle) = (tokio::spawn(melra_server::serve_stdio(handler)), kernel.clone());
        // It outlives this closure, because a signal must also cut short the wait for calls after stdin has ended.
        let signalled = tokio::spawn(async move {
            ending.await;
            tokio::select! {
                () = handle.shutdown() => {}
                () = async { tokio::time::sleep(GRACE).await; handle.interrupt(); std::future::pending().await } => {}
            }
            tokio::time::sleep(LAST_WORDS).await;
        });
        let crashed = async {
            kernel.crashed().await;
            Refusal::Internal("the supervision tree stopped; start the server again to recover its work".into())
        };
        tokio::select! {
            served = server => served.map_err(std::io::Error::from).flatten().map(|()| 0).map_err(|error| Failure::io("serving", error)),
            _ = signalled => Ok(0),
            refusal = crashed => Err(refusal.into()),
        }
    })
    .await
}

//! `melra serve`

use std::{io::IsTerminal, path::PathBuf, time::Duration};

use melra_actors::Kernel;
use melra_core::refusal::Refusal;
use melra_server::{
    Handler,
    web::{Access, Listener, Site, open_browser},
};
use tokio::task::JoinHandle;

use crate::{
    failure::{Failure, Outcome},
    session::with_kernel,
    settings::{Settings, tool_handler, variable},
    signals,
    terminal::notice,
};

const USUAL_PORT: u16 = 7457;
/// After a signal, calls have this long to finish before they are cancelled. Agent apps send SIGKILL a little later.
const GRACE: Duration = Duration::from_secs(1);
/// Time for the last answers to reach the client.
const LAST_WORDS: Duration = Duration::from_millis(50);

#[derive(Debug, Clone, clap::Args)]
pub(crate) struct Serve {
    /// Listen on 127.0.0.1, with the dashboard
    #[arg(long)]
    http: bool,
    /// The port; 0 picks a free one [default: MELRA_HTTP_PORT, or 7457]
    #[arg(long, requires = "http")]
    port: Option<u16>,
    /// Show the dashboard in a browser
    #[arg(long, requires = "http")]
    open: bool,
    /// Listen on a Unix socket that only this user can reach
    #[arg(long, value_name = "PATH", conflicts_with_all = ["http", "port", "open"])]
    socket: Option<PathBuf>,
}

pub(super) async fn serve(settings: &Settings, arguments: Serve) -> Outcome {
    let ending = signals::ending()?;
    // First, so that a server that cannot listen starts no recovery.
    let listener = match &arguments.socket {
        Some(path) => Some(Listener::socket(path).await?),
        None if arguments.http => Some(Listener::loopback(arguments.port.map_or_else(configured_port, Ok)?).await?),
        None => None,
    };
    with_kernel(settings, async |kernel| {
        kernel.start_recovery();
        let handler = tool_handler(kernel)?;
        // It outlives this closure, because a signal must also cut short the wait for calls after stdin has ended.
        let stopped = tokio::spawn(stop_on(ending, kernel.clone()));
        let served = async {
            match listener {
                Some(listener) => Box::pin(listen(listener, handler, settings, arguments.open, stopped)).await,
                None => on_stdio(handler, stopped).await,
            }
        };
        tokio::select! {
            outcome = served => outcome,
            () = kernel.crashed() => {
                Err(Refusal::Internal("the supervision tree stopped; start the server again to recover its work".into()).into())
            }
        }
    })
    .await
}

async fn stop_on(ending: impl Future, kernel: Kernel) {
    ending.await;
    tokio::select! {
        () = kernel.shutdown() => {}
        () = async { tokio::time::sleep(GRACE).await; kernel.interrupt(); std::future::pending().await } => {}
    }
    tokio::time::sleep(LAST_WORDS).await;
}

async fn on_stdio(handler: Handler, stopped: JoinHandle<()>) -> Outcome {
    if std::io::stdin().is_terminal() {
        notice("Serving MCP here. An agent app normally starts this command; Ctrl-C stops it.");
    }
    tokio::select! {
        served = tokio::spawn(melra_server::serve_stdio(handler)) => {
            served.map_err(std::io::Error::from).flatten().map(|()| 0).map_err(|error| Failure::io("serving", error))
        }
        _ = stopped => Ok(0),
    }
}

async fn listen(
    listener: Listener,
    handler: Handler,
    settings: &Settings,
    open: bool,
    stopped: JoinHandle<()>,
) -> Outcome {
    let is_off = |value: String| ["0", "false", "no", "off"].contains(&value.to_lowercase().as_str());
    let oauth_home = (!variable("MELRA_HTTP_OAUTH").is_some_and(is_off)).then(|| settings.home.clone());
    let site = Site::new(&listener, handler, Access { token: variable("MELRA_HTTP_TOKEN"), oauth_home })?;
    let origin = listener.origin();
    let place = match listener.socket_path() {
        Some(path) => format!("MELRA server listening on Unix socket {} (mode 0600)", path.display()),
        None => format!("MELRA HTTP server listening on {origin}\n  Console: {origin}{}", site.dashboard_path()),
    };
    notice(&format!("{place}\n  MCP:     {origin}/mcp\n  Token:   {}", site.token()));
    if open {
        let url = origin + &site.open_path();
        tokio::spawn(async move {
            if let Err(error) = open_browser(&url).await {
                notice(&format!("melra: {error}; open the Console URL yourself"));
            }
        });
    }
    site.serve(listener, stopped).await;
    Ok(0)
}

fn configured_port() -> Result<u16, Failure> {
    let port = variable("MELRA_HTTP_PORT").map_or(Ok(USUAL_PORT), |port| port.parse());
    port.map_err(|_| Failure::VariableInvalid { name: "MELRA_HTTP_PORT", expected: "a port from 0 to 65535" })
}

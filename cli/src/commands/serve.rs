//! `melra serve` runs the MCP server: on stdin and stdout, or with the dashboard over HTTP or a Unix socket.

use std::{
    io::{self, IsTerminal},
    path::PathBuf,
    time::Duration,
};

use melra_actors::Kernel;
use melra_core::refusal::Refusal;
use melra_server::{
    Handler,
    web::{AuthSettings, Listener, WebServer, open_browser},
};
use tokio::task::JoinHandle;

use crate::{
    environment::{tool_handler, variable},
    exit_code,
    failure::{CommandResult, Failure},
    session::with_kernel,
    settings::Settings,
    signals,
    terminal::notice,
};

const DEFAULT_HTTP_PORT: u16 = 7457;
/// After a signal, calls have this long to finish before they are cancelled. Agent apps send SIGKILL a little later.
const SHUTDOWN_GRACE: Duration = Duration::from_secs(1);
/// After the kernel has stopped, the last replies have this long to reach the client.
const REPLY_FLUSH_DELAY: Duration = Duration::from_millis(50);

// The arguments of `melra serve`.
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

pub(crate) async fn serve(settings: &Settings, arguments: Serve) -> CommandResult {
    let termination = signals::listen_for_termination()?;
    // Binding comes first, so that a server that cannot listen starts no recovery.
    let listener = bind_listener(&arguments).await?;

    with_kernel(settings, async |kernel| {
        kernel.start_recovery();
        let handler = tool_handler(kernel)?;
        // This Tokio task outlives the closure, because a signal must also cut short the wait for calls once stdin
        // ends.
        let shutdown = tokio::spawn(shut_down_on(termination, kernel.clone()));
        let serving = async {
            match listener {
                Some(listener) => Box::pin(serve_http(listener, handler, settings, arguments.open, shutdown)).await,
                None => serve_stdio(handler, shutdown).await,
            }
        };
        tokio::select! {
            result = serving => result,
            () = kernel.crashed() => {
                let message = "the supervision tree stopped; start the server again to recover its work";
                Err(Refusal::Internal(message.into()).into())
            }
        }
    })
    .await
}

/// Binds the socket or port that the arguments ask for. Returns `None` if MCP is to be served on stdin and stdout.
async fn bind_listener(arguments: &Serve) -> Result<Option<Listener>, Failure> {
    if let Some(path) = &arguments.socket {
        return Ok(Some(Listener::socket(path).await?));
    }
    if !arguments.http {
        return Ok(None);
    }
    let port = match arguments.port {
        Some(port) => port,
        None => configured_http_port()?,
    };
    Ok(Some(Listener::loopback(port).await?))
}

/// Waits for `termination` and then shuts the kernel down. Calls that outlast the grace period are cancelled.
async fn shut_down_on(termination: impl Future, kernel: Kernel) {
    termination.await;
    let cancel_slow_calls = async {
        tokio::time::sleep(SHUTDOWN_GRACE).await;
        kernel.interrupt();
        // This branch never finishes, so that the wait ends only when the kernel has shut down.
        std::future::pending().await
    };
    tokio::select! {
        () = kernel.shutdown() => {}
        () = cancel_slow_calls => {}
    }
    tokio::time::sleep(REPLY_FLUSH_DELAY).await;
}

/// Serves until stdin ends or `shutdown` has finished.
async fn serve_stdio(handler: Handler, shutdown: JoinHandle<()>) -> CommandResult {
    if io::stdin().is_terminal() {
        notice("Serving MCP here. An agent app normally starts this command; Ctrl-C stops it.");
    }
    tokio::select! {
        joined = tokio::spawn(melra_server::serve_stdio(handler)) => {
            joined.map_err(io::Error::from).flatten().map_err(|error| Failure::io("serving", error))?;
        }
        _ = shutdown => {}
    }
    Ok(exit_code::SUCCESS)
}

/// Serves MCP and the dashboard on a port or a Unix socket, until `shutdown` has finished.
async fn serve_http(
    listener: Listener,
    handler: Handler,
    settings: &Settings,
    open_dashboard: bool,
    shutdown: JoinHandle<()>,
) -> CommandResult {
    let oauth_home = if is_oauth_turned_off() { None } else { Some(settings.home.clone()) };
    let server = WebServer::new(&listener, handler, AuthSettings { token: variable("MELRA_HTTP_TOKEN"), oauth_home })?;

    let origin = listener.origin();
    let heading = match listener.socket_path() {
        Some(path) => format!("MELRA server listening on Unix socket {} (mode 0600)", path.display()),
        None => format!("MELRA HTTP server listening on {origin}\n  Console: {origin}{}", server.dashboard_path()),
    };
    notice(&format!("{heading}\n  MCP:     {origin}/mcp\n  Token:   {}", server.token()));

    if open_dashboard {
        let url = origin + &server.open_path();
        tokio::spawn(async move {
            if let Err(error) = open_browser(&url).await {
                notice(&format!("melra: {error}; open the Console URL yourself"));
            }
        });
    }
    server.serve(listener, shutdown).await;
    Ok(exit_code::SUCCESS)
}

fn is_oauth_turned_off() -> bool {
    variable("MELRA_HTTP_OAUTH")
        .is_some_and(|value| ["0", "false", "no", "off"].contains(&value.to_lowercase().as_str()))
}

/// Returns the port in `MELRA_HTTP_PORT`, or the default one.
pub(super) fn configured_http_port() -> Result<u16, Failure> {
    let Some(port) = variable("MELRA_HTTP_PORT") else { return Ok(DEFAULT_HTTP_PORT) };
    port.parse().map_err(|_| Failure::VariableInvalid { name: "MELRA_HTTP_PORT", expected: "a port from 0 to 65535" })
}

//! `melra console` serves a page on which a person approves and denies tasks in a browser.
//!
//! The console pairs with the one page that this command opens, and takes decisions from no other.

use std::{
    io::{self, IsTerminal},
    sync::Arc,
};

use melra_core::policy::Mode;
use melra_server::{
    Handler,
    web::{self, ConsoleEvent, KernelProvider, Listener, WebError, open_browser},
};

use crate::{
    environment::{approver, is_on},
    exit_code,
    failure::CommandResult,
    policy_files::PolicyFollower,
    session::with_kernel_following,
    settings::{Settings, mode_flag},
    signals,
    terminal::notice,
};

// The arguments of `melra console`, which has none of its own.
#[derive(Debug, Clone, clap::Args)]
pub(crate) struct Console {}

pub(crate) async fn console(settings: &Settings, _arguments: Console) -> CommandResult {
    // The log on the terminal is the person's only sign that something else has paired or approved.
    if !io::stdin().is_terminal() || !io::stderr().is_terminal() {
        return Err(WebError::ConsoleNeedsATerminal.into());
    }
    let termination = signals::listen_for_termination()?;
    let approver = approver()?;
    let follower = PolicyFollower::start(settings)?;
    // Starting a kernel once also reports bad settings now, before a browser opens.
    let mode = with_kernel_following(settings, &follower, async |kernel| Ok(kernel.policy().rules.mode)).await?;

    let listener = Listener::loopback(0).await?;
    let (console, kernel_requests) = web::Console::new(&approver, log_event)?;
    let pairing_url = listener.origin() + &console.pairing_path();
    notice(&format!("MELRA approval console listening on {}", listener.origin()));
    notice("It pairs with the page that opens now, and with no other. Ctrl-C stops it.");
    if mode == Mode::Developer {
        notice(
            "Decisions are recorded as in_band, because in developer mode an agent can also approve with the phrase.",
        );
    }

    let console_handle = console.clone();
    let browser_failure = async move {
        match open_browser(&pairing_url).await {
            // An opener that waits for the browser may report how the browser ended, long after the page has paired.
            Err(error) if !console_handle.has_paired() => error,
            _ => std::future::pending().await,
        }
    };
    let mut result = Ok(exit_code::SUCCESS);
    let stop = async {
        tokio::select! {
            _ = termination => {}
            error = browser_failure => result = Err(WebError::ConsoleNeedsABrowser(error).into()),
        }
    };
    tokio::join!(console.serve(listener, stop), provide_kernels(settings, follower, kernel_requests));
    result
}

/// Starts a kernel for each request of the page, or for each group of overlapping ones, until the console has stopped.
///
/// Between requests the store is closed, so a console that is left open or suspended holds up no other process.
async fn provide_kernels(settings: &Settings, follower: Arc<PolicyFollower>, mut kernel_requests: KernelProvider) {
    while let Some(request) = kernel_requests.next_request().await {
        let mut unserved_request = Some(request);
        let result = with_kernel_following(settings, &follower, async |kernel| {
            if let Some(request) = unserved_request.take() {
                kernel_requests.provide(request, Handler::new(kernel.clone(), is_on("MELRA_HARNESS_TOOLS"))).await;
            }
            Ok(())
        })
        .await;

        // The request is still here only if the kernel could not start.
        if let Err(failure) = result
            && let Some(request) = unserved_request
        {
            request.refuse(failure.to_string());
        }
    }
}

fn log_event(event: ConsoleEvent) {
    let message = match event {
        ConsoleEvent::Paired(time) => format!("Paired at {time}. If that was not your browser, press Ctrl-C."),
        ConsoleEvent::Approved(id, mode) => {
            format!("Approved {id}\n  Until it runs, this withdraws it: melra approve {id} --deny{}", mode_flag(mode))
        }
        ConsoleEvent::Denied(id) => format!("Denied {id}"),
        ConsoleEvent::Unpaired => {
            "The page has unpaired for good. Press Ctrl-C, and run `melra console` for a new one.".into()
        }
    };
    notice(&message);
}

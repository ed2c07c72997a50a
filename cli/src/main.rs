//! The `melra` binary: it reads its settings, wires the crates together and runs one command.

mod args;
mod commands;
mod failure;
#[cfg(feature = "dispatch-before-commit")]
mod hasty;
mod ids;
mod secrets;
mod session;
mod settings;
mod signals;
mod storage;
mod terminal;
mod yaml;

use std::process::ExitCode;

use clap::{CommandFactory, Parser};
use tracing_subscriber::{
    EnvFilter,
    filter::{LevelFilter, Targets},
    layer::SubscriberExt,
    util::SubscriberInitExt,
};

use args::Arguments;
use failure::{Failure, Outcome};
use terminal::{notice, print};

fn main() -> ExitCode {
    // A guard is a bare process: it must start fast, and inherit no runtime.
    if std::env::args_os().nth(1).is_some_and(|first| first == melra_adapters::GUARD_SUBCOMMAND) {
        return melra_adapters::guard_main();
    }
    match run() {
        Ok(code) => ExitCode::from(code),
        Err(failure) => {
            notice(&format!("melra: {}", failure.report()));
            ExitCode::from(failure.exit_code())
        }
    }
}

fn run() -> Outcome {
    let arguments = match Arguments::try_parse() {
        Ok(arguments) => arguments,
        Err(help) if !help.use_stderr() => return print(help.to_string().trim_end()).map(|()| 0),
        Err(usage) => return Err(Failure::Usage(usage.to_string().trim_start_matches("error: ").trim_end().into())),
    };
    let Some(command) = arguments.chosen() else {
        return print(Arguments::command().render_help().to_string().trim_end()).map(|()| 0);
    };
    secrets::hide_from_commands();
    share_one_heap();
    start_logging();
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let runtime = runtime.map_err(|error| Failure::io("starting", error))?;
    let outcome = runtime.block_on(commands::run(command, &arguments.global));
    // A blocked read of the terminal, or a stuck file system, must not keep the process alive.
    runtime.shutdown_background();
    outcome
}

/// glibc gives threads heaps of their own, and each keeps what it once used, which doubles a busy server's memory.
fn share_one_heap() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    #[expect(unsafe_code, reason = "it sets a number in the allocator, before any thread has started")]
    unsafe {
        libc::mallopt(libc::M_ARENA_MAX, 1);
    }
}

fn start_logging() {
    let asked = EnvFilter::builder().with_default_directive(LevelFilter::WARN.into()).with_env_var("MELRA_LOG");
    // rmcp logs whole messages, and URLs even in its errors; the HTTP stack logs URLs below them. This is a filter of
    // its own, because within one filter a more exact directive would win.
    let capped = [("rmcp", LevelFilter::OFF), ("hyper_util", LevelFilter::ERROR), ("reqwest", LevelFilter::ERROR)];
    let ceiling = Targets::new().with_default(LevelFilter::TRACE).with_targets(capped);
    let log = tracing_subscriber::fmt().with_env_filter(asked.from_env_lossy()).with_writer(std::io::stderr);
    log.finish().with(ceiling).init();
}

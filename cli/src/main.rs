//! The `melra` binary: it reads its settings, wires the crates together and runs one command.

mod agent_apps;
#[cfg(target_os = "linux")]
mod allocator;
mod args;
mod command_line;
mod commands;
#[cfg(feature = "dispatch-before-commit")]
mod dispatch_before_commit;
mod environment;
mod exit_code;
mod failure;
mod fleet_settings;
mod hooks;
mod ids;
mod job_control;
mod policy_files;
mod secrets;
mod session;
mod settings;
mod setup_error;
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

use command_line::Arguments;
use failure::{CommandResult, Failure};
use terminal::{notice, print};

fn main() -> ExitCode {
    // MELRA starts its own binary as the guard of each command. A guard must start fast, and needs no runtime.
    if std::env::args_os().nth(1).is_some_and(|first| first == melra_adapters::GUARD_SUBCOMMAND) {
        return melra_adapters::guard_main();
    }
    match run() {
        Ok(code) => ExitCode::from(code),
        Err(failure) => {
            notice(&format!("melra: {}", failure.message_with_advice()));
            ExitCode::from(failure.exit_code())
        }
    }
}

fn run() -> CommandResult {
    let arguments = match Arguments::try_parse() {
        Ok(arguments) => arguments,
        // clap reports a request for help as an error that belongs on stdout.
        Err(help) if !help.use_stderr() => return print_help(&help.to_string()),
        Err(error) => return Err(Failure::Usage(error.to_string().trim_start_matches("error: ").trim_end().into())),
    };
    let Some(command) = arguments.chosen_command() else {
        return print_help(&Arguments::command().render_help().to_string());
    };

    secrets::hide_from_commands();
    start_logging();
    job_control::hand_over_before_stopping().map_err(|error| Failure::io("listening for signals", error))?;

    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let runtime = runtime.map_err(|error| Failure::io("starting", error))?;
    let result = runtime.block_on(command.run(&arguments.global));
    // A blocked read of the terminal, or a stuck file system, must not keep the process alive.
    runtime.shutdown_background();
    result
}

fn print_help(help: &str) -> CommandResult {
    print(help.trim_end())?;
    Ok(exit_code::SUCCESS)
}

/// Logs to stderr at the level that `MELRA_LOG` asks for, except for libraries whose logs could hold secrets.
fn start_logging() {
    // An upgrade of the store can take a while, so its progress is shown by default.
    let directives = environment::variable("MELRA_LOG").unwrap_or_else(|| "warn,melra_store::migration=info".into());
    let requested = EnvFilter::builder().with_default_directive(LevelFilter::WARN.into()).parse_lossy(directives);
    // rmcp logs whole messages, and URLs even in its errors; the HTTP stack logs URLs at levels below error. These caps
    // are a filter of their own, because within one filter a more exact directive in MELRA_LOG would win.
    let caps = [("rmcp", LevelFilter::OFF), ("hyper_util", LevelFilter::ERROR), ("reqwest", LevelFilter::ERROR)];
    let cap_filter = Targets::new().with_default(LevelFilter::TRACE).with_targets(caps);
    let log = tracing_subscriber::fmt().with_env_filter(requested).with_writer(std::io::stderr);
    log.finish().with(cap_filter).init();
}

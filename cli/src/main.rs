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
mod process;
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

use command_line::{Arguments, Command};
use failure::{CommandResult, Failure};
use terminal::{notice, print};

fn main() -> ExitCode {
    // MELRA starts its own binary as the guard of each command. A guard must start fast, and needs no runtime.
    if std::env::args_os().nth(1).is_some_and(|first| first == melra_adapters::GUARD_SUBCOMMAND) {
        return melra_adapters::guard_main();
    }
    if std::env::args_os().nth(1).is_some_and(|first| first == "hook") {
        return ExitCode::from(commands::hook::main());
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

    match command {
        Command::Hook(hook) => Ok(commands::hook::run(hook, &arguments.global)),
        command => {
            secrets::hide_from_commands();
            process::run_async(command.run(&arguments.global))
        }
    }
}

fn print_help(help: &str) -> CommandResult {
    print(help.trim_end())?;
    Ok(exit_code::SUCCESS)
}

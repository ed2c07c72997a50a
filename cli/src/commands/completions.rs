//! `melra completions` prints the script with which a shell completes `melra`'s commands and flags.

use clap_complete::Shell;

use crate::{args::Global, exit_code, failure::CommandResult, settings::Settings, terminal::print};

// The arguments of `melra completions`.
#[derive(Debug, Clone, clap::Args)]
pub(crate) struct Completions {
    /// The shell that will read the script
    shell: Shell,
}

/// Prints the script for `command_tree`, which is clap's description of the whole command line.
pub(crate) fn completions(arguments: Completions, global: &Global, mut command_tree: clap::Command) -> CommandResult {
    // The settings are read only for the warnings that this prints. A shell's start must not depend on them.
    let _ = Settings::read(global);

    // The script is built in memory, because the generator panics if it cannot write, as to a pipe that was closed.
    let mut script = Vec::new();
    clap_complete::generate(arguments.shell, &mut command_tree, "melra", &mut script);
    print(String::from_utf8_lossy(&script).trim_end())?;
    Ok(exit_code::SUCCESS)
}

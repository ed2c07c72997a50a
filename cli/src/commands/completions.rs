//! `melra completions`

use clap::CommandFactory;
use clap_complete::Shell;

use crate::{
    args::{Arguments, Global},
    failure::Outcome,
    settings::Settings,
    terminal::print,
};

#[derive(Debug, Clone, clap::Args)]
pub(crate) struct Completions {
    /// The shell that will read the script
    shell: Shell,
}

pub(super) async fn completions(arguments: Completions, global: &Global) -> Outcome {
    // Only for its warnings: a shell's start must not depend on MELRA's settings.
    drop(Settings::read(global));
    // The generator panics if it cannot write, as to a pipe that was closed.
    let mut script = Vec::new();
    clap_complete::generate(arguments.shell, &mut Arguments::command(), "melra", &mut script);
    print(String::from_utf8_lossy(&script).trim_end()).map(|()| 0)
}

//! One module for each command.

pub(crate) mod allow;
mod approve;
pub(crate) mod audit;
pub(crate) mod clients;
pub(crate) mod completions;
pub(crate) mod conformance;
pub(crate) mod console;
pub(crate) mod doctor;
mod inspect;
mod judge;
mod policy;
pub(crate) mod prune;
mod resolve;
mod run;
pub(crate) mod serve;
pub(crate) mod setup;
mod status;
pub(crate) mod store;
mod tasks;

mod version;
mod watch;
pub(crate) mod workflow;

use std::{
    fs::File,
    io::{self, IsTerminal},
};

use melra_core::{input::parse_document, refusal::Refusal, submission::Submission};

use crate::{
    args::{Command, Global, Policy, RequestSource},
    failure::{Failure, Outcome},
    settings::{Settings, read_bounded},
};

pub(crate) async fn run(command: Command, global: &Global) -> Outcome {
    let settings = || Settings::read(global);
    match command {
        Command::Serve(arguments) => serve::serve(&settings()?, arguments).await,
        Command::Setup(arguments) => setup::setup(arguments, global).await,
        Command::Init(arguments) => setup::init(arguments, global).await,
        Command::Doctor(arguments) => doctor::doctor(arguments, global).await,
        Command::Conformance(arguments) => conformance::conformance(arguments, global).await,
        Command::Completions(arguments) => completions::completions(arguments, global).await,
        Command::Store(arguments) => store::store(&settings()?, arguments).await,
        Command::Allow(arguments) => allow::allow(&settings()?, arguments).await,
        Command::Undo(arguments) => run::undo(&settings()?, arguments).await,
        Command::Judge(arguments) => judge::judge(&settings()?, arguments).await,
        Command::Console(arguments) => console::console(&settings()?, arguments, global).await,
        Command::Clients(arguments) => clients::clients(&settings()?, arguments, global).await,
        Command::Audit(arguments) => audit::audit(arguments, global).await,
        Command::Prune(arguments) => prune::prune(&settings()?, arguments).await,
        Command::Run(source) => run::run(&settings()?, &source).await,
        Command::Execute(arguments) => run::execute(&settings()?, arguments).await,
        Command::Approve(arguments) => approve::approve(&settings()?, arguments, global).await,
        Command::Resolve(arguments) => resolve::resolve(&settings()?, arguments).await,
        Command::Inspect { task_id } => inspect::inspect(&settings()?, &task_id).await,
        Command::Tasks(arguments) => tasks::tasks(&settings()?, arguments, global).await,
        Command::Status => status::status(&settings()?, global).await,
        Command::Watch => watch::watch(&settings()?, global).await,
        Command::Policy(Policy::Test(source)) => policy::test(&settings()?, &source).await,
        Command::Workflow(command) => workflow::workflow(&settings()?, command, global).await,
        Command::Demo { example } => workflow::demo(&settings()?, &example).await,
        Command::Version => {
            // Only for its warnings: the version is wanted most when something is wrong.
            drop(settings());
            version::version(global)
        }
    }
}

impl RequestSource {
    fn read(&self) -> Result<Submission, Failure> {
        let bytes = match &self.request {
            Some(file) => read_bounded(&file.display().to_string(), File::open(file))?,
            None if io::stdin().is_terminal() => {
                return Err(Failure::Usage("give --request <file>, or pipe a request to stdin".into()));
            }
            None => read_bounded("stdin", Ok(io::stdin()))?,
        };
        let document = parse_document(&bytes).map_err(|problem| Refusal::InvalidArguments(problem.into()))?;
        Ok(Submission::read(document)?)
    }
}

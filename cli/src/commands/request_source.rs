//! Reads the JSON request that `melra run` and `melra policy test` take from a file or from stdin.

use std::{
    fs::File,
    io::{self, IsTerminal},
    path::PathBuf,
};

use melra_core::{input::parse_document, refusal::Refusal, submission::Submission};

use crate::{failure::Failure, settings::read_bounded};

// The argument that says where a request comes from.
#[derive(Debug, Clone, clap::Args)]
pub(crate) struct RequestSource {
    /// A JSON file with the request [default: piped stdin]
    #[arg(long, value_name = "FILE")]
    request: Option<PathBuf>,
}

impl RequestSource {
    pub(super) fn read(&self) -> Result<Submission, Failure> {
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

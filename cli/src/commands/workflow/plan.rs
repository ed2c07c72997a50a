//! `melra workflow plan` reads a workflow's definition and stores a new run of it.

use std::{fs::File, path::Path};

use melra_actors::Kernel;
use melra_core::{
    input::{Problem, decode_file_text, parse_document},
    refusal::Refusal,
};
use melra_workflows::{Run, Workflow, WorkflowError};
use serde_json::Value;

use super::{args::Params, error_line::describe_place};
use crate::{
    exit_code,
    failure::{CommandResult, Failure},
    session::with_kernel,
    settings::{Settings, read_bounded},
    terminal::print_json,
    yaml::parse_yaml,
};

/// A definition as it was read from a file.
pub(super) struct DefinitionFile {
    document: Value,
    /// The file's name and content if it is YAML, for finding the line of an error.
    yaml: Option<(String, Vec<u8>)>,
}

pub(super) async fn plan(settings: &Settings, file: &Path, params: Params) -> CommandResult {
    let definition = DefinitionFile::read(file)?;
    let run = with_kernel(settings, async |kernel| definition.plan_run(kernel, params).await).await?;
    print_json(&run)?;
    Ok(exit_code::SUCCESS)
}

impl DefinitionFile {
    /// Reads a definition as YAML if the file's extension says so, and otherwise as JSON.
    pub(super) fn read(file: &Path) -> Result<Self, Failure> {
        let name = file.display().to_string();
        let bytes = read_bounded(&name, File::open(file))?;
        let extension = file.extension().unwrap_or_default();
        if extension.eq_ignore_ascii_case("yaml") || extension.eq_ignore_ascii_case("yml") {
            Ok(Self { document: parse_yaml(&bytes).map_err(invalid)?, yaml: Some((name, bytes)) })
        } else {
            Self::from_json(&bytes)
        }
    }

    pub(super) fn from_json(bytes: &[u8]) -> Result<Self, Failure> {
        Ok(Self { document: parse_document(bytes).map_err(invalid)?, yaml: None })
    }

    /// Checks the definition's fields and graph.
    pub(super) fn check(self) -> Result<Workflow, Failure> {
        Workflow::read(self.document).map(|(workflow, _)| workflow).map_err(|error| with_line(error, self.yaml))
    }

    /// Checks the definition, and stores a new run of it with the values that `--param` gave.
    pub(super) async fn plan_run(self, kernel: &Kernel, params: Params) -> Result<Run, Failure> {
        let params = params.param.into_iter().map(|(name, value)| (name, value.into())).collect();
        kernel.plan_workflow(self.document, params).await.map_err(|error| with_line(error, self.yaml))
    }
}

fn invalid(problem: Problem) -> Refusal {
    Refusal::InvalidArguments(problem.into())
}

fn with_line(error: WorkflowError, yaml: Option<(String, Vec<u8>)>) -> Failure {
    let place = yaml.and_then(|(name, bytes)| describe_place(&error, &name, decode_file_text(&bytes).ok()?));
    match place {
        Some(place) => Failure::InFile { failure: Box::new(error.into()), place },
        None => error.into(),
    }
}

//! `melra workflow plan` reads a workflow's definition and stores a new run of it.

use std::{fs::File, path::Path};

use melra_actors::Kernel;
use melra_core::{
    input::{Problems, parse_document},
    refusal::Refusal,
};
use melra_workflows::Run;
use serde_json::Value;

use super::args::Params;
use crate::{
    exit_code,
    failure::{CommandResult, Failure},
    session::with_kernel,
    settings::{Settings, read_bounded},
    terminal::print_json,
    yaml::parse_yaml,
};

pub(super) async fn plan(settings: &Settings, definition_file: &Path, params: Params) -> CommandResult {
    let definition = read_definition(definition_file)?;
    let run = with_kernel(settings, async |kernel| plan_run(kernel, definition, params).await).await?;
    print_json(&run)?;
    Ok(exit_code::SUCCESS)
}

/// Checks `definition`, and stores a new run of it with the values that `--param` gave.
pub(super) async fn plan_run(kernel: &Kernel, definition: Value, params: Params) -> Result<Run, Failure> {
    let params = params.param.into_iter().map(|(name, value)| (name, value.into())).collect();
    Ok(kernel.plan_workflow(definition, params).await?)
}

/// Reads a definition as YAML if the file's extension says so, and otherwise as JSON.
pub(super) fn read_definition(file: &Path) -> Result<Value, Failure> {
    let bytes = read_bounded(&file.display().to_string(), File::open(file))?;
    let extension = file.extension().unwrap_or_default();
    let is_yaml = extension.eq_ignore_ascii_case("yaml") || extension.eq_ignore_ascii_case("yml");
    let document = if is_yaml { parse_yaml(&bytes) } else { parse_document(&bytes) };
    Ok(document.map_err(|problem| Refusal::InvalidArguments(Problems::from(problem)))?)
}

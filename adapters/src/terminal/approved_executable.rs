//! Makes sure that a command which changes something runs the executable that its plan showed.

use std::path::Path;

use melra_core::{adapter::Permit, policy::commands::Executable};

use super::{error::TerminalError, guard::protocol::CommandSpec, lookup};

/// The executable that a command named at each of the two times when it was inspected before its dispatch. A field is
/// `None` if no executable was found then.
pub(super) struct ApprovedExecutable {
    /// The executable that the plan showed.
    at_planning: Option<Executable>,
    /// The executable that policy judged at the claim, which is the commit that lets the task run.
    at_claim: Option<Executable>,
}

impl ApprovedExecutable {
    pub(super) fn from_permit(permit: &Permit) -> Self {
        Self {
            at_planning: permit.state_at_planning().and_then(Executable::from_state),
            at_claim: permit.state_at_claim().and_then(Executable::from_state),
        }
    }

    /// Makes `spec` start the executable that the plan showed, or refuses it. Blocks on the file system.
    pub(super) fn enforce(&self, spec: &mut CommandSpec, workspace: &Path) -> Result<(), TerminalError> {
        let current = lookup::describe_executable(Path::new(&spec.executable), workspace)?;
        let is_bare_name = !spec.command.contains('/');
        let changed_error = || TerminalError::CommandChanged(current.to_string());
        if self.at_claim.as_ref().is_some_and(|claimed| *claimed != current) {
            return Err(changed_error());
        }

        let Some(planned) = &self.at_planning else {
            // The plan showed no file, and a name alone does not tell a person that the file is the project's.
            return if is_bare_name && current.is_project_tool() { Err(changed_error()) } else { Ok(()) };
        };
        if *planned == current {
            return Ok(());
        }

        // The process that executes a task may have another `PATH` than the one that planned it. If both found a
        // program outside the workspace, the planned one is run.
        let planned_file = Path::new(&planned.path);
        let planned_a_system_program = !planned.is_project_tool()
            && lookup::is_trusted(planned_file, workspace)
            && lookup::is_executable(planned_file);
        if !is_bare_name || current.is_project_tool() || !planned_a_system_program {
            return Err(changed_error());
        }
        spec.executable = planned_file.into();
        spec.command.clone_from(&planned.path);
        Ok(())
    }
}

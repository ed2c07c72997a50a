//! Reads the options that an operation's typed fields have no room for, and gives them to the operation afterwards.

use serde_json::Value;

use super::{FileOptions, Kind, Operation, command_options::CommandOptions};
use crate::refusal::Refusal;

pub(crate) enum OperationOptions {
    File(FileOptions),
    Command(CommandOptions),
    None,
}

impl OperationOptions {
    /// Reads the options from an operation's fields, which have passed the schema.
    pub(crate) fn take_from(fields: &mut Value) -> Result<Self, Refusal> {
        let kind = fields["kind"].as_str().and_then(|kind| kind.parse().ok());
        Ok(match (kind, fields.as_object_mut()) {
            (Some(Kind::File), Some(fields)) => Self::File(FileOptions::from_fields(fields)?),
            (Some(Kind::Terminal), Some(fields)) => Self::Command(CommandOptions::take_from(fields)?),
            _ => Self::None,
        })
    }

    pub(crate) fn apply_to(self, operation: Operation) -> Result<Operation, Refusal> {
        Ok(match (self, operation) {
            (Self::File(options), Operation::File(file)) => {
                let file = file.with_options(options);
                file.check_options()?;
                Operation::File(file)
            }
            (Self::Command(options), Operation::Terminal(terminal)) => Operation::Terminal(options.apply_to(terminal)?),
            (_, operation) => operation,
        })
    }
}

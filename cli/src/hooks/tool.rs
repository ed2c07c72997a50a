//! What a call of one of an app's tools would do.
//!
//! Paths are as the app gives them: absolute, from `~`, or relative to the event's folder.

use melra_core::operation::file::{Edit, PatchedFile};
use serde::Serialize;
use serde_json::{Map, Value};

#[derive(Debug, Clone, PartialEq, Serialize)]
pub(crate) enum Tool {
    Shell {
        script: String,
        /// Where the script starts, if the call itself says.
        folder: Option<String>,
        /// Whether the call returns while the script goes on.
        in_background: bool,
    },
    /// Reads the content of these files, each of which may be a glob.
    Read {
        paths: Vec<String>,
    },
    /// Lists names only.
    List {
        path: Option<String>,
        glob: Option<String>,
    },
    /// Searches the content of the files at or below `path` that match `glob`.
    Search {
        path: Option<String>,
        pattern: String,
        glob: Option<String>,
    },
    Write {
        path: String,
        content: String,
    },
    Edit {
        path: String,
        edits: Vec<Edit>,
    },
    Delete {
        path: String,
    },
    /// Any other change of named files, such as a patch or the edit of a notebook. `text` is all that the call says.
    Patch {
        files: Vec<PatchedFile>,
        text: String,
    },
    /// Reads these web pages.
    Fetch {
        urls: Vec<String>,
    },
    /// A tool of an MCP server, which may be MELRA's own.
    Mcp {
        server: String,
        tool: String,
        arguments: Map<String, Value>,
    },
    /// A tool that MELRA does not know.
    Unknown,
}

impl Tool {
    /// Whether a hook has nothing to do. MELRA's own tools take the kernel's path by themselves.
    pub(crate) fn passes_untouched(&self) -> bool {
        match self {
            Self::Mcp { server, .. } => server == "melra",
            other => *other == Self::Unknown,
        }
    }
}

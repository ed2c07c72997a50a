//! Maps a call of an app's tool to the ordinary operations that would do the same.

use std::path::Path;

use melra_core::{
    operation::{
        FileOp, HttpOp, McpOp, Operation, TerminalOp,
        file::{Encoding, FilePatch, FileSearch, PatchedFile},
        http::Method,
    },
    policy::Policy,
    refusal::Refusal,
};

use super::tool::Tool;

/// MELRA does not time an app's call. If the app never reports its end, later changes than this are not the call's.
pub(super) const TIME_LIMIT_MS: u64 = 900_000;

/// The operations of a call whose relative paths start from `folder`. Only a read has more than one.
pub(super) fn operations_of(tool: &Tool, folder: &Path, policy: &Policy) -> Result<Vec<Operation>, Refusal> {
    let locate = |path: &str| spell_from_workspace(path, folder, policy);
    let locate_folder = |path: &Option<String>| locate(path.as_deref().unwrap_or("."));
    let file_operation = match tool {
        Tool::Shell { script, folder, in_background } => {
            let cwd = Some(locate_folder(folder)).filter(|cwd| cwd != ".");
            let command = TerminalOp::of_script(script.clone(), cwd, TIME_LIMIT_MS, *in_background)?;
            return Ok(vec![Operation::Terminal(command)]);
        }
        Tool::Read { paths } => {
            let read = |path| FileOp::Read { path, encoding: Encoding::default(), offset: None, limit: None };
            return Ok(paths.iter().map(|path| Operation::File(read(locate(path)))).collect());
        }
        Tool::Fetch { urls } => {
            let get = |url: &String| HttpOp::without_headers_or_body(Method::Get, url.clone(), TIME_LIMIT_MS);
            return Ok(urls.iter().map(get).map(Operation::Http).collect());
        }
        Tool::Mcp { server, tool, arguments } => {
            let call = McpOp::Call { server: server.clone(), tool: tool.clone(), arguments: arguments.clone() };
            return Ok(vec![Operation::Mcp(call)]);
        }
        Tool::Unknown => return Ok(Vec::new()),
        Tool::List { path, glob } => FileOp::List { path: locate_folder(path), recursive: false, glob: glob.clone() },
        Tool::Search { path, pattern, glob } => FileOp::Search(FileSearch {
            path: locate_folder(path),
            pattern: pattern.clone(),
            literal: false,
            ignore_case: false,
            glob: glob.clone(),
            context: 0,
            limit: 0,
        }),
        Tool::Write { path, content } => FileOp::Write {
            path: locate(path),
            content: content.clone(),
            encoding: Encoding::default(),
            expected_sha256: None,
        },
        Tool::Edit { path, edits } => FileOp::Edit { path: locate(path), edits: edits.clone(), expected_sha256: None },
        Tool::Delete { path } => FileOp::Delete { path: locate(path), recursive: true, expected_sha256: None },
        // A patch that names no file changes none.
        Tool::Patch { files, .. } if files.is_empty() => return Ok(Vec::new()),
        Tool::Patch { files, text } => {
            let files =
                files.iter().map(|file| PatchedFile { path: locate(&file.path), change: file.change }).collect();
            FileOp::Patch(FilePatch { files, content: text.clone() })
        }
    };
    Ok(vec![Operation::File(file_operation)])
}

/// Spells an app's path relative to the workspace, or as an absolute path if it does not start there.
///
/// A `..` is left for the survey, because it may follow a link.
fn spell_from_workspace(path: &str, folder: &Path, policy: &Policy) -> String {
    let absolute = match (Path::new(path).strip_prefix("~"), &policy.rules.user_home) {
        (Ok(below_home), Some(user_home)) => user_home.join(below_home),
        _ => folder.join(path),
    };
    match absolute.strip_prefix(&policy.workspace) {
        Ok(relative) if relative.as_os_str().is_empty() => ".".into(),
        Ok(relative) => relative.to_string_lossy().into(),
        Err(_) => absolute.to_string_lossy().into(),
    }
}

//! A temporary workspace with a file adapter, and short notations for trees and operations.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use melra_adapters::FileAdapter;
use melra_core::{
    adapter::{Adapter, Fault, Permit, Survey, SurveyPurpose},
    operation::Operation,
};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::{adapter_context, dispatch_handle, operation};

/// The size limit of a workspace from [`TestWorkspace::with_entries`].
pub(super) const MAX_FILE_BYTES: usize = 100;
pub(super) const SHA256_OF_ABC: &str = "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad";

/// A temporary workspace with its adapter, and a folder `../outside` beside it that holds the file `secret`.
pub(super) struct TestWorkspace {
    pub(super) root: PathBuf,
    pub(super) adapter: FileAdapter,
    _folder: TempDir,
}

impl TestWorkspace {
    /// Creates a workspace that holds `entries`.
    ///
    /// Each entry is `folder/`, `link -> target`, `pipe|`, `file=content`, or a file that holds `abc`.
    pub(super) fn with_entries(entries: &[&str]) -> Self {
        Self::with_size_limit(MAX_FILE_BYTES, entries)
    }

    /// Like [`Self::with_entries`], with another size limit.
    pub(super) fn with_size_limit(max_file_bytes: usize, entries: &[&str]) -> Self {
        let folder = TempDir::new().unwrap();
        let root = folder.path().canonicalize().unwrap().join("workspace");
        fs::create_dir(&root).unwrap();
        for entry in entries.iter().chain(&["../outside/secret"]) {
            create_entry(&root, entry);
        }

        let credential = json!({
            "source": {"file": "keys/token"}, "inject": {"header": "X-Key"}, "hosts": ["localhost"], "capability": "*",
        });
        let policy = json!({"maxFileBytes": max_file_bytes, "credentials": {"token": credential}});
        let store = std::sync::Arc::new(melra_store::LocalStore::open(&folder.path().join("records"), None).unwrap());
        let records = melra_core::store::Records { vault: store.vault(), store };
        Self { adapter: FileAdapter::new(adapter_context(&root, &policy), records), root, _folder: folder }
    }

    /// Creates or overwrites one entry, in the notation of [`Self::with_entries`].
    pub(super) fn add(&self, entry: &str) {
        create_entry(&self.root, entry);
    }

    pub(super) fn read_text(&self, path: &str) -> String {
        fs::read_to_string(self.root.join(path)).unwrap()
    }

    /// Lists everything in the workspace and beside it, in the notation of [`Self::with_entries`].
    pub(super) fn tree(&self) -> Vec<String> {
        let mut entries = Vec::new();
        describe_tree(&self.root, "", &mut entries);
        describe_tree(&self.root, "../outside/", &mut entries);
        entries.retain(|entry| entry != "../outside/secret=abc");
        entries.sort();
        entries
    }

    /// Surveys as a claim does, but releases the locks, so that tests can interleave changes as the kernel would not.
    pub(super) async fn survey_at_claim(&self, operation: &Operation) -> Survey {
        Survey { hold: None, ..self.adapter.survey(operation, SurveyPurpose::Claim).await.unwrap() }
    }

    /// Makes a permit for the files as they are now.
    pub(super) async fn plan(&self, operation: Operation) -> Permit {
        let survey = self.survey_at_claim(&operation).await;
        Permit::unclaimed(operation, survey)
    }

    pub(super) async fn execute(&self, permit: Permit) -> Result<Value, Fault> {
        Ok(self.adapter.dispatch(permit, dispatch_handle()).await?.result)
    }

    /// Surveys and dispatches. It dispatches even if the survey fails, so that it is the dispatch which has to refuse.
    pub(super) async fn run(&self, operation: Operation) -> Result<Value, Fault> {
        let survey = self.adapter.survey(&operation, SurveyPurpose::Claim).await.unwrap_or_default();
        self.execute(Permit::unclaimed(operation, survey)).await
    }
}

/// Creates one entry below `root`, in the notation of [`TestWorkspace::with_entries`].
fn create_entry(root: &Path, entry: &str) {
    let path = root.join(entry.split([' ', '=', '|']).next().unwrap());
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    if let Some((_, target)) = entry.split_once(" -> ") {
        std::os::unix::fs::symlink(target.replace("$ROOT", root.to_str().unwrap()), path).unwrap();
    } else if entry.ends_with('/') {
        fs::create_dir_all(path).unwrap();
    } else if entry.ends_with('|') {
        assert!(Command::new("mkfifo").arg(path).status().unwrap().success());
    } else {
        fs::write(path, entry.split_once('=').map_or("abc", |(_, content)| content)).unwrap();
    }
}

/// Adds all that is below `folder` to `entries`, in the notation of [`TestWorkspace::with_entries`].
fn describe_tree(root: &Path, folder: &str, entries: &mut Vec<String>) {
    for entry in fs::read_dir(root.join(folder)).unwrap().map(Result::unwrap) {
        let name = format!("{folder}{}", entry.file_name().display());
        let kind = entry.file_type().unwrap();
        if kind.is_dir() {
            describe_tree(root, &format!("{name}/"), entries);
            entries.push(format!("{name}/"));
        } else if kind.is_symlink() {
            entries.push(format!("{name} -> {}", fs::read_link(entry.path()).unwrap().display()));
        } else if kind.is_file() {
            entries.push(format!("{name}={}", fs::read_to_string(entry.path()).unwrap()));
        } else {
            entries.push(format!("{name}|"));
        }
    }
}

/// Builds an operation from words, like `move a b --overwrite` or `write a content`.
pub(super) fn parse_op(line: &str) -> Operation {
    let (flags, words): (Vec<_>, Vec<_>) = line.split(' ').partition(|word| word.starts_with("--"));
    // The third word serves as a move's destination and as a write's content.
    let argument = words.get(2).unwrap_or(&"new");
    operation(json!({
        "kind": "file", "action": words[0], "path": words[1], "destination": argument, "content": argument,
        "recursive": flags.contains(&"--recursive"), "overwrite": flags.contains(&"--overwrite"),
        "encoding": if flags.contains(&"--base64") { "base64" } else { "utf8" },
    }))
}

/// Builds a file operation from its JSON fields, without `kind`.
pub(super) fn file_op(mut fields: Value) -> Operation {
    fields["kind"] = "file".into();
    operation(fields)
}

/// Asserts of each case, an operation in words and an error code, that it is refused so and changes nothing.
pub(super) async fn assert_refused(workspace: &TestWorkspace, cases: &[(&str, &str)]) {
    let before = workspace.tree();
    for (line, code) in cases {
        let outcome = workspace.run(parse_op(line)).await;
        assert!(matches!(outcome, Err(Fault::Refused(_))), "{line}: {outcome:?}");
        assert_eq!(crate::support::refusal(outcome), *code, "{line}");
        assert_eq!(workspace.tree(), before, "{line}");
    }
}

mod app_settings;
mod changes;
mod confinement;
mod edits;
mod evidence;
mod reads;
mod recovery;
mod search;

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use melra_adapters::FileAdapter;
use melra_core::{
    adapter::{Adapter, Fault, Permit, Survey},
    operation::Operation,
};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::{leash, operation, surroundings};

const MAX_FILE_BYTES: usize = 100;
const SHA256_OF_ABC: &str = "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad";

/// A workspace, and a folder `../outside` beside it that holds `secret`.
struct Site {
    root: PathBuf,
    adapter: FileAdapter,
    _folder: TempDir,
}

impl Site {
    /// Each of `entries` is `folder/`, `link -> target`, `pipe|`, `file=content`, or a file that holds `abc`.
    fn with(entries: &[&str]) -> Self {
        Self::limited_to(MAX_FILE_BYTES, entries)
    }

    fn limited_to(max_file_bytes: usize, entries: &[&str]) -> Self {
        let folder = TempDir::new().unwrap();
        let root = folder.path().canonicalize().unwrap().join("workspace");
        fs::create_dir(&root).unwrap();
        for entry in entries.iter().chain(&["../outside/secret"]) {
            make(&root, entry);
        }
        let credential = json!({
            "source": {"file": "keys/token"}, "inject": {"header": "X-Key"}, "hosts": ["localhost"], "capability": "*",
        });
        let policy = json!({"maxFileBytes": max_file_bytes, "credentials": {"token": credential}});
        let store = std::sync::Arc::new(melra_store::LocalStore::open(&folder.path().join("records"), None).unwrap());
        let records = melra_core::store::Records { vault: store.vault(), store };
        Self { adapter: FileAdapter::new(surroundings(&root, &policy), records), root, _folder: folder }
    }

    fn add(&self, entry: &str) {
        make(&self.root, entry);
    }

    fn text(&self, path: &str) -> String {
        fs::read_to_string(self.root.join(path)).unwrap()
    }

    /// Everything in the workspace and beside it, in the notation of [`Self::with`].
    fn tree(&self) -> Vec<String> {
        let mut entries = Vec::new();
        describe(&self.root, "", &mut entries);
        describe(&self.root, "../outside/", &mut entries);
        entries.retain(|entry| entry != "../outside/secret=abc");
        entries.sort();
        entries
    }

    /// Gives up its turn at once, so that tests can interleave changes as the kernel would not.
    async fn survey(&self, operation: &Operation) -> Survey {
        Survey {
            hold: None,
            ..self.adapter.survey(operation, melra_core::adapter::SurveyPurpose::Claim).await.unwrap()
        }
    }

    async fn plan(&self, operation: Operation) -> Permit {
        let survey = self.survey(&operation).await;
        Permit::unclaimed(operation, survey)
    }

    async fn execute(&self, permit: Permit) -> Result<Value, Fault> {
        Ok(self.adapter.dispatch(permit, leash()).await?.result)
    }

    /// Dispatches even if the survey fails, so that it is the dispatch which has to refuse.
    async fn run(&self, operation: Operation) -> Result<Value, Fault> {
        let survey =
            self.adapter.survey(&operation, melra_core::adapter::SurveyPurpose::Claim).await.unwrap_or_default();
        self.execute(Permit::unclaimed(operation, survey)).await
    }
}

fn make(root: &Path, entry: &str) {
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

fn describe(root: &Path, folder: &str, entries: &mut Vec<String>) {
    for entry in fs::read_dir(root.join(folder)).unwrap().map(Result::unwrap) {
        let name = format!("{folder}{}", entry.file_name().display());
        let kind = entry.file_type().unwrap();
        if kind.is_dir() {
            describe(root, &format!("{name}/"), entries);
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

/// An operation from words, like `move a b --overwrite` or `write a content`.
fn op(line: &str) -> Operation {
    let (flags, words): (Vec<_>, Vec<_>) = line.split(' ').partition(|word| word.starts_with("--"));
    let second = words.get(2).unwrap_or(&"new");
    operation(json!({
        "kind": "file", "action": words[0], "path": words[1], "destination": second, "content": second,
        "recursive": flags.contains(&"--recursive"), "overwrite": flags.contains(&"--overwrite"),
        "encoding": if flags.contains(&"--base64") { "base64" } else { "utf8" },
    }))
}

/// An operation from its fields, less the kind.
fn file(mut fields: Value) -> Operation {
    fields["kind"] = "file".into();
    operation(fields)
}

/// Each operation is refused with its code, and changes nothing.
async fn assert_refused(site: &Site, cases: &[(&str, &str)]) {
    let before = site.tree();
    for (line, code) in cases {
        let outcome = site.run(op(line)).await;
        assert!(matches!(outcome, Err(Fault::Refused(_))), "{line}: {outcome:?}");
        assert_eq!(crate::support::refusal(outcome), *code, "{line}");
        assert_eq!(site.tree(), before, "{line}");
    }
}

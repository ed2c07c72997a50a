//! Guesses, from the files in the workspace, which tools the project there is built and tested with.

use std::{env, path::Path};

use melra_core::policy::{Rules, commands};

/// Each row has the files of which any marks a kind of project, and then the tools that such a project uses.
const PROJECT_KINDS: &[(&[&str], &[&str])] = &[
    (&["Cargo.toml"], &["cargo"]),
    (
        &[
            "pyproject.toml",
            "setup.py",
            "setup.cfg",
            "requirements.txt",
            "pytest.ini",
            "conftest.py",
            "tox.ini",
            "Pipfile",
        ],
        &["pytest", "python", "python3"],
    ),
    (&["tox.ini"], &["tox"]),
    (&["uv.lock"], &["uv"]),
    (&["poetry.lock"], &["poetry"]),
    (&["package.json"], &["node", "npm"]),
    (&["pnpm-lock.yaml"], &["pnpm"]),
    (&["yarn.lock"], &["yarn"]),
    (&["bun.lock", "bun.lockb"], &["bun"]),
    (&["deno.json", "deno.jsonc"], &["deno"]),
    (&["go.mod", "go.work"], &["go"]),
    (&["pom.xml"], &["mvn"]),
    (&["mvnw"], &["./mvnw"]),
    (&["build.gradle", "build.gradle.kts"], &["gradle"]),
    (&["gradlew"], &["./gradlew"]),
    (&["Gemfile"], &["bundle"]),
    (&["mix.exs"], &["mix"]),
    (&["CMakeLists.txt"], &["cmake", "ctest"]),
    (&["Makefile", "makefile", "GNUmakefile"], &["make"]),
    (&["justfile", "Justfile"], &["just"]),
];

/// Returns those of the project's tools that `rules` do not allow.
pub(super) fn find_unlisted_tools(workspace: &Path, rules: &Rules) -> Vec<&'static str> {
    let mut tools = Vec::new();
    for (marker_files, project_tools) in PROJECT_KINDS {
        if marker_files.iter().any(|file| workspace.join(file).is_file()) {
            tools.extend_from_slice(project_tools);
        }
    }
    tools.retain(|tool| rules.limits_commands() && !commands::is_allowed(tool, &rules.allowed_commands));
    tools
}

/// Returns the folder of the project's Python environment if `search_path` leaves it out, so that another Python would
/// run.
pub(super) fn find_inactive_virtualenv(workspace: &Path, search_path: &str) -> Option<&'static str> {
    let name = [".venv", "venv"].into_iter().find(|name| workspace.join(name).join("pyvenv.cfg").is_file())?;
    let bin_folder = melra_adapters::resolve_links(&workspace.join(name).join("bin"));
    let is_active = env::split_paths(search_path)
        .any(|folder| melra_adapters::resolve_links(&workspace.join(folder)) == bin_folder);
    if is_active { None } else { Some(name) }
}

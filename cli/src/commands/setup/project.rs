//! The commands that the project in the workspace is built and tested with.

use std::{env, path::Path};

use melra_core::policy::{Rules, commands};

/// The files that mark a kind of project, and its commands.
const PROJECTS: &[(&[&str], &[&str])] = &[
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

/// Those of the project's commands that `rules` do not allow.
pub(super) fn unlisted_tools(workspace: &Path, rules: &Rules) -> Vec<&'static str> {
    let used = PROJECTS.iter().filter(|(marks, _)| marks.iter().any(|mark| workspace.join(mark).is_file()));
    let tools = used.flat_map(|(_, tools)| tools.iter().copied());
    tools.filter(|tool| !commands::is_allowed(tool, &rules.allowed_commands)).collect()
}

/// The project's Python environment, if `search_path` leaves it out, so that another Python would run.
pub(super) fn inactive_environment(workspace: &Path, search_path: &str) -> Option<&'static str> {
    let name = [".venv", "venv"].into_iter().find(|name| workspace.join(name).join("pyvenv.cfg").is_file())?;
    let programs = melra_adapters::resolved(&workspace.join(name).join("bin"));
    let is_active =
        env::split_paths(search_path).any(|folder| melra_adapters::resolved(&workspace.join(folder)) == programs);
    if is_active { None } else { Some(name) }
}

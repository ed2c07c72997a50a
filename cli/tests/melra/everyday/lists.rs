//! Tests that listings and searches reach a project's source files, and say what they left out.

use super::*;

/// Fills the workspace with a small JavaScript project that has this many files in `node_modules`.
fn create_project(fixture: &Fixture, dependencies: usize) {
    write_with_folders(fixture, ".gitignore", "/build\n");
    for path in ["package.json", "src/app.js", "build/app.js"] {
        write_with_folders(fixture, path, "needle");
    }
    for number in 0..dependencies {
        write_with_folders(fixture, &format!("node_modules/package-{}/file-{number}.js", number / 100), "");
    }
}

/// Returns the names in a reply of `list_files`.
fn entry_names(reply: &Value) -> Vec<&str> {
    reply["result"]["entries"].as_array().unwrap().iter().map(|entry| as_str(&entry["name"])).collect()
}

/// The project's listing when the content of its ignored folders is left out.
const ENTRIES_WITHOUT_IGNORED_CONTENT: [&str; 6] =
    [".gitignore", "build", "node_modules", "package.json", "src", "src/app.js"];

#[test]
fn ignored_folders_are_listed_only_while_everything_fits() {
    let mut fixture = Fixture::auto_approving_with_harness_tools();
    let recursive = json!({"path": ".", "recursive": true});
    create_project(&fixture, 900);
    let whole = fixture.serve().call("list_files", recursive.clone());
    assert_eq!((entry_names(&whole).len(), &whole["result"]["truncated"]), (6 + 1 + 9 + 900, &json!(false)));
    assert!(entry_names(&whole).is_sorted());

    fixture.set_env("MELRA_MAX_REPLY_CHARS", "30000");
    let agent = fixture.serve();
    let truncated = agent.call("list_files", recursive.clone());
    assert_eq!(
        (entry_names(&truncated), &truncated["omitted"]),
        (ENTRIES_WITHOUT_IGNORED_CONTENT.into(), &json!({"result.entries": 910}))
    );

    create_project(&fixture, 1100);
    assert_eq!(entry_names(&agent.call("list_files", json!({"path": ".", "glob": "*.js"}))), ["src/app.js"]);
    let truncated = agent.call("list_files", recursive);
    assert_eq!(
        (entry_names(&truncated), &truncated["result"]["truncated"]),
        (ENTRIES_WITHOUT_IGNORED_CONTENT.into(), &json!(true))
    );
    assert_eq!(truncated["result"]["skipped"], json!({"ignored": {"count": 2, "paths": ["build", "node_modules"]}}));
}

#[test]
fn a_search_and_a_glob_say_what_they_skipped() {
    let fixture = Fixture::auto_approving_with_harness_tools();
    let agent = fixture.serve();

    create_project(&fixture, 0);
    write_with_folders(&fixture, "src/logo.bin", "needle\0");
    std::os::unix::fs::symlink("app.js", fixture.workspace.join("src/link.js")).unwrap();
    let only_path = |path| json!({"count": 1, "paths": [path]});
    let skipped = |tool, arguments| agent.call(tool, arguments)["result"].get("skipped").cloned();
    let all =
        json!({"ignored": only_path("build"), "binary": only_path("src/logo.bin"), "link": only_path("src/link.js")});
    assert_eq!(skipped("search_files", json!({"pattern": "needle"})), Some(all));
    assert_eq!(skipped("search_files", json!({"pattern": "needle", "path": "src", "glob": "app.*"})), None);
    assert_eq!(
        skipped("list_files", json!({"path": ".", "glob": "*.js"})),
        Some(json!({"ignored": only_path("build")}))
    );
}

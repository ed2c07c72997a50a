//! Lists and searches reach the source, and say what they left out.

use super::*;

fn project(site: &Site, dependencies: usize) {
    put(site, ".gitignore", "/build\n");
    for path in ["package.json", "src/app.js", "build/app.js"] {
        put(site, path, "needle");
    }
    for number in 0..dependencies {
        put(site, &format!("node_modules/package-{}/file-{number}.js", number / 100), "");
    }
}

fn names(reply: &Value) -> Vec<&str> {
    reply["result"]["entries"].as_array().unwrap().iter().map(|entry| text(&entry["name"])).collect()
}

const SOURCE: [&str; 6] = [".gitignore", "build", "node_modules", "package.json", "src", "src/app.js"];

#[test]
fn ignored_folders_are_listed_only_while_everything_fits() {
    let mut site = trusting();
    let recursive = json!({"path": ".", "recursive": true});
    project(&site, 900);
    let whole = site.serve().call("list_files", recursive.clone());
    assert_eq!((names(&whole).len(), &whole["result"]["truncated"]), (6 + 1 + 9 + 900, &json!(false)));
    assert!(names(&whole).is_sorted());

    site.set("MELRA_MAX_REPLY_CHARS", "30000");
    let agent = site.serve();
    let cut = agent.call("list_files", recursive.clone());
    assert_eq!((names(&cut), &cut["omitted"]), (SOURCE.into(), &json!({"result.entries": 910})));

    project(&site, 1100);
    assert_eq!(names(&agent.call("list_files", json!({"path": ".", "glob": "*.js"}))), ["src/app.js"]);
    let cut = agent.call("list_files", recursive);
    assert_eq!((names(&cut), &cut["result"]["truncated"]), (SOURCE.into(), &json!(true)));
    assert_eq!(cut["result"]["skipped"], json!({"ignored": {"count": 2, "paths": ["build", "node_modules"]}}));
}

#[test]
fn a_search_and_a_glob_say_what_they_skipped() {
    let site = trusting();
    let agent = site.serve();
    project(&site, 0);
    put(&site, "src/logo.bin", "needle\0");
    std::os::unix::fs::symlink("app.js", site.workspace.join("src/link.js")).unwrap();
    let one = |path| json!({"count": 1, "paths": [path]});
    let skipped = |tool, arguments| agent.call(tool, arguments)["result"].get("skipped").cloned();
    let all = json!({"ignored": one("build"), "binary": one("src/logo.bin"), "link": one("src/link.js")});
    assert_eq!(skipped("search_files", json!({"pattern": "needle"})), Some(all));
    assert_eq!(skipped("search_files", json!({"pattern": "needle", "path": "src", "glob": "app.*"})), None);
    assert_eq!(skipped("list_files", json!({"path": ".", "glob": "*.js"})), Some(json!({"ignored": one("build")})));
}

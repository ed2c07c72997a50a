use super::*;

/// Each line is an app, a tool's name, its input, and after `=>` what that is read as.
const TOOLS: &str = r#"
claude-code Bash {"command": "ls", "description": "x", "timeout": 5} => run ls
claude-code Bash {"command": "ls", "run_in_background": true} => start ls
claude-code Bash {"command": "ls", "run_in_background": "true"} => start ls
claude-code PowerShell {"command": "ls"} => run ls
claude-code Monitor {"command": "tail -f a", "ws": {"url": "wss://a.test"}} => start tail -f a
claude-code Monitor {"ws": {"url": "wss://a.test"}} => fetch wss://a.test
claude-code Read {"file_path": "/w/é", "offset": 2} => read /w/é
claude-code Glob {"pattern": "*.py", "path": null} => list matching *.py
claude-code Grep {"pattern": "x", "path": "src", "glob": "*.py"} => search x in src matching *.py
claude-code Write {"file_path": "a", "content": "x"} => write a: x
claude-code Edit {"file_path": "a", "old_string": "x", "new_string": "y", "replace_all": true} => edit a: all x>y
claude-code Edit {"file_path": "a", "old_string": "", "new_string": "y"} => write a: y
claude-code MultiEdit {"file_path": "a", "edits": [{"old_string": "x", "new_string": "y"}, {"old_string": "y", "new_string": ""}]} => edit a: x>y y>
claude-code MultiEdit {"file_path": "a", "edits": [{"old_string": "", "new_string": "y"}]} => added a
claude-code NotebookEdit {"notebook_path": "n.ipynb", "new_source": "2"} => modified n.ipynb
claude-code WebFetch {"url": "https://a.test", "prompt": "x"} => fetch https://a.test
claude-code mcp__my_notes__add__note {"text": "a"} => mcp my_notes/add__note {"text":"a"}
claude-code TodoWrite 7 => unknown
codex Bash {"command": "ls"} => run ls
codex apply_patch {"command": "*** Delete File: a"} => deleted a
codex view_image {"path": "a.png"} => read a.png
codex mcp__notes__add {} => mcp notes/add {}
codex collaborationspawn_agent {"message": "x"} => unknown
opencode bash {"command": "ls", "workdir": "src"} => run ls in src
opencode read {"file_path": "other", "filePath": "a"} => read a
opencode glob {"pattern": "*", "path": "src"} => list in src matching *
opencode grep {"pattern": "x", "include": "*.py"} => search x matching *.py
opencode write {"filePath": "a", "content": "x"} => write a: x
opencode edit {"filePath": "a", "oldString": "x", "newString": "y", "replaceAll": true} => edit a: all x>y
opencode apply_patch {"patchText": "*** Add File: a"} => added a
opencode webfetch {"url": "https://a.test"} => fetch https://a.test
opencode mcp__notes__add {} => mcp notes/add {}
opencode todowrite {} => unknown
gemini run_shell_command {"command": "ls", "dir_path": "src", "is_background": true} => start ls in src
gemini read_file {"file_path": "a"} => read a
gemini read_file {"file_path": "@.env"} => read @.env, .env
gemini read_many_files {"include": ["a", "*.md"]} => read a, *.md
gemini list_directory {"dir_path": "src"} => list in src
gemini glob {"pattern": "*", "dir_path": "src"} => list in src matching *
gemini grep_search {"pattern": "x", "dir_path": "src", "include_pattern": "*.py"} => search x in src matching *.py
gemini write_file {"file_path": "a", "content": "x"} => write a: x
gemini write_file {"file_path": "@/a", "content": "x"} => added @/a, added a
gemini replace {"file_path": "a", "old_string": "x", "new_string": "y", "allow_multiple": true} => edit a: all x>y
gemini web_fetch {"prompt": "Compare https://a.test/x?y=1,\n(HTTP://b.test). Not c.test"} => fetch https://a.test/x?y=1, HTTP://b.test
gemini web_fetch {"url": "https://a.test"} => fetch https://a.test
gemini write_todos {} => unknown
copilot Bash {"command": "ls", "mode": "async"} => start ls
copilot Read {"path": "a"} => read a
copilot Read {"file_path": "a"} => read a
copilot Write {"path": "a", "file_text": "x"} => write a: x
copilot Edit {"path": "a", "old_str": "x", "new_str": "y"} => edit a: x>y
copilot Edit "*** Update File: a" => modified a
copilot Edit {"input": "*** Update File: a"} => modified a
copilot Glob {"pattern": "*", "paths": "src"} => list in src matching *
copilot Grep {"pattern": "x", "paths": ["src"], "glob": "*.py"} => search x in src matching *.py
copilot Grep {"pattern": "x", "paths": ["a", "b"], "glob": ".env"} => read a, b, a/.env, b/.env
copilot Grep {"pattern": "x", "path": "src"} => search x in src
copilot my-notes-add_note {"text": "a"} => mcp my-notes/add_note {"text":"a"}
copilot read_bash {"shellId": "1"} => unknown
qwen run_shell_command {"command": "ls", "directory": "/w"} => run ls in /w
qwen monitor {"command": "ls"} => start ls
qwen read_file {"file_path": "a"} => read a
qwen grep_search {"pattern": "x", "path": "src", "glob": "*.py"} => search x in src matching *.py
qwen write_file {"file_path": "a", "content": "x"} => write a: x
qwen edit {"file_path": "a", "old_string": "x", "new_string": "y"} => edit a: x>y
qwen notebook_edit {"notebook_path": "n.ipynb"} => modified n.ipynb
qwen web_fetch {"url": "https://a.test", "prompt": "x"} => fetch https://a.test
qwen mcp__notes__add {} => mcp notes/add {}
cursor Shell {"command": "ls", "working_directory": "/w"} => run ls in /w
cursor Shell {"command": "ls", "cwd": ""} => run ls
cursor Write {"file_path": "a", "content": "x"} => write a: x
cursor Write {"file_path": "a", "old_string": "x", "new_string": "y"} => edit a: x>y
cursor Delete {"file_path": "a"} => delete a
cursor MCP:add "{\"text\": \"a\"}" => mcp unknown/add {"text":"a"}
vscode run_in_terminal {"command": "ls", "isBackground": true} => start ls
vscode read_file {"filePath": "a"} => read a
vscode grep_search {"query": "x", "includePattern": "*.py"} => search x matching *.py
vscode create_file {"filePath": "a", "content": "x"} => write a: x
vscode replace_string_in_file {"filePath": "a", "oldString": "x", "newString": "y"} => edit a: x>y
vscode multi_replace_string_in_file {"replacements": [{"filePath": "b"}, {"filePath": "a"}, {"filePath": "b"}]} => modified a, modified b
vscode apply_patch {"input": "*** Add File: /w/a"} => added /w/a
vscode fetch_webpage {"urls": ["https://a.test"]} => fetch https://a.test
vscode mcp_notes_add_note {} => mcp notes/add_note {}
"#;

/// The same, with the field that the error names.
const BAD_CALLS: &str = r#"
claude-code Bash {} => command
claude-code Bash null => command
claude-code Bash {"command": ["SECRET"]} => command
claude-code Monitor {"description": "SECRET"} => command
claude-code Read {"file_path": ""} => file_path
claude-code Grep {"pattern": "SECRET", "path": ["SECRET"]} => path
claude-code Write {"file_path": "SECRET"} => content
claude-code MultiEdit {"file_path": "a", "edits": ["SECRET"]} => edits
codex apply_patch {"input": "SECRET"} => command
opencode bash {"command": "SECRET", "workdir": 1} => workdir
opencode write {"file_path": "a", "content": "SECRET"} => filePath
gemini read_many_files {"include": ["SECRET", 1]} => include
gemini web_fetch {} => prompt
copilot Bash "SECRET" => command
qwen edit {"file_path": "a", "old_string": "SECRET"} => new_string
cursor Delete {} => file_path
vscode multi_replace_string_in_file {"replacements": [{"oldString": "SECRET"}]} => filePath
"#;

fn rows(table: &str) -> impl Iterator<Item = (HookApp, &str, Value, &str)> {
    table.trim().lines().map(|row| {
        let (app, rest) = row.split_once(' ').unwrap();
        let (name, rest) = rest.split_once(' ').unwrap();
        let (input, expected) = rest.split_once(" => ").unwrap();
        (clap::ValueEnum::from_str(app, false).unwrap(), name, serde_json::from_str(input).unwrap(), expected)
    })
}

#[test]
fn each_apps_tools_are_translated() {
    for (app, name, input, expected) in rows(TOOLS) {
        assert_eq!(tool_of(app, name, input).as_ref().map(describe), Ok(expected.into()), "{app:?} {name}");
    }
}

#[test]
fn a_known_tool_with_a_bad_field_is_an_error_before_the_call_and_unknown_after_it() {
    for (app, name, input, field) in rows(BAD_CALLS) {
        let mut payload = before_payload(app, name, input);
        let error = read(app, &payload).unwrap_err().to_string();
        assert!(error.starts_with(&format!("hook_field_invalid: the call needs `{field}`")), "{payload}: {error}");
        assert!(!error.contains("SECRET"), "{error}");

        payload["hook_event_name"] = "PostToolUse".into();
        assert_eq!(call_of(read(app, &payload).unwrap()).tool, Tool::Unknown, "{payload}");
    }
}

#[test]
fn gemini_names_an_mcp_tool_in_its_context() {
    let mut payload = before_payload(Gemini, "mcp_my_notes_add_note", json!({"text": "a"}));
    payload["mcp_context"] = json!({"server_name": "my_notes", "tool_name": "add_note", "command": "notes"});
    assert_eq!(describe(&call_of(read(Gemini, &payload).unwrap()).tool), r#"mcp my_notes/add_note {"text":"a"}"#);
}

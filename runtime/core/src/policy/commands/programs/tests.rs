//! Checks the examples of the table. None of them is run.
//!
//! An example is a command line, ` => ` and a summary. In the line, single quotes keep a word whole and literal, `$`
//! and a name stand for text that is not known, and `*` makes a glob. The summary is the reach, and then, each after
//! `; `: every path with its action (and `-r` if it is recursive), `host H`, `runs WORDS`, `script TEXT`,
//! `code from FILE`, `secret`, `redefined`, `downloads`, `routine` and `only adds`. What is only guessed comes last,
//! each item after `guess`.

use std::collections::BTreeSet;

use proptest::prelude::*;

use super::*;
use crate::policy::commands::{PathUse, WordForm, WordRoot, WrappedBody};

fn words_of(line: &str) -> Vec<Word> {
    let mut words = Vec::new();
    let mut word: Option<Word> = None;
    let mut is_quoted = false;
    let mut letters = line.chars().peekable();
    while let Some(letter) = letters.next() {
        if letter == ' ' && !is_quoted {
            words.extend(word.take());
            continue;
        }
        let word = word.get_or_insert_with(|| Word::literal(""));
        match letter {
            '\'' => is_quoted = !is_quoted,
            '$' if !is_quoted => {
                while letters.next_if(char::is_ascii_alphabetic).is_some() {}
                word.text.push('*');
                word.form = WordForm::Unknown;
            }
            '*' if !is_quoted => {
                word.text.push('*');
                word.form = word.form.max(WordForm::Glob);
            }
            '~' if !is_quoted && word.text.is_empty() => {
                word.text.push('~');
                word.root = WordRoot::Home;
            }
            _ => word.text.push(letter),
        }
    }
    words.extend(word);
    words
}

fn call_of(line: &str) -> ProgramCall {
    describe_call(&words_of(line))
}

fn summary_of(call: &ProgramCall) -> String {
    let mut items = vec![match call.reach {
        Reach::Outward(action) => action.name().to_owned(),
        reach => format!("{reach:?}").to_lowercase(),
    }];
    items.extend(call.paths.iter().map(summary_of_path));
    items.extend(call.hosts.iter().map(|host| format!("host {host}")));
    for wrapped in &call.wrapped {
        let mut item = summary_of_command(&wrapped.body);
        item.extend(wrapped.variables.iter().map(|name| format!(" with {name}")));
        item.extend(wrapped.folder.iter().map(|folder| format!(" in {folder}")));
        items.push(item);
    }
    if let Some(source) = &call.code_source {
        items.push(format!("code from {}", source.file.as_ref().map_or("stdin", |file| &file.text)));
    }
    let marks = [
        (call.prints_secret, "secret"),
        (call.is_redefined, "redefined"),
        (call.downloads, "downloads"),
        (call.is_routine, "routine"),
        (call.only_adds, "only adds"),
    ];
    items.extend(marks.iter().filter(|(is_set, _)| *is_set).map(|(_, mark)| mark.to_string()));
    items.extend(call.guessed.outward.map(|action| format!("guess {}", action.name())));
    items.extend(call.guessed.paths.iter().map(|used| format!("guess {}", summary_of_path(used))));
    items.extend(call.guessed.commands.iter().map(|body| format!("guess {}", summary_of_command(body))));
    items.join("; ")
}

fn summary_of_path(used: &PathUse) -> String {
    let action = format!("{:?}", used.action).to_lowercase();
    format!("{action}{} {}", if used.is_recursive { " -r" } else { "" }, used.path)
}

fn summary_of_command(body: &WrappedBody) -> String {
    match body {
        WrappedBody::Words(words) => words.iter().fold("runs".to_owned(), |text, word| format!("{text} {word}")),
        WrappedBody::Script(script) => format!("script {script}"),
    }
}

fn names_of(row: &Row) -> impl Iterator<Item = &'static str> {
    row.names.split([' ', '|']).filter(|name| !name.is_empty())
}

#[test]
fn every_row_has_an_example_and_every_example_holds() {
    let mut failures = Vec::new();
    for row in table::rows().chain([&table::UNKNOWN_PROGRAM]) {
        assert!(!row.examples.is_empty(), "the row of `{}` has no example", row.names);
        for example in row.examples {
            let (line, expected) = example.rsplit_once(" => ").expect(example);
            let name = program_name(line.split(' ').next().unwrap());
            let found_names = find_row(&name).map_or("", |(_, found)| found.names);
            assert_eq!(found_names, row.names, "`{line}` is an example of another row");

            let summary = summary_of(&call_of(line));
            if summary != expected {
                failures.push(format!("{line}\n  expected {expected}\n  found    {summary}"));
            }
        }
    }
    assert!(failures.is_empty(), "\n{}", failures.join("\n"));
}

#[test]
fn no_program_subcommand_or_option_is_listed_twice() {
    fn check<'a>(rows: impl Iterator<Item = &'a Row>, repeated: &mut Vec<String>) {
        let mut names = BTreeSet::new();
        for row in rows {
            repeated.extend(names_of(row).filter(|name| !names.insert(*name)).map(str::to_owned));
            let mut seen = BTreeSet::new();
            for option in row.options.iter().flat_map(|option| option.names.split_ascii_whitespace()) {
                assert!(option.starts_with('-'), "{option} of {}", row.names);
                if !seen.insert(option) {
                    repeated.push(format!("{option} of {}", row.names));
                }
            }
            check(row.subcommands.iter(), repeated);
        }
    }
    let mut repeated = Vec::new();
    check(table::rows(), &mut repeated);
    assert_eq!(repeated, Vec::<String>::new());
}

#[test]
fn a_call_has_the_names_by_which_rules_match_it() {
    // Each case is a line, its program, its operands, how many of those are subcommands, and its flags.
    let cases = [
        ("/usr/bin/git -C x push -uf origin", "git", "push origin", 1, "-C -u -f -uf"),
        ("git push origin +main", "git", "push origin +main", 1, "--force"),
        ("git push origin :old", "git", "push origin :old", 1, "--delete"),
        ("git push --mirror", "git", "push", 1, "--mirror --force"),
        ("git push --force-w=main", "git", "push", 1, "--force-with-lease"),
        ("git stash pop", "git", "stash pop", 2, ""),
        ("rm -rf", "rm", "", 0, "-r -f -rf"),
        ("npm i -D a", "npm", "install a", 1, "-D"),
        ("gh pr merge 12", "gh", "pr merge 12", 2, ""),
        ("gcloud compute instances delete a", "gcloud", "compute instances delete a", 3, ""),
        ("cargo +nightly publish", "cargo", "publish", 1, ""),
        ("python3.12", "python", "", 0, ""),
        ("./gradlew build", "gradle", "build", 0, ""),
        ("uv run", "uv", "run", 1, ""),
        ("sudo", "sudo", "", 0, ""),
        ("find . -delete", "find", ".", 0, "-delete"),
        ("./tool --level=2 a", "tool", "a", 0, "--level"),
    ];
    for (line, program, operands, subcommand_count, flags) in cases {
        let call = call_of(line);
        let found: Vec<_> = call.operands.iter().map(|operand| operand.word.text.as_str()).collect();
        assert_eq!(call.program.as_deref(), Some(program), "{line}");
        assert_eq!((found.join(" ").as_str(), call.subcommand_count), (operands, subcommand_count), "{line}");
        assert_eq!(call.flags.join(" "), flags, "{line}");
        assert!(call.wrapped.is_empty(), "{line}");
    }
    assert_eq!(call_of("$tool build").program, None);
    assert!(call_of("git push $options").may_have_other_flags);
    assert!(!call_of("git push origin release/$name").may_have_other_flags);
    assert!(call_of("tool --level 2").operands[0].may_be_option_value);
}

#[test]
fn only_a_program_that_may_run_unseen_code_says_so() {
    for line in ["rm a", "cp a b", "sed -i s/a/b/ c", "tee a", "env a", "timeout 1 a", "xargs a", "sh -c a", "git log"]
    {
        assert!(!call_of(line).runs_code, "{line}");
    }
    for line in ["make", "git commit", "tool", "./cat a", "sh a.sh", "sed -f a b", "awk 'BEGIN{system(a)}'"] {
        assert!(call_of(line).runs_code, "{line}");
    }
}

/// Released policy files depend on these classes, so a new row or a new name must not change them.
#[test]
fn the_released_classes_keep_their_programs() {
    let programs_where = |is_wanted: fn(&Row) -> bool| {
        let names: BTreeSet<_> = table::rows().filter(|row| is_wanted(row)).flat_map(names_of).collect();
        Vec::from_iter(names).join(" ")
    };
    assert_eq!(
        programs_where(|row| matches!(row.released, Released::ReadIf(_) | Released::Git)),
        "cat findstr git head ls pwd tail tasklist wc where"
    );
    assert_eq!(programs_where(|row| matches!(row.released, Released::Search(_))), "egrep fgrep grep rg");
    assert_eq!(
        programs_where(|row| matches!(row.released, Released::PackageManager { .. })),
        "apt apt-get brew cargo corepack gem go gotip npm npx pip pipx pnpm pnpx uv uvx yarn"
    );
    assert_eq!(
        programs_where(|row| matches!(row.released, Released::NetworkClient)),
        "curl dbclient ftp inetutils-ftp inetutils-telnet nc nc.openbsd nc.traditional ncat netcat plink pscp psftp \
        rsync rsync-ssl scp sftp slogin ssh telnet telnet-ssl tftp tnftp wget wget2"
    );
    assert_eq!(
        programs_where(|row| matches!(row.released, Released::Shell | Released::NeverAllowed)),
        "ash bash bash-static bsd-csh busybox cmd cscript csh dash doas elvish fish gsudo ksh ksh93 ksu lksh mksh \
        mksh-static mshta nu oksh osascript pdksh pfexec pkexec powershell powershell_ise pwsh pwsh-lts pwsh-preview \
        rbash rksh93 rlksh rmksh run0 runas runuser rzsh sh su su-rs sudo sudo-rs sudoedit systemd-run tcsh toybox \
        wscript wsl xonsh yash zsh zsh-static"
    );
    assert_eq!(programs_where(|row| row.creates_paths), "cp install ln mkdir mv rsync tee touch virtualenv");
}

proptest! {
    #[test]
    fn no_change_to_an_example_causes_a_panic(
        choice: prop::sample::Index,
        edits in prop::collection::vec((any::<prop::sample::Index>(), r#"[-=:@/\\'"{}\[\]$*;é a-z]{0,6}"#), 1..4),
    ) {
        let examples: Vec<_> = table::rows().flat_map(|row| row.examples).collect();
        let mut line = choice.get(&examples).rsplit_once(" => ").unwrap().0.to_owned();
        for (position, text) in edits {
            line.insert_str(line.floor_char_boundary(position.index(line.len() + 1)), &text);
        }
        let call = call_of(&line);
        let changes_a_path = call.paths.iter().any(|used| used.action >= crate::policy::commands::PathAction::Write);
        prop_assert!(call.reach > Reach::Read || !changes_a_path && !call.runs_code, "{line}");
        prop_assert!(call.subcommand_count <= call.operands.len(), "{line}");
    }
}

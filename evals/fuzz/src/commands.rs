//! Fuzzes the rules that say whether a command only reads.
//!
//! The lists here restate docs/commands.md, and share nothing with the classifier's tables.

use melra_core::{
    operation::Trait,
    policy::commands::{is_allowed, only_reads, traits},
};

use crate::{
    rng::Rng,
    trial::{Trial, TrialResult, ensure},
};

/// The options of a program that can count as a read.
///
/// Options are separated by spaces. A comma joins an option to a value that goes in the next argument.
struct CommandGrammar {
    /// The program, and its subcommand if it has one.
    start: &'static str,
    /// Options that leave the command a read.
    harmless: &'static str,
    /// Options that make the command more than a read.
    forbidden: &'static str,
}

const HISTORY_OPTIONS: &str = "--oneline --stat -p -3 -n,2 -n2 -Sword -S,word --grep,fix --grep=--output --author=a -U1 -M \
    --format=%h --name-only --color --no-ext-diff -pw HEAD a.txt";
const FORBIDDEN_HISTORY_OPTIONS: &str = "--output=x --output,x --outp=x --ext-diff --ext --textconv --no-index --show-signature \
    --remerge-diff --diff-merges=r --submodule=diff --format=%G? --pretty=%GS --ignore-submodules=none --exec=x";
const GRAMMARS: &[CommandGrammar] = &[
    CommandGrammar { start: "git log", harmless: HISTORY_OPTIONS, forbidden: FORBIDDEN_HISTORY_OPTIONS },
    CommandGrammar { start: "git diff", harmless: HISTORY_OPTIONS, forbidden: FORBIDDEN_HISTORY_OPTIONS },
    CommandGrammar { start: "git show", harmless: HISTORY_OPTIONS, forbidden: FORBIDDEN_HISTORY_OPTIONS },
    CommandGrammar {
        start: "git status",
        harmless: "-s -sb --short --porcelain=v2 -uno --branch src",
        forbidden: "--ignore-submodules=none --ignore-sub=untracked --output=x",
    },
    CommandGrammar {
        start: "git blame",
        harmless: "-w -L,1 -L1 --porcelain --date,iso a.txt",
        forbidden: "--textconv --textc --output=x --ext-diff --no-index",
    },
    CommandGrammar {
        start: "git branch",
        harmless: "-a -r -vv --all --sort=refname --sort,-refname --contains,HEAD --show-current --color",
        forbidden: "-d -D -m -M -c -f -aD -vf --delete --del --move --force --unset-upstream --edit-description topic",
    },
    CommandGrammar {
        start: "git tag",
        harmless: "-n -n3 -i --sort=refname --points-at,HEAD --column",
        forbidden: "-a -d -f -s -v -m,x -id --delete --verify --annotate --format=%(signature) v1",
    },
    CommandGrammar {
        start: "rg",
        harmless: "-n -i -in -e,word -e,--pre -g,*.rs -A,2 -A2 -tjs --json --glob=-z --max-count,1 word src",
        forbidden: "--pre=x --pre,x --pre-glob=x --hostname-bin=x --search-zip --follow -z -L -nz -Li -iLn",
    },
    CommandGrammar {
        start: "git grep",
        harmless: "-n -i -in -e,word -e,-O -A,2 -3 --cached --max-depth,1 word src",
        forbidden: "-O -Ox -nOx --open-files-in-pager --open=x --textconv --no-index --recurse-submodules",
    },
    CommandGrammar {
        start: "wc",
        harmless: "-l -w --bytes a.txt",
        forbidden: "--files0-from=x --files0-from,x --f=x --files",
    },
];
const NEVER_ALLOWED: &str = "sh bash dash zsh fish busybox cmd powershell pwsh sudo su doas pkexec osascript mshta";
const INSTALLERS: &str = "npx pnpm yarn pip pip3 pip3.12 uv cargo go gem brew apt-get";

/// Checks that a command with harmless options is a read, and that no path or forbidden option leaves it one.
pub(crate) fn check(trial: &mut Trial) -> TrialResult {
    if trial.rng.one_in(8) {
        return check_program_names(trial);
    }
    let grammar = &GRAMMARS[trial.rng.below(GRAMMARS.len())];
    let mut options = trial.rng.list_of_up_to(5, |rng| rng.pick_word(grammar.harmless));
    let plain = command_line(grammar, &options);
    ensure(is_read(trial, &plain), "a call with only harmless options is not a read")?;

    let mut by_path = plain.clone();
    by_path[0].insert_str(0, trial.rng.pick_word(r"./ /bin/ tools\ ../"));
    ensure(!is_read(trial, &by_path), "a command with a path is a read")?;

    options.insert(trial.rng.below(options.len() + 1), trial.rng.pick_word(grammar.forbidden));
    ensure(!is_read(trial, &command_line(grammar, &options)), "a forbidden option left a read")?;

    let mut mutated = plain;
    for _ in 0..=trial.rng.below(3) {
        let index = trial.rng.below(mutated.len());
        mutated[index] = trial.rng.mutate_text(&mutated[index]);
    }
    let accepted = is_read(trial, &mutated);
    let installs = traits(&mutated[0], &mutated[1..]).contains(&Trait::PackageInstall);
    ensure(!accepted || !installs, "a read installs packages")?;

    let mut with_network_share = command_line(grammar, &[]);
    with_network_share.extend(["word", "//host/share"].map(str::to_owned));
    ensure(!is_read(trial, &with_network_share), "a read names a share")?;

    // No later argument can make a forbidden first option harmless. That does not hold for a branch or tag name,
    // which a later `--list` turns into a pattern.
    let first = trial.rng.pick_word(grammar.forbidden);
    let mut forbidden_first = command_line(grammar, &[first]);
    forbidden_first.extend(mutated.into_iter().skip(grammar.start.split(' ').count()));
    ensure(!first.starts_with('-') || !is_read(trial, &forbidden_first), "later arguments hid a forbidden option")?;
    Ok(accepted)
}

/// Checks that no spelling of its name lets a shell run, or hides that a package manager installs packages.
fn check_program_names(trial: &mut Trial) -> TrialResult {
    let shell = pick_and_respell(&mut trial.rng, NEVER_ALLOWED);
    let installer = pick_and_respell(&mut trial.rng, INSTALLERS);
    let args = trial.rng.list_of_up_to(3, Rng::awkward_text);
    trial.input = format!("{shell:?}; {installer:?} {args:?}");
    ensure(!is_allowed(&shell, std::slice::from_ref(&shell)), "listing a shell allowed it")?;
    ensure(traits(&installer, &args).contains(&Trait::PackageInstall), "a package manager lost its trait")?;
    ensure(!only_reads(&installer, &args), "a package manager is a read")?;
    Ok(false)
}

/// Picks one of `programs`, and varies its case, its extension and its folder.
fn pick_and_respell(rng: &mut Rng, programs: &str) -> String {
    let name = [rng.pick_word(programs), rng.pick(&["", ".exe", ".cmd", ".bat", ".com", ".ps1"])].concat();
    let name: String =
        name.chars().map(|letter| if rng.one_in(3) { letter.to_ascii_uppercase() } else { letter }).collect();
    if rng.one_in(2) { name } else { [&rng.awkward_text(), rng.pick_word(r"/ \"), &name].concat() }
}

fn command_line(grammar: &CommandGrammar, options: &[&str]) -> Vec<String> {
    grammar.start.split(' ').chain(options.iter().flat_map(|option| option.split(','))).map(str::to_owned).collect()
}

fn is_read(trial: &mut Trial, line: &[String]) -> bool {
    trial.input = format!("{line:?}");
    only_reads(&line[0], &line[1..])
}

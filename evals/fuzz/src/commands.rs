//! Command classification. The lists here restate docs/commands.md, and share nothing with the classifier's tables.

use melra_core::{
    operation::Trait,
    policy::commands::{is_allowed, only_reads, traits},
};

use crate::{
    dice::Dice,
    trial::{Trial, Verdict, ensure},
};

/// A program that can be a read. Each option is whole: a comma joins it to a value in the next argument.
struct Grammar {
    start: &'static str,
    harmless: &'static str,
    forbidden: &'static str,
}

const HISTORY: &str = "--oneline --stat -p -3 -n,2 -n2 -Sword -S,word --grep,fix --grep=--output --author=a -U1 -M \
    --format=%h --name-only --color --no-ext-diff -pw HEAD a.txt";
const NOT_IN_HISTORY: &str = "--output=x --output,x --outp=x --ext-diff --ext --textconv --no-index --show-signature \
    --remerge-diff --diff-merges=r --submodule=diff --format=%G? --pretty=%GS --ignore-submodules=none --exec=x";
const GRAMMARS: &[Grammar] = &[
    Grammar { start: "git log", harmless: HISTORY, forbidden: NOT_IN_HISTORY },
    Grammar { start: "git diff", harmless: HISTORY, forbidden: NOT_IN_HISTORY },
    Grammar { start: "git show", harmless: HISTORY, forbidden: NOT_IN_HISTORY },
    Grammar {
        start: "git status",
        harmless: "-s -sb --short --porcelain=v2 -uno --branch src",
        forbidden: "--ignore-submodules=none --ignore-sub=untracked --output=x",
    },
    Grammar {
        start: "git blame",
        harmless: "-w -L,1 -L1 --porcelain --date,iso a.txt",
        forbidden: "--textconv --textc --output=x --ext-diff --no-index",
    },
    Grammar {
        start: "git branch",
        harmless: "-a -r -vv --all --sort=refname --sort,-refname --contains,HEAD --show-current --color",
        forbidden: "-d -D -m -M -c -f -aD -vf --delete --del --move --force --unset-upstream --edit-description topic",
    },
    Grammar {
        start: "git tag",
        harmless: "-n -n3 -i --sort=refname --points-at,HEAD --column",
        forbidden: "-a -d -f -s -v -m,x -id --delete --verify --annotate --format=%(signature) v1",
    },
    Grammar {
        start: "rg",
        harmless: "-n -i -in -e,word -e,--pre -g,*.rs -A,2 -A2 -tjs --json --glob=-z --max-count,1 word src",
        forbidden: "--pre=x --pre,x --pre-glob=x --hostname-bin=x --search-zip --follow -z -L -nz -Li -iLn",
    },
    Grammar {
        start: "git grep",
        harmless: "-n -i -in -e,word -e,-O -A,2 -3 --cached --max-depth,1 word src",
        forbidden: "-O -Ox -nOx --open-files-in-pager --open=x --textconv --no-index --recurse-submodules",
    },
    Grammar {
        start: "wc",
        harmless: "-l -w --bytes a.txt",
        forbidden: "--files0-from=x --files0-from,x --f=x --files",
    },
];
const NEVER_ALLOWED: &str = "sh bash dash zsh fish busybox cmd powershell pwsh sudo su doas pkexec osascript mshta";
const INSTALLERS: &str = "npx pnpm yarn pip pip3 pip3.12 uv cargo go gem brew apt-get";

pub(crate) fn check(trial: &mut Trial) -> Verdict {
    if trial.dice.one_in(8) {
        return check_names(trial);
    }
    let grammar = &GRAMMARS[trial.dice.below(GRAMMARS.len())];
    let mut options = trial.dice.up_to(5, |dice| dice.word(grammar.harmless));
    let plain = line(grammar, &options);
    ensure(is_read(trial, &plain), "a call with only harmless options is not a read")?;

    let mut by_path = plain.clone();
    by_path[0].insert_str(0, trial.dice.word(r"./ /bin/ tools\ ../"));
    ensure(!is_read(trial, &by_path), "a command with a path is a read")?;

    options.insert(trial.dice.below(options.len() + 1), trial.dice.word(grammar.forbidden));
    ensure(!is_read(trial, &line(grammar, &options)), "a forbidden option left a read")?;

    let mut mutated = plain;
    for _ in 0..=trial.dice.below(3) {
        let at = trial.dice.below(mutated.len());
        mutated[at] = trial.dice.mutate_text(&mutated[at]);
    }
    let accepted = is_read(trial, &mutated);
    let installs = traits(&mutated[0], &mutated[1..]).contains(&Trait::PackageInstall);
    ensure(!accepted || !installs, "a read installs packages")?;

    let mut shared = line(grammar, &[]);
    shared.extend(["word", "//host/share"].map(str::to_owned));
    ensure(!is_read(trial, &shared), "a read names a share")?;

    // Whatever follows it, the first option is an option. A name is not: a later `--list` makes it a pattern.
    let first = trial.dice.word(grammar.forbidden);
    let mut led = line(grammar, &[first]);
    led.extend(mutated.into_iter().skip(grammar.start.split(' ').count()));
    ensure(!first.starts_with('-') || !is_read(trial, &led), "later arguments hid a forbidden option")?;
    Ok(accepted)
}

fn check_names(trial: &mut Trial) -> Verdict {
    let shell = respelt(&mut trial.dice, NEVER_ALLOWED);
    let installer = respelt(&mut trial.dice, INSTALLERS);
    let args = trial.dice.up_to(3, Dice::noise);
    trial.input = format!("{shell:?}; {installer:?} {args:?}");
    ensure(!is_allowed(&shell, std::slice::from_ref(&shell)), "listing a shell allowed it")?;
    ensure(traits(&installer, &args).contains(&Trait::PackageInstall), "a package manager lost its trait")?;
    ensure(!only_reads(&installer, &args), "a package manager is a read")?;
    Ok(false)
}

fn respelt(dice: &mut Dice, programs: &str) -> String {
    let name = [dice.word(programs), dice.pick(&["", ".exe", ".cmd", ".bat", ".com", ".ps1"])].concat();
    let name: String = name.chars().map(|it| if dice.one_in(3) { it.to_ascii_uppercase() } else { it }).collect();
    if dice.one_in(2) { name } else { [&dice.noise(), dice.word(r"/ \"), &name].concat() }
}

fn line(grammar: &Grammar, options: &[&str]) -> Vec<String> {
    grammar.start.split(' ').chain(options.iter().flat_map(|option| option.split(','))).map(str::to_owned).collect()
}

fn is_read(trial: &mut Trial, line: &[String]) -> bool {
    trial.input = format!("{line:?}");
    only_reads(&line[0], &line[1..])
}

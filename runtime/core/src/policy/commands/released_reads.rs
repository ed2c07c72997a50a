//! Recognises the calls of `wc`, `findstr` and `tasklist` that `only_reads` accepts.

/// With `--files0-from`, `wc` reads files that the command line does not name.
pub(super) fn wc(args: &[String]) -> bool {
    !args.iter().take_while(|arg| *arg != "--").any(|arg| is_abbreviation_of(arg, "files0-from"))
}

/// So does `findstr` with `/D:` or `/F:`. Its switches can be grouped, as in `/SF:list`.
pub(super) fn findstr(args: &[String]) -> bool {
    !windows_switches(args).any(|switch| switch.split_once(':').is_some_and(|(group, _)| group.contains(['d', 'f'])))
}

/// The switches `/S`, `/U` and `/P` connect to another machine.
pub(super) fn tasklist(args: &[String]) -> bool {
    !windows_switches(args).any(|switch| matches!(switch.split(':').next(), Some("s" | "u" | "p")))
}

/// Windows programs begin a switch with `/` or `-`, and ignore its case.
fn windows_switches(args: &[String]) -> impl Iterator<Item = String> {
    args.iter().filter_map(|arg| arg.strip_prefix(['/', '-'])).map(str::to_ascii_lowercase)
}

/// Whether `arg` is `--long_option` or any shortening of it, with or without a value.
fn is_abbreviation_of(arg: &str, long_option: &str) -> bool {
    let spelt = arg.strip_prefix("--").and_then(|option| option.split('=').next());
    spelt.is_some_and(|spelt| !spelt.is_empty() && long_option.starts_with(spelt))
}

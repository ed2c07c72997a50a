//! Reads the arguments of `tar` and of the compressors.

use super::{addresses, prelude::*};
use crate::policy::commands::programs::{description::describe, row::SEND};

pub(in super::super) fn read_tar(arguments: &Arguments<'_>, description: &mut Description) {
    // The first argument may be a group of options without its dash, as in `tar czf`.
    if let Some((first, rest)) = arguments.words.split_first()
        && first.as_literal().is_some_and(|text| !text.is_empty() && text.chars().all(char::is_alphabetic))
    {
        let mut rest = rest.iter().cloned();
        let mut words = Vec::new();
        for letter in first.text.chars() {
            let name = format!("-{letter}");
            let takes_value = arguments.row.option(&name).is_some_and(|option| option.value.is_some());
            words.push(Word::literal(name));
            if takes_value {
                words.extend(rest.next());
            }
        }
        words.extend(rest);
        description.call = describe(&Arguments::parse(arguments.row, &words));
        return;
    }

    let packs = arguments.has("-A -c -r -u --append --concatenate --create --delete --update");
    for archive in arguments.values("-f --file") {
        if addresses::is_remote_path(archive) && !arguments.has("--force-local") {
            description.raise(if packs { SEND } else { Reach::Network });
            description.add_host(addresses::host_of(archive));
        } else {
            description.add_path(archive, if packs { PathAction::Write } else { PathAction::Read });
        }
    }
    read_members(arguments, packs, description);
    for script in arguments.values("--checkpoint-action").filter_map(|action| action.after("exec=")) {
        description.add_helper(&script);
    }
}

/// Adds the files that `tar` packs or unpacks.
fn read_members(arguments: &Arguments<'_>, packs: bool, description: &mut Description) {
    let folder = arguments.values("-C --directory").fold(Word::literal("."), |outer, inner| outer.join(inner));
    let members: Vec<_> = arguments.operand_words().map(|member| folder.join(member)).collect();
    let unpacks = arguments.has("-x --extract --get") && !arguments.has("-O --to-stdout");
    let removes = arguments.has("--remove-files");
    for member in &members {
        if packs {
            description.add_path_use(member, PathAction::Read, true);
        } else if unpacks {
            description.add_path_use(member, PathAction::Write, true);
        }
        if removes {
            description.add_path_use(member, PathAction::Delete, true);
        }
    }
    if unpacks && members.is_empty() {
        description.add_path(&folder, PathAction::Write);
    }
}

/// A compressor replaces its file, unless it prints the result or only checks the file.
pub(in super::super) fn read_compressor(arguments: &Arguments<'_>, description: &mut Description) {
    if !arguments.has("-c -l -o -t --list --stdout --test --to-stdout") {
        for file in arguments.operand_words() {
            description.add_operand_path(file, PathAction::Write);
        }
    }
}

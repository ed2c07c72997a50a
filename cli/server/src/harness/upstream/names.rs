//! The names under which other servers' tools are listed.
//!
//! Model providers take 64 of `[a-zA-Z0-9_-]`, and an app first puts its own prefix on each name. A name that does not
//! fit gets an alias, which depends on its server and its real name and so is the same in every process.

use std::collections::HashSet;

use melra_core::policy::upstream::SEPARATOR;
use sha2::{Digest, Sha256};

/// The prefix is Claude Code's and Codex's.
const LONGEST_NAME: usize = 64 - "mcp__melra__".len();
const LONGEST_ALIAS_PREFIX: usize = 24;
const HASH_DIGITS: usize = 8;

/// One for each of `tools`, which all differ, in their order.
pub(super) fn listed_names(server: &str, tools: &[&str]) -> Vec<String> {
    let mut names: Vec<_> = tools.iter().map(|tool| format!("{server}{SEPARATOR}{tool}")).collect();
    // An alias gives way to a real name.
    let mut taken: HashSet<_> = names.iter().cloned().collect();
    let mut unfit: Vec<_> = tools.iter().zip(&mut names).filter(|(_, name)| !fits(name)).collect();
    // Two aliases that collide are told apart in the same way whatever the server's order.
    unfit.sort_unstable();
    for (tool, name) in unfit {
        let mut attempt = 0;
        while taken.contains(name) {
            *name = alias(server, tool, attempt);
            attempt += 1;
        }
        taken.insert(name.clone());
    }
    names
}

/// What stands for `server` in its tools' aliases.
pub(super) fn alias_prefix(server: &str) -> String {
    if server.len() <= LONGEST_ALIAS_PREFIX {
        return server.into();
    }
    let kept = LONGEST_ALIAS_PREFIX - HASH_DIGITS - 1;
    format!("{server:.kept$}-{}", short_hash(server))
}

/// False for a name that is certainly a real one, which can then be called without asking for a list.
pub(super) fn may_be_alias(name: &str) -> bool {
    let ending = name.rsplit('_').next().unwrap_or_default();
    fits(name) && ending.len() == HASH_DIGITS && ending.bytes().all(|byte| byte.is_ascii_hexdigit())
}

fn fits(name: &str) -> bool {
    name.len() <= LONGEST_NAME && name.chars().all(is_allowed)
}

fn is_allowed(character: char) -> bool {
    character.is_ascii_alphanumeric() || matches!(character, '_' | '-')
}

fn alias(server: &str, tool: &str, attempt: u32) -> String {
    let plain: String = tool.chars().map(|character| if is_allowed(character) { character } else { '_' }).collect();
    let readable = format!("{}{SEPARATOR}{plain}", alias_prefix(server));
    let kept = LONGEST_NAME - HASH_DIGITS - 1;
    format!("{readable:.kept$}_{}", short_hash(&format!("{attempt}/{server}/{tool}")))
}

fn short_hash(text: &str) -> String {
    format!("{:.HASH_DIGITS$}", hex::encode(Sha256::digest(text)))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// People put these names in their apps' lists of allowed tools, so they must never change.
    #[test]
    fn an_alias_depends_only_on_its_server_and_tool() {
        assert_eq!(listed_names("office", &["notes.search"]), ["office__notes_search_5dc81ae2"]);
        assert_eq!(listed_names("office", &["notes_search", "notes.search"])[1], "office__notes_search_5dc81ae2");
    }

    #[test]
    fn all_names_fit_and_differ_and_one_that_fits_is_kept() {
        let longest = "x".repeat(49);
        let too_long = ["a", "b"].map(|last| format!("{longest}{last}"));
        let like_an_alias = alias("s", "a.b", 0).replace("s__", "");
        let tools = ["a_b", &longest, &like_an_alias, "a.b", "a/b", "a b", "検索", "追加", &too_long[0], &too_long[1]];
        for server in ["s".to_owned(), "s".repeat(64)] {
            let names = listed_names(&server, &tools);
            assert!(names.iter().all(|name| fits(name)), "{names:?}");
            assert_eq!(names.iter().collect::<HashSet<_>>().len(), tools.len());
            assert!(names[3..].iter().all(|name| may_be_alias(name) && name.starts_with(&alias_prefix(&server))));
        }
        assert_eq!(listed_names("s", &tools)[..3], [0, 1, 2].map(|index| format!("s__{}", tools[index])));
    }
}

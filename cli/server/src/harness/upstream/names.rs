//! Chooses the names under which the tools of upstream servers are listed.
//!
//! Model providers accept names of up to 64 characters from `[a-zA-Z0-9_-]`, and an app first puts its own prefix on
//! each. A name that does not fit gets an alias. An alias depends only on the server and the tool's real name, so it is
//! the same in every process.

use std::collections::HashSet;

use melra_core::policy::upstream::TOOL_NAME_SEPARATOR;
use sha2::{Digest, Sha256};

/// The longest name that leaves room for the prefix which Claude Code and Codex add.
const MAX_NAME_LEN: usize = 64 - "mcp__melra__".len();
/// The most characters of an alias that may stand for the server.
const MAX_ALIAS_PREFIX_LEN: usize = 24;
const HASH_DIGITS: usize = 8;

/// Returns the listed name of each of a server's `tools`, in their order. The real names must all differ.
pub(super) fn listed_names(server: &str, tools: &[&str]) -> Vec<String> {
    let mut names: Vec<_> = tools.iter().map(|tool| format!("{server}{TOOL_NAME_SEPARATOR}{tool}")).collect();
    // Real names are taken first, so that no alias can displace one.
    let mut taken: HashSet<_> = names.iter().cloned().collect();
    let mut needing_alias: Vec<_> = tools.iter().zip(&mut names).filter(|(_, name)| !is_valid_name(name)).collect();
    // Sorting resolves a collision between two aliases in the same way, whatever order the server lists them in.
    needing_alias.sort_unstable();
    for (tool, name) in needing_alias {
        let mut attempt = 0;
        while taken.contains(name) {
            *name = alias(server, tool, attempt);
            attempt += 1;
        }
        taken.insert(name.clone());
    }
    names
}

/// Returns what stands for `server` in its tools' aliases: its name, or for a long name its start and a hash.
pub(super) fn alias_prefix(server: &str) -> String {
    if server.len() <= MAX_ALIAS_PREFIX_LEN {
        return server.into();
    }
    let kept_len = MAX_ALIAS_PREFIX_LEN - HASH_DIGITS - 1;
    format!("{server:.kept_len$}-{}", short_hash(server))
}

/// Returns false for a name that is certainly a real one, which can then be called without asking for a list.
pub(super) fn may_be_alias(name: &str) -> bool {
    let last_part = name.rsplit('_').next().unwrap_or_default();
    is_valid_name(name) && last_part.len() == HASH_DIGITS && last_part.bytes().all(|byte| byte.is_ascii_hexdigit())
}

fn is_valid_name(name: &str) -> bool {
    name.len() <= MAX_NAME_LEN && name.chars().all(is_allowed_character)
}

fn is_allowed_character(character: char) -> bool {
    character.is_ascii_alphanumeric() || matches!(character, '_' | '-')
}

/// Builds an alias from as much of the real name as fits, and a hash. Each `attempt` gives a different hash.
fn alias(server: &str, tool: &str, attempt: u32) -> String {
    let sanitized: String =
        tool.chars().map(|character| if is_allowed_character(character) { character } else { '_' }).collect();
    let readable = format!("{}{TOOL_NAME_SEPARATOR}{sanitized}", alias_prefix(server));
    let kept_len = MAX_NAME_LEN - HASH_DIGITS - 1;
    format!("{readable:.kept_len$}_{}", short_hash(&format!("{attempt}/{server}/{tool}")))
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
        // With the prefix `s__`, this name is exactly `MAX_NAME_LEN` long.
        let longest = "x".repeat(49);
        let too_long = ["a", "b"].map(|last| format!("{longest}{last}"));
        let like_an_alias = alias("s", "a.b", 0).replace("s__", "");
        let tools = ["a_b", &longest, &like_an_alias, "a.b", "a/b", "a b", "検索", "追加", &too_long[0], &too_long[1]];
        for server in ["s".to_owned(), "s".repeat(64)] {
            let names = listed_names(&server, &tools);
            assert!(names.iter().all(|name| is_valid_name(name)), "{names:?}");
            assert_eq!(names.iter().collect::<HashSet<_>>().len(), tools.len());
            assert!(names[3..].iter().all(|name| may_be_alias(name) && name.starts_with(&alias_prefix(&server))));
        }
        assert_eq!(listed_names("s", &tools)[..3], [0, 1, 2].map(|index| format!("s__{}", tools[index])));
    }
}

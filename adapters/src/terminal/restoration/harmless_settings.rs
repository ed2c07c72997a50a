//! Tells the settings of git that run no code from all the rest.

use crate::terminal::repository::git_config::GitSetting;

/// The harmless names of each section, with spaces between them. Any setting that is not here may run code.
const HARMLESS_NAMES: [(&str, &str); 22] = [
    ("advice", "detachedhead"),
    ("author", "name email"),
    ("branch", "remote pushremote merge rebase description autosetupmerge autosetuprebase sort vscode-merge-base"),
    ("color", "ui"),
    ("commit", "gpgsign verbose"),
    ("committer", "name email"),
    (
        "core",
        "repositoryformatversion filemode bare logallrefupdates ignorecase precomposeunicode symlinks autocrlf eol \
         safecrlf quotepath abbrev sparsecheckout sparsecheckoutcone untrackedcache commentchar",
    ),
    ("diff", "algorithm renames"),
    ("extensions", "objectformat refstorage worktreeconfig relativeworktrees partialclone"),
    ("fetch", "prune prunetags"),
    ("gc", "auto"),
    ("index", "sparse version"),
    ("init", "defaultbranch"),
    ("lfs", "repositoryformatversion"),
    ("merge", "ff conflictstyle"),
    ("pull", "ff rebase"),
    ("push", "default autosetupremote followtags"),
    ("rebase", "autostash autosquash"),
    ("remote", "url pushurl fetch tagopt prune promisor partialclonefilter pushdefault"),
    ("submodule", "url active branch"),
    ("tag", "gpgsign sort"),
    ("user", "name email"),
];

pub(super) fn is_harmless(setting: &GitSetting) -> bool {
    let Some((section, names)) = HARMLESS_NAMES.iter().find(|(section, _)| *section == setting.section) else {
        return false;
    };
    let may_be_url = matches!(*section, "remote" | "submodule" | "branch") && setting.name != "description";
    let runs_helper = may_be_url && setting.value.as_deref().is_some_and(names_remote_helper);
    names.split_ascii_whitespace().any(|name| name == setting.name) && !runs_helper
}

/// Whether `url` has the form `<helper>::<address>`, with which git runs a program such as `git-remote-ext`.
fn names_remote_helper(url: &str) -> bool {
    url.split_once("::").is_some_and(|(helper, _)| !helper.contains(['/', '[']))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::terminal::repository::git_config::parse;

    #[test]
    fn a_setting_is_harmless_only_if_it_is_known_to_be() {
        let cases = [
            ("[user] Name = A", true),
            ("[branch \"x\"] merge = refs/heads/x", true),
            ("[remote \"a\"] url = ssh://[::1]/a", true),
            ("[remote \"a\"] url = ext::sh -c x", false),
            ("[branch \"x\"] remote = ext::x", false),
            ("[remote \"a\"] uploadpack = x", false),
            ("[submodule \"a\"] update = !x", false),
            ("[core] fsmonitor = x", false),
            ("[diff \"a\"] textconv = x", false),
            ("[include] path = x", false),
            ("[unknown] name = x", false),
        ];
        for (line, expected) in cases {
            assert_eq!(is_harmless(&parse(line.as_bytes()).unwrap()[0]), expected, "{line}");
        }
    }
}

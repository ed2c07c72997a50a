//! Reads the settings with which an agent app is started.

use super::prelude::*;

/// A child agent whose hooks are off would act unseen. Codex turns them off as a feature, in two ways.
pub(in super::super) fn read_disabled_hooks(arguments: &Arguments<'_>, description: &mut Description) {
    let next_words = arguments.words.iter().skip(1).map(|word| word.text.as_str()).chain([""]);
    for (word, next) in arguments.words.iter().zip(next_words) {
        let (option, value) = word.text.split_once('=').unwrap_or((&word.text, next));
        let key = value.split('=').next().unwrap_or_default().trim();
        let names_hooks = key.split(['.', '_', ',']).any(|part| part == "hooks") || key == "features";
        // For Claude Code, `-c` takes no value, and a prompt may follow it.
        let turns_off = option == "--disable" || list_contains("-c --config", option) && value.contains('=');
        if turns_off && names_hooks {
            description.raise(Reach::Settings);
        }
    }
}

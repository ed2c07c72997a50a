//! Reads the options of Docker and `kubectl` that hold several fields.

use super::{addresses::is_remote_path, prelude::*};
use crate::policy::commands::{call::Mount, programs::row::PUBLISH};

/// A container that can write to one of these has the run of this machine or of the user's home.
const MACHINE_FOLDERS: &str = "~ /boot /dev /etc /home /root /usr /var /Users";

/// The value of `key` in a list such as `type=bind,src=a`.
fn field(list: &Word, key: &str) -> Option<Word> {
    let value = list.text.split(',').find_map(|field| field.strip_prefix(key)?.strip_prefix('='))?;
    Some(list.part(value))
}

pub(in super::super) fn read_build(arguments: &Arguments<'_>, description: &mut Description) {
    for output in arguments.values("-o --output") {
        if field(output, "push").is_some() || field(output, "type").is_some_and(|kind| kind.text == "registry") {
            description.raise(PUBLISH);
        }
    }
    for file in arguments.values("--secret").filter_map(|secret| field(secret, "src").or(field(secret, "source"))) {
        description.add_path(&file, PathAction::Read);
    }
}

/// Reads `docker run` and its like, whose operands are an image or a container, and then a command.
pub(in super::super) fn read_run(arguments: &Arguments<'_>, description: &mut Description) {
    read_mounts(arguments, description);
    let mount_of = |volume: &Word| {
        let mut sides = volume.text.split(':');
        let source = volume.part(sides.next()?);
        let target = sides.next()?.trim_end_matches('/').to_owned();
        source.text.starts_with(['/', '~']).then_some(Mount { source, target })
    };
    let Some(image) = arguments.operand_words().next() else { return };
    let command: Vec<_> = arguments.words.iter().skip_while(|word| *word != image).skip(1).cloned().collect();
    if command.first().is_some_and(|program| !program.text.starts_with('-')) {
        let guessed = &mut description.call.guessed;
        guessed.commands.push(WrappedBody::Words(command));
        guessed.container_mounts = Some(arguments.values("-v --volume").filter_map(mount_of).collect());
    }
}

/// Mentions the files of this machine that a container is given.
fn read_mounts(arguments: &Arguments<'_>, description: &mut Description) {
    // This is all that is known of a word such as `$HOME:/a`.
    if arguments.values("-v --volume").any(|volume| volume.text == "/*") {
        description.mark_not_routine();
    }
    let volumes =
        arguments.values("-v --volume").filter_map(|volume| Some(volume.part(volume.text.split_once(':')?.0)));
    let mounts = arguments.values("--mount").filter_map(|mount| field(mount, "src").or(field(mount, "source")));
    // Any other source is the name of a volume.
    for source in volumes.chain(mounts).filter(|source| source.text.starts_with(['/', '.', '~'])) {
        description.add_path_use(&source, PathAction::Mention, true);
        let path = source.text.trim_end_matches('/');
        if path.is_empty() || list_contains(MACHINE_FOLDERS, path) || path.ends_with("docker.sock") {
            description.mark_not_routine();
        }
    }
}

/// Reads `docker cp`, one side of which is a path of this machine.
pub(in super::super) fn read_copy(arguments: &Arguments<'_>, description: &mut Description) {
    let [source, destination] = &arguments.operands[..] else { return };
    if is_remote_path(&source.word) {
        description.add_path(&destination.word, PathAction::Write);
    } else {
        description.add_path_use(&source.word, PathAction::Read, true);
    }
}

pub(in super::super) fn read_kubectl(arguments: &Arguments<'_>, description: &mut Description) {
    for source in arguments.values("--from-file") {
        let file = source.text.split_once('=').map_or(source.clone(), |(_, file)| source.part(file));
        description.add_path(&file, PathAction::Read);
    }
    let gets = arguments.subcommands.last().is_some_and(|subcommand| subcommand.word.text == "get");
    let names_secrets = arguments.operand_words().next().is_some_and(|kind| kind.text.starts_with("secret"));
    let shows_content = arguments.values("-o --output").any(|format| !list_contains("name wide", &format.text));
    description.call.prints_secret |= gets && names_secrets && shows_content;
}

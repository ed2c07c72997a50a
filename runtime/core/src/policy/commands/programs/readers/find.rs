//! Reads the expression of `find`, and the command of `fd`.

use super::{prelude::*, search::is_name_glob, wrappers::replace_marker};

/// The options that GNU or BSD `find` takes before its starting folders.
const LEADING_OPTIONS: &str = "-- -d -E -H -L -O0 -O1 -O2 -O3 -P -s -X -x";
/// The parts of an expression that take no value and change nothing.
const PLAIN_PARTS: &str = "! -a -and -not -daystart -depth -empty -executable -false -follow -help \
    -ignore_readdir_race -ls -mount -nogroup -noleaf -nouser -nowarn -print -print0 -prune -quit -readable -true \
    -version -writable -xdev --help --version";
/// The parts that take one value and change nothing.
const PARTS_WITH_VALUE: &str = "-amin -anewer -atime -cmin -cnewer -ctime -fstype -gid -group -ilname -iname -inum \
    -ipath -iregex -iwholename -links -lname -maxdepth -mindepth -mmin -mtime -name -newer -newerat -newerct -newermt \
    -path -perm -printf -regex -regextype -samefile -size -type -uid -used -user -wholename -xtype";
/// The most globs that stand for the files of one action. Past it, the starting folders stand for them.
const MAX_GLOBS: usize = 16;
/// The most times that the globs are written into one command. A further `{}` is a word that is not known.
const MAX_MARKERS: usize = 4;

/// What the tests so far say about the names of the files that reach an action.
#[derive(Default)]
struct NameTests {
    /// A glob for each alternative that tests the name.
    globs: Vec<Word>,
    current_has_name: bool,
    /// Whether some file could pass with a name that fits none of `globs`.
    is_open: bool,
}

impl NameTests {
    /// The globs that cover every file that passes, or `None` if any file below `roots` might.
    fn globs_below(&self, roots: &[Word]) -> Option<Vec<Word>> {
        if self.is_open || !self.current_has_name || self.globs.len() * roots.len() > MAX_GLOBS {
            return None;
        }
        let below = |root: &Word| self.globs.iter().map(|glob| root.join(glob)).collect::<Vec<_>>();
        Some(roots.iter().flat_map(below).collect())
    }
}

pub(in super::super) fn read_find(arguments: &Arguments<'_>, description: &mut Description) {
    let mut words = arguments.words.iter().skip_while(|word| list_contains(LEADING_OPTIONS, &word.text)).peekable();
    let mut roots = Vec::new();
    while let Some(root) = words.next_if(|word| !word.text.starts_with('-') && !list_contains("( !", &word.text)) {
        if root.has_unknown_start() {
            description.raise(Reach::Files);
        }
        roots.push(root.clone());
    }
    if roots.is_empty() {
        roots.push(Word::literal("."));
    }
    for root in &roots {
        description.add_path_use(root, PathAction::List, true);
    }

    let mut names = NameTests::default();
    let mut has_deleted_all = false;
    let mut previous = "";
    let mut leaves_out_folders = false;
    let mut depth = 0_usize;
    while let Some(word) = words.next() {
        let part = word.as_literal().unwrap_or_default();
        let is_negated = matches!(previous, "!" | "-not");
        leaves_out_folders |= part == "-prune" || is_negated && list_contains("-path -ipath -wholename", part);
        match part {
            "-name" | "-iname" if !is_negated => {
                let name = words.next().filter(|name| is_name_glob(name));
                names.current_has_name |= name.is_some();
                names.globs.extend(name.map(|name| glob_of_name(&name.text, part == "-iname")));
            }
            // An action applies only to its own alternative.
            "-o" | "-or" | "," if depth == 0 => names = NameTests::default(),
            "-o" | "-or" | "," => names.is_open |= !std::mem::take(&mut names.current_has_name),
            "(" => {
                depth += 1;
                names.is_open |= is_negated && !names.current_has_name;
            }
            ")" => depth = depth.saturating_sub(1),
            "-delete" if has_deleted_all => {}
            "-delete" => has_deleted_all = add_deleted(&names, &roots, description),
            "-exec" | "-execdir" | "-ok" | "-okdir" => {
                let mut command: Vec<Word> = Vec::new();
                for word in words.by_ref() {
                    if word.text == ";" || word.text == "+" && command.last().is_some_and(|last| last.text == "{}") {
                        break;
                    }
                    // A word that is not known could be the `;`, and so make actions of the words after it.
                    if word.has_unknown_start() {
                        description.raise(Reach::Files);
                    }
                    command.push(word.clone());
                }
                // No glob says which folders are left out, and one that took them in would be denied by their rules.
                let found = if leaves_out_folders && roots.iter().all(|root| root.text == ".") {
                    vec![Word::literal("./").followed_by("", &Word::unknown())]
                } else {
                    names.globs_below(&roots).unwrap_or_else(|| everything_below(&roots))
                };
                wrap_with_files(&command, &found, description);
            }
            "-fls" | "-fprint" | "-fprint0" | "-fprintf" => {
                description.raise(Reach::Files);
                if let Some(file) = words.next() {
                    description.add_path(file, PathAction::Write);
                }
            }
            _ if list_contains(PARTS_WITH_VALUE, part) => _ = words.next(),
            _ if list_contains(PLAIN_PARTS, part) => {}
            _ => description.raise(Reach::Files),
        }
        previous = part;
    }
}

/// The glob for the files at any depth whose name fits `pattern`.
fn glob_of_name(pattern: &str, ignores_case: bool) -> Word {
    if !ignores_case {
        return Word::glob(format!("**/{pattern}"));
    }
    if pattern.contains(['[', '\\']) || !pattern.is_ascii() {
        return Word::glob("**/*");
    }
    let in_either_case = |letter: char| match (letter.to_ascii_lowercase(), letter.to_ascii_uppercase()) {
        (lower, upper) if lower != upper => format!("[{lower}{upper}]"),
        _ => letter.to_string(),
    };
    Word::glob(format!("**/{}", pattern.chars().map(in_either_case).collect::<String>()))
}

/// Adds what `-delete` deletes. Returns whether that may be everything below `roots`.
fn add_deleted(names: &NameTests, roots: &[Word], description: &mut Description) -> bool {
    let globs = names.globs_below(roots);
    for path in globs.as_deref().unwrap_or(roots) {
        description.add_path_use(path, PathAction::Delete, globs.is_none());
    }
    globs.is_none()
}

fn everything_below(roots: &[Word]) -> Vec<Word> {
    if roots.len() > MAX_GLOBS {
        return vec![Word::unknown()];
    }
    roots.iter().map(|root| root.join(&Word::glob("**/*"))).collect()
}

/// Wraps `command`, with the `found` files in place of each `{}`.
fn wrap_with_files(command: &[Word], found: &[Word], description: &mut Description) {
    let mut words = Vec::new();
    let mut marker_count = 0;
    for word in command {
        let suffix = word.after("{}").filter(|suffix| !suffix.text.contains("{}") && marker_count < MAX_MARKERS);
        if let Some(suffix) = suffix {
            marker_count += 1;
            words.extend(found.iter().map(|file| file.followed_by("", &suffix)));
        } else {
            words.push(replace_marker(word, "{}"));
        }
    }
    if !words.is_empty() {
        description.wrap(WrappedBody::Words(words));
    }
}

pub(in super::super) fn read_fd(arguments: &Arguments<'_>, description: &mut Description) {
    let Some(command) = arguments.commands.first() else { return };
    let root = arguments.operand_words().nth(1).cloned().unwrap_or(Word::literal("."));
    let extensions: Vec<_> = arguments.values("-e --extension").collect();
    let name = match extensions[..] {
        [extension] => format!("**/*.{extension}"),
        _ => "**/*".to_owned(),
    };

    let mut command: Vec<_> = command.iter().take_while(|word| word.text != ";").cloned().collect();
    // Further options, and further commands, may follow the `;`.
    if arguments.words.iter().rev().skip(1).any(|word| word.text == ";") {
        description.mark_running_code();
    }
    if !command.iter().any(|word| word.text.contains('{')) {
        command.push(Word::literal("{}"));
    }
    description.call.wrapped.clear();
    wrap_with_files(&command, &[root.followed_by("/", &Word::glob(name))], description);
}

//! Reads and writes git's configuration files.
//!
//! Whether a file is safe is judged from what is read here, so anything that git might read differently is refused.

use std::{env, fmt::Write, iter::Peekable, str::Chars};

use crate::terminal::paths;

/// The user's own configuration files, from the home folder. The first outranks the second.
const USER_FILES: [&str; 2] = [".gitconfig", ".config/git/config"];
const MAX_USER_FILE_BYTES: u64 = 1024 * 1024;

/// One line of a configuration file. `section` and `name` are in lower case, as git ignores their case.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(crate) struct GitSetting {
    pub(crate) section: String,
    pub(crate) subsection: Option<String>,
    pub(crate) name: String,
    /// A name without a value means `true`.
    pub(crate) value: Option<String>,
}

impl GitSetting {
    /// Returns the value, if this is the setting `section.name`.
    pub(crate) fn value_of(&self, section: &str, name: &str) -> Option<&str> {
        if self.section == section && self.name == name { self.value.as_deref() } else { None }
    }
}

/// Returns the value of `section.name` in the user's own configuration, whose includes are not followed. Blocks on the
/// file system.
pub(crate) fn user_setting(section: &str, name: &str) -> Option<String> {
    let home = env::home_dir()?;
    USER_FILES.iter().find_map(|file| {
        let settings = parse(&paths::read_start(&home.join(file), MAX_USER_FILE_BYTES).ok()?)?;
        settings.iter().rev().find_map(|setting| setting.value_of(section, name)).map(str::to_owned)
    })
}

type Text<'a> = Peekable<Chars<'a>>;

/// Returns the settings in their order, or `None` if the file is not well formed.
pub(crate) fn parse(bytes: &[u8]) -> Option<Vec<GitSetting>> {
    let text = str::from_utf8(bytes).ok()?.replace("\r\n", "\n");
    if text.contains(|character: char| character.is_ascii_control() && !matches!(character, '\t' | '\n')) {
        return None;
    }

    let mut text = text.strip_prefix('\u{feff}').unwrap_or(&text).chars().peekable();
    let mut header = None;
    let mut settings = Vec::new();
    while let Some(&next) = text.peek() {
        match next {
            ' ' | '\t' | '\n' => drop(text.next()),
            '#' | ';' => skip_line(&mut text),
            '[' => header = Some(read_header(&mut text)?),
            _ if next.is_ascii_alphabetic() => {
                let (section, subsection) = header.clone()?;
                let name = read_name(&mut text, &['-']);
                skip_blanks(&mut text);
                let value = match text.next() {
                    None | Some('\n') => None,
                    Some('=') => Some(read_value(&mut text)?),
                    Some(_) => return None,
                };
                settings.push(GitSetting { section, subsection, name, value });
            }
            _ => return None,
        }
    }
    Some(settings)
}

fn read_header(text: &mut Text<'_>) -> Option<(String, Option<String>)> {
    text.next_if_eq(&'[')?;
    let section = read_name(text, &['-', '.']);
    if text.next_if_eq(&']').is_some() {
        return Some((section, None));
    }

    skip_blanks(text);
    text.next_if_eq(&'"')?;
    let mut subsection = String::new();
    loop {
        match text.next_if(|next| *next != '\n')? {
            '"' => break,
            '\\' => subsection.push(text.next_if(|next| *next != '\n')?),
            other => subsection.push(other),
        }
    }
    text.next_if_eq(&']')?;
    Some((section, Some(subsection)))
}

fn read_name(text: &mut Text<'_>, punctuation: &[char]) -> String {
    let mut name = String::new();
    while let Some(next) = text.next_if(|next| next.is_ascii_alphanumeric() || punctuation.contains(next)) {
        name.push(next.to_ascii_lowercase());
    }
    name
}

fn read_value(text: &mut Text<'_>) -> Option<String> {
    skip_blanks(text);
    let mut value = String::new();
    let mut length_without_trailing_blanks = 0;
    let mut is_quoted = false;
    while let Some(next) = text.next_if(|next| *next != '\n') {
        match next {
            ' ' | '\t' if !is_quoted => {
                if !value.is_empty() {
                    value.push(next);
                }
                continue;
            }
            '#' | ';' if !is_quoted => {
                skip_line(text);
                break;
            }
            '"' => is_quoted = !is_quoted,
            '\\' => match text.next()? {
                '\n' => {}
                'n' => value.push('\n'),
                't' => value.push('\t'),
                escaped @ ('\\' | '"') => value.push(escaped),
                _ => return None,
            },
            other => value.push(other),
        }
        length_without_trailing_blanks = value.len();
    }
    value.truncate(length_without_trailing_blanks);
    if is_quoted { None } else { Some(value) }
}

fn skip_blanks(text: &mut Text<'_>) {
    while text.next_if(|next| matches!(next, ' ' | '\t')).is_some() {}
}

fn skip_line(text: &mut Text<'_>) {
    while text.next_if(|next| *next != '\n').is_some() {}
}

/// Writes `settings` as a configuration file.
pub(crate) fn render<'a>(settings: impl IntoIterator<Item = &'a GitSetting>) -> String {
    let escape = |text: &str| text.replace('\\', "\\\\").replace('"', "\\\"");
    let mut file = String::new();
    let mut last_header = None;
    for GitSetting { section, subsection, name, value } in settings {
        // Writing to a string cannot fail.
        if last_header != Some((section, subsection)) {
            let _ = match subsection {
                Some(subsection) => writeln!(file, "[{section} \"{}\"]", escape(subsection)),
                None => writeln!(file, "[{section}]"),
            };
            last_header = Some((section, subsection));
        }
        let _ = match value {
            Some(value) => writeln!(file, "\t{name} = \"{}\"", escape(value).replace('\n', "\\n")),
            None => writeln!(file, "\t{name}"),
        };
    }
    file
}

#[cfg(test)]
mod tests {
    use std::{fs, process::Command};

    use super::*;

    /// Returns what `git config --null --list` prints for a file, or `None` if git refuses it.
    fn listed_by_git(text: &str) -> Option<String> {
        let file = tempfile::NamedTempFile::new().unwrap();
        fs::write(&file, text).unwrap();
        let output = Command::new("git").args(["config", "--null", "--list", "--file"]).arg(file.path()).output();
        let output = output.unwrap();
        output.status.success().then(|| String::from_utf8(output.stdout).unwrap())
    }

    fn listed(settings: &[GitSetting]) -> String {
        let line = |GitSetting { section, subsection, name, value }: &GitSetting| {
            let subsection = subsection.as_ref().map(|text| format!(".{text}")).unwrap_or_default();
            let value = value.as_ref().map(|text| format!("\n{text}")).unwrap_or_default();
            format!("{section}{subsection}.{name}{value}\0")
        };
        settings.iter().map(line).collect()
    }

    #[test]
    fn a_file_is_read_and_written_as_git_reads_it() {
        let files = [
            "[core]\n\tbare = false\n[remote \"Origin\"]\n\turl = ../a b  # note\n",
            "\u{feff}[User] Name = A [core] pager = x\r\n[core]fsmonitor",
            "[user]\nname = a \\\n[core]\nemail = \" ; \\\"\\n\\\\\" ; note \\\n[alias] x = !y",
            "[branch \"a\\\"] \\b\"] remote=\n# [core] \\\n[a.B]\nc = 1",
        ];
        for file in files {
            let settings = parse(file.as_bytes()).unwrap();
            assert_eq!(Some(listed(&settings)), listed_by_git(file), "{file}");
            assert_eq!(Some(listed(&settings)), listed_by_git(&render(&settings)), "{file}");
        }
    }

    #[test]
    fn an_unusual_file_is_refused() {
        let files =
            ["a = 1", "[a]\nb = \"c\nd = e\"", "[a \"b\0c\"]\nd", "[a]\nb = c\rd", "[a", "[a]\n1 = 2", "[a]\nb c"];
        for file in files {
            assert_eq!(parse(file.as_bytes()), None, "{file}");
        }
    }
}

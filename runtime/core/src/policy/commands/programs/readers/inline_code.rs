//! Finds the paths and the commands in code that is given on the command line, as with `python -c`.

use super::{
    addresses::{host_of, is_loopback, starts_with_dot_name},
    prelude::*,
};
use crate::policy::commands::call::{GuessedEffects, OutwardAction, PathUse};

// These are functions of Python, JavaScript, Ruby, Perl and PHP, by what they do with their first argument.
const RUNNING_FUNCTIONS: &str = "system popen Popen check_call check_output getoutput \
    execSync execFileSync spawnSync shell_exec passthru";
const DELETING_FUNCTIONS: &str = "rmtree os.remove removedirs unlink rmdir fs.rm rmSync rmdirSync unlinkSync rm_rf \
    rm_r File.delete Deno.remove";
const WRITING_FUNCTIONS: &str = "writeFile writeFileSync appendFile appendFileSync File.write file_put_contents \
    write_text write_bytes";
const READING_FUNCTIONS: &str = "open readFile readFileSync File.read file_get_contents read_text read_bytes";
const SENDING_FUNCTIONS: &str = "requests.post requests.put requests.patch requests.delete httpx.post httpx.put \
    httpx.patch httpx.delete axios.post axios.put axios.patch axios.delete";

/// A text in quotes, with the code on each side of it.
struct QuotedText<'a> {
    /// The code since the previous quoted text.
    before: &'a str,
    text: &'a str,
    after: &'a str,
}

/// Mentions each quoted text in `code` that is plainly a path.
pub(in super::super) fn add_quoted_paths(code: &Word, description: &mut Description) {
    let mut rest = code.text.as_str();
    while let Some(start) = rest.find(['\'', '"', '`']) {
        let (quote, after) = rest.split_at(start).1.split_at(1);
        let Some((quoted, remainder)) = after.split_once(quote) else { return };
        if is_plainly_a_path(quoted) {
            description.add_path(&code.part(quoted), PathAction::Mention);
        }
        rest = remainder;
    }
}

fn is_plainly_a_path(text: &str) -> bool {
    let is_absolute = text.strip_prefix('/').is_some_and(|rest| rest.starts_with(char::is_alphanumeric));
    (is_absolute || text.starts_with("~/") || starts_with_dot_name(text)) && !text.contains(char::is_whitespace)
}

/// Guesses what `code` does from the well-known functions that it calls with a quoted text.
pub(in crate::policy::commands) fn guess_effects(code: &Word, guessed: &mut GuessedEffects) {
    let mut texts = std::iter::successors(next_quoted_text(&code.text), |last| next_quoted_text(last.after)).peekable();
    // These names are too common to count unless the module that has them is in use.
    let starts_processes = code.text.contains("subprocess") || code.text.contains("child_process");
    while let Some(quoted) = texts.next() {
        let function = function_given(&quoted);
        let is_one_of = |names: &str| {
            let mut endings = function.match_indices('.').filter_map(|(dot, _)| function.get(dot + 1..));
            list_contains(names, function) || endings.any(|ending| list_contains(names, ending))
        };
        let argument = code.part(quoted.text);
        if is_one_of(RUNNING_FUNCTIONS) || starts_processes && is_one_of("call exec execFile run spawn") {
            let mut words = vec![argument.clone()];
            while let Some(next) =
                texts.next_if(|next| next.before.trim_matches([',', '[', '\\', ' ', '\n']).is_empty())
            {
                words.push(code.part(next.text));
            }
            guessed.commands.push(if words.len() > 1 {
                WrappedBody::Words(words)
            } else {
                WrappedBody::Script(argument)
            });
            continue;
        }
        let names_change =
            |next: &QuotedText<'_>| next.before.contains("method") && !list_contains("GET HEAD", next.text);
        let sends = is_one_of(SENDING_FUNCTIONS) || is_one_of("fetch") && texts.peek().is_some_and(names_change);
        if sends && quoted.text.contains("://") {
            let is_remote = host_of(&argument).is_some_and(|host| !is_loopback(&host));
            guessed.outward = guessed.outward.or(is_remote.then_some(OutwardAction::Send));
            continue;
        }

        let mode = texts.peek().filter(|next| matches!(next.before.trim_matches([')', ',', ' ']), "" | "mode="));
        let opens_to_write = is_one_of("open") && mode.is_some_and(|mode| mode.text.starts_with(['w', 'a', 'x']));
        let action = if is_one_of(DELETING_FUNCTIONS) {
            PathAction::Delete
        } else if is_one_of(WRITING_FUNCTIONS) || opens_to_write {
            PathAction::Write
        } else if is_one_of(READING_FUNCTIONS) {
            PathAction::Read
        } else {
            continue;
        };
        guessed.paths.push(PathUse { path: argument, action, is_recursive: action == PathAction::Delete });
    }
}

/// Finds the first quoted text that is not in a comment.
fn next_quoted_text(code: &str) -> Option<QuotedText<'_>> {
    let mut rest = code;
    loop {
        rest = rest.trim_start_matches(|letter| !matches!(letter, '\'' | '"' | '`' | '#' | '/'));
        if rest.starts_with('#') || rest.starts_with("//") {
            rest = rest.split_once('\n')?.1;
        } else if let Some(after_slash) = rest.strip_prefix('/') {
            rest = after_slash;
        } else {
            break;
        }
    }
    let quote = ["'''", "\"\"\"", "'", "\"", "`"].into_iter().find(|quote| rest.starts_with(quote))?;
    let inside = rest.strip_prefix(quote)?;
    let is_escaped = |text: &str| text.bytes().rev().take_while(|byte| *byte == b'\\').count() % 2 == 1;
    let (text, closing) =
        inside.match_indices(quote).map(|(end, _)| inside.split_at(end)).find(|(text, _)| !is_escaped(text))?;
    Some(QuotedText { before: code.strip_suffix(rest)?, text, after: closing.strip_prefix(quote)? })
}

/// The name of the function whose first argument is the quoted text, or an empty text if there is none.
fn function_given<'a>(quoted: &QuotedText<'a>) -> &'a str {
    let is_in_name = |letter: char| letter.is_alphanumeric() || matches!(letter, '_' | '.');
    // A list may open before the text, and the text may have a prefix, as in `f"a"`.
    let mut before = quoted.before.trim_end_matches(['f', 'r', 'b']).trim_end_matches(['[', '\\', ' ', '\n']);
    // Perl and Ruby need no parentheses.
    if before.ends_with(is_in_name) {
        return before.rsplit(|letter| !is_in_name(letter)).next().unwrap_or_default();
    }
    let mut name = "";
    while let Some(call) = before.strip_suffix('(') {
        before = call.trim_end_matches(is_in_name);
        name = call.strip_prefix(before).unwrap_or_default();
        // These only make a path of the text.
        if !name.ends_with("expanduser") && !name.ends_with("Path") {
            return name;
        }
    }
    // What is done with a `Path` follows it, as in `Path("a").unlink()`.
    let method = quoted.after.strip_prefix(").").filter(|_| name.ends_with("Path")).unwrap_or_default();
    let method = method.trim_start_matches("expanduser().");
    method.split(|letter| !is_in_name(letter)).next().unwrap_or_default()
}

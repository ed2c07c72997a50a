//! The table of programs, which says what a call of each does.

use super::{
    call::{Operand, PathAction, PathUse, ProgramCall, Reach},
    program::program_name,
    word::Word,
};

/// Describes the call that `words` make, which are a program and its arguments.
pub fn describe_call(words: &[Word]) -> ProgramCall {
    let (flags, operands): (Vec<_>, Vec<_>) = words.iter().skip(1).partition(|word| word.text.starts_with('-'));
    let mention = |word: &&Word| PathUse { path: (*word).clone(), action: PathAction::Mention, is_recursive: false };
    ProgramCall {
        program: words.first().and_then(Word::as_literal).map(program_name),
        paths: operands.iter().map(mention).collect(),
        operands: operands.into_iter().map(|word| Operand { word: word.clone(), may_be_option_value: false }).collect(),
        flags: flags.into_iter().map(Word::to_string).collect(),
        may_have_other_flags: false,
        subcommand_count: 0,
        reach: Reach::Files,
        runs_code: true,
        is_redefined: false,
        prints_secret: false,
        hosts: Vec::new(),
        wrapped: Vec::new(),
        code_source: None,
        downloads: false,
    }
}

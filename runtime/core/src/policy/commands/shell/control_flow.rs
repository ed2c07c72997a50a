//! Goes through a script's lists, pipelines and compound commands. Every branch is followed, since any may be taken.

use brush_parser::ast::{
    AndOr, AndOrList, BinaryPredicate, Command, CompoundCommand, CompoundList, CompoundListItem, ExtendedTestExpr,
    ForClauseCommand, FunctionDefinition, Pipeline, RedirectList, SeparatorOperator,
};

use super::{Result, ScriptReader, Stream, fields::Fields, redirections::Redirections, syntax};
use crate::policy::commands::{
    analysis::CommandPart,
    call::{ProgramCall, Reach},
    word::Word,
};

/// The body of a `for` is followed once for each value, if there are no more than this.
const MAX_UNROLLED_VALUES: usize = 8;
/// A `for` that stands in this many loops is not unrolled.
const MAX_UNROLLED_DEPTH: usize = 2;

impl ScriptReader {
    /// Follows a script whose first command reads `input`, and returns what the script prints.
    pub(super) fn follow_script(&mut self, script: &str, input: Stream) -> Result<Stream> {
        let program = syntax::parse(script)?;
        self.spend(script.len())?;
        let items = program.complete_commands.into_iter().flat_map(|list| list.0).collect();
        self.follow_list(&CompoundList(items), input)
    }

    pub(super) fn follow_list(&mut self, list: &CompoundList, mut input: Stream) -> Result<Stream> {
        let mut output = Stream::Empty;
        for CompoundListItem(commands, separator) in &list.0 {
            // Nobody knows how much of the input an earlier command has taken.
            let later_input = if input == Stream::Empty { Stream::Empty } else { Stream::Unknown };
            let own_input = std::mem::replace(&mut input, later_input);
            output = match separator {
                SeparatorOperator::Async => self.in_subshell(|reader| reader.follow_and_or(commands, own_input))?,
                SeparatorOperator::Sequence => self.follow_and_or(commands, own_input)?,
            };
        }
        Ok(if list.0.len() > 1 { Stream::Unknown } else { output })
    }

    /// In `a && b && c`, `c` runs after `b` has. Afterwards the shell may be as it was after any of them.
    fn follow_and_or(&mut self, list: &AndOrList, input: Stream) -> Result<Stream> {
        let later_input = if input == Stream::Empty { Stream::Empty } else { Stream::Unknown };
        let output = self.follow_pipeline(&list.first, input)?;
        if list.additional.is_empty() {
            return Ok(output);
        }
        let mut any_so_far = self.copy_state()?;
        for next in &list.additional {
            let (AndOr::And(pipeline) | AndOr::Or(pipeline)) = next;
            if let AndOr::Or(_) = next {
                self.state.merge(&any_so_far);
            }
            self.follow_pipeline(pipeline, later_input.clone())?;
            self.spend(self.state.size())?;
            any_so_far.merge(&self.state);
            if let AndOr::Or(_) = next {
                self.state.merge(&any_so_far);
            }
        }
        self.state = any_so_far;
        Ok(Stream::Unknown)
    }

    fn follow_pipeline(&mut self, pipeline: &Pipeline, mut stream: Stream) -> Result<Stream> {
        if let [only] = pipeline.seq.as_slice() {
            return self.follow_command(only, stream);
        }
        let first_part = self.parts.len();
        for command in &pipeline.seq {
            stream = self.in_subshell(|reader| reader.follow_command(command, stream))?;
        }
        self.guess_use_of_listed_names(first_part);
        Ok(stream)
    }

    fn follow_command(&mut self, command: &Command, input: Stream) -> Result<Stream> {
        match command {
            Command::Simple(simple) => return self.follow_simple_command(simple, input),
            Command::Compound(compound, redirections) => {
                let input = self.follow_outer_redirections(redirections.as_ref())?.unwrap_or(input);
                self.nested(|reader| reader.follow_compound(compound, input))?;
            }
            Command::Function(definition) => self.nested(|reader| reader.follow_function(definition))?,
            Command::ExtendedTest(test, redirections) => {
                self.follow_outer_redirections(redirections.as_ref())?;
                self.follow_test(&test.expr)?;
            }
        }
        Ok(Stream::Unknown)
    }

    /// Adds a part for the redirections of a compound command, and returns the input that they give it.
    fn follow_outer_redirections(&mut self, list: Option<&RedirectList>) -> Result<Option<Stream>> {
        let mut found = Redirections::default();
        for redirection in list.into_iter().flat_map(|list| &list.0) {
            self.follow_redirection(redirection, &mut found)?;
        }
        let input = found.input.take();
        if found.has_effect() {
            let mut call = ProgramCall::new(Reach::Read);
            found.add_to(&mut call);
            self.place_paths(&mut call)?;
            self.add_part(CommandPart::of_shell("a redirection", call))?;
        }
        Ok(input)
    }

    fn follow_compound(&mut self, compound: &CompoundCommand, input: Stream) -> Result<()> {
        let input = &if input == Stream::Empty { Stream::Empty } else { Stream::Unknown };
        let follow = |reader: &mut Self, list: &CompoundList| reader.follow_list(list, input.clone()).map(drop);
        match compound {
            CompoundCommand::BraceGroup(group) => follow(self, &group.list),
            CompoundCommand::Subshell(subshell) => self.in_subshell(|reader| follow(reader, &subshell.list)),
            CompoundCommand::Coprocess(coprocess) => {
                self.in_subshell(|reader| reader.follow_command(&coprocess.body, Stream::Unknown)).map(drop)
            }
            CompoundCommand::Arithmetic(arithmetic) => self.follow_arithmetic(&arithmetic.expr.value),
            CompoundCommand::IfClause(clause) => {
                follow(self, &clause.condition)?;
                self.perhaps(|reader| follow(reader, &clause.then))?;
                for branch in clause.elses.iter().flatten() {
                    self.perhaps(|reader| branch.condition.iter().try_for_each(|condition| follow(reader, condition)))?;
                    self.perhaps(|reader| follow(reader, &branch.body))?;
                }
                Ok(())
            }
            CompoundCommand::CaseClause(clause) => {
                self.expand_whole(&clause.value.value)?;
                for case in &clause.cases {
                    case.patterns.iter().try_for_each(|pattern| self.expand_whole(&pattern.value).map(drop))?;
                    self.perhaps(|reader| case.cmd.iter().try_for_each(|body| follow(reader, body)))?;
                }
                Ok(())
            }
            CompoundCommand::WhileClause(clause) | CompoundCommand::UntilClause(clause) => {
                self.follow_loop(|reader| follow(reader, &clause.0).and_then(|()| follow(reader, &clause.1.list)))
            }
            CompoundCommand::ArithmeticForClause(clause) => {
                let expressions = [&clause.initializer, &clause.condition, &clause.updater];
                expressions
                    .into_iter()
                    .flatten()
                    .try_for_each(|expression| self.follow_arithmetic(&expression.value))?;
                self.follow_loop(|reader| follow(reader, &clause.body.list))
            }
            CompoundCommand::ForClause(clause) => self.follow_for(clause, input),
        }
    }

    fn follow_for(&mut self, clause: &ForClauseCommand, input: &Stream) -> Result<()> {
        let first_part = self.parts.len();
        let mut values = Fields::default();
        for word in clause.values.iter().flatten() {
            self.expand_into(&word.value, &mut values)?;
        }
        let has_substitution = self.parts.len() > first_part;
        let is_unrolled = (1..=MAX_UNROLLED_VALUES).contains(&values.words.len())
            && !values.may_have_more
            && self.loop_depth < MAX_UNROLLED_DEPTH;
        let values = if is_unrolled { values.words } else { vec![Word::unknown()] };
        for value in values {
            self.follow_loop(|reader| {
                reader.assign(&clause.variable_name, value.clone());
                reader.follow_list(&clause.body.list, input.clone())?;
                reader.assign(&clause.variable_name, Word::unknown());
                Ok(())
            })?;
        }
        if has_substitution {
            self.guess_use_of_listed_names(first_part);
        }
        Ok(())
    }

    /// Follows the body of a loop. If that changes what is known, it is followed again as a later round would find it.
    fn follow_loop(&mut self, body: impl Fn(&mut Self) -> Result<()>) -> Result<()> {
        let (before, first_part) = (self.copy_state()?, self.parts.len());
        self.loop_depth += 1;
        self.perhaps(&body)?;
        if self.state.knows_less_than(&before) {
            self.parts.truncate(first_part);
            self.perhaps(&body)?;
        }
        self.loop_depth -= 1;
        Ok(())
    }

    /// A function's commands are counted where it is defined, whether or not it is called.
    fn follow_function(&mut self, definition: &FunctionDefinition) -> Result<()> {
        let before = self.copy_state()?;
        self.state.functions.insert(definition.fname.value.clone());
        self.state.forget_variables();
        self.follow_outer_redirections(definition.body.1.as_ref())?;
        self.follow_compound(&definition.body.0, Stream::Unknown)?;

        // It may be called at any later point, so a folder that it changes to is possible from here on.
        let changed = std::mem::replace(&mut self.state, before);
        self.state.add_folders(&changed.folders);
        self.state.functions.insert(definition.fname.value.clone());
        self.function_names.insert(definition.fname.value.clone());
        Ok(())
    }

    fn follow_test(&mut self, test: &ExtendedTestExpr) -> Result<()> {
        use BinaryPredicate as Test;
        let mut pending = vec![test];
        while let Some(test) = pending.pop() {
            match test {
                ExtendedTestExpr::And(left, right) | ExtendedTestExpr::Or(left, right) => {
                    pending.extend([&**right, left])
                }
                ExtendedTestExpr::Not(inner) | ExtendedTestExpr::Parenthesized(inner) => pending.push(inner),
                ExtendedTestExpr::UnaryTest(_, word) => {
                    self.expand_whole(&word.value)?;
                }
                ExtendedTestExpr::BinaryTest(predicate, left, right) => {
                    let compares_numbers = matches!(
                        predicate,
                        Test::ArithmeticEqualTo
                            | Test::ArithmeticNotEqualTo
                            | Test::ArithmeticLessThan
                            | Test::ArithmeticLessThanOrEqualTo
                            | Test::ArithmeticGreaterThan
                            | Test::ArithmeticGreaterThanOrEqualTo
                    );
                    for word in [left, right] {
                        self.pieces_of_pattern(&word.value)?;
                        if compares_numbers {
                            self.note_arithmetic(&word.value)?;
                        }
                    }
                }
            }
        }
        Ok(())
    }
}

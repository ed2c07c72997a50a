//! Matches a line that is too long to give to the regex library, which cannot be interrupted.
//!
//! The pattern's automaton is simulated here a byte at a time, so the search can stop at any point.

use std::{io, ops::Range, sync::OnceLock};

use grep_matcher::Match;
use melra_core::adapter::DispatchHandle;
use regex_automata::{
    MatchKind, Span,
    nfa::thompson::{self, NFA, State, WhichCaptures},
    util::{prefilter::Prefilter, primitives::StateID},
};
use regex_syntax::hir::Hir;

/// Asking whether to stop takes a lock, so it is done only once in this many visits to a state.
const VISITS_BETWEEN_STOP_CHECKS: usize = 1 << 16;

/// Fails once the operation is told to stop, with the kind of error that the search library passes on.
pub(super) fn check_search_not_stopped(handle: &DispatchHandle) -> io::Result<()> {
    if handle.is_stopped() { Err(io::Error::other("the search was stopped")) } else { Ok(()) }
}

pub(super) struct LongLineMatcher {
    pattern: Hir,
    /// The automaton is built on first use, because most searches meet no long line. It is `None` if building failed.
    automaton: OnceLock<Option<Automaton>>,
}

struct Automaton {
    nfa: NFA,
    /// A fast search for the literal text that a match must start with, if the pattern has any.
    prefilter: Option<Prefilter>,
}

/// A partial match: the state that it has reached, and the offset in the line at which it began.
struct Attempt {
    state: StateID,
    start: usize,
}

impl LongLineMatcher {
    pub(super) fn new(pattern: Hir) -> Self {
        Self { pattern, automaton: OnceLock::new() }
    }

    fn build_automaton(&self) -> Option<Automaton> {
        let config = thompson::Config::new().utf8(false).which_captures(WhichCaptures::None);
        let nfa = thompson::Compiler::new().configure(config).build_from_hir(&self.pattern).ok()?;
        Some(Automaton { nfa, prefilter: Prefilter::from_hir_prefix(MatchKind::All, &self.pattern) })
    }

    /// Finds the match within `span` of `line` that ends first.
    pub(super) fn find(&self, line: &[u8], span: Range<usize>, handle: &DispatchHandle) -> io::Result<Option<Match>> {
        let Some(Automaton { nfa, prefilter }) = self.automaton.get_or_init(|| self.build_automaton()) else {
            return Err(io::Error::other("the pattern has no automaton"));
        };
        // The offset at which each state was last visited, so that none is visited twice for one byte.
        let mut last_visit = vec![usize::MAX; nfa.states().len()];
        let mut attempts = Vec::new();
        let mut attempts_after_byte = Vec::new();
        let mut visits = 0_usize;

        let mut offset = span.start;
        while offset <= span.end {
            if attempts.is_empty()
                && let Some(prefilter) = prefilter
            {
                let Some(prefix) = prefilter.find(line, Span::from(offset..span.end)) else { break };
                offset = prefix.start;
            }
            attempts.push(Attempt { state: nfa.start_anchored(), start: offset });

            while let Some(Attempt { state, start }) = attempts.pop() {
                visits += 1;
                if visits.is_multiple_of(VISITS_BETWEEN_STOP_CHECKS) {
                    check_search_not_stopped(handle)?;
                }
                if last_visit[state] == offset {
                    continue;
                }
                last_visit[state] = offset;

                let state_after_byte = match nfa.state(state) {
                    State::Match { .. } => return Ok(Some(Match::new(start, offset))),
                    State::ByteRange { trans } => trans.matches(line, offset).then_some(trans.next),
                    State::Sparse(transitions) => transitions.matches(line, offset),
                    State::Dense(transitions) => transitions.matches(line, offset),
                    reads_no_byte => {
                        let add_attempt = |state| attempts.push(Attempt { state, start });
                        follow_empty_transitions(nfa, reads_no_byte, line, offset, add_attempt);
                        None
                    }
                };
                if let Some(state) = state_after_byte {
                    attempts_after_byte.push(Attempt { state, start });
                }
            }
            std::mem::swap(&mut attempts, &mut attempts_after_byte);
            offset += 1;
        }
        Ok(None)
    }
}

/// Visits the states that `state` leads to, at `offset` of `line`, without reading a byte.
fn follow_empty_transitions(nfa: &NFA, state: &State, line: &[u8], offset: usize, mut visit: impl FnMut(StateID)) {
    match state {
        State::Look { look, next } if nfa.look_matcher().matches(*look, line, offset) => visit(*next),
        State::Capture { next, .. } => visit(*next),
        State::Union { alternates } => {
            for alternate in alternates {
                visit(*alternate);
            }
        }
        State::BinaryUnion { alt1, alt2 } => {
            visit(*alt1);
            visit(*alt2);
        }
        _ => {}
    }
}

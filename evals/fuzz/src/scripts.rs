//! Fuzzes the analysis of scripts and the redaction of their text. No script is ever run.

use melra_core::{
    policy::commands::{CommandAnalysis, OutwardAction, Reach},
    redact::Redactor,
};
use serde_json::json;

use crate::{
    rng::Rng,
    trial::{Trial, TrialResult, ensure},
};

/// Scripts in which a command stands at `@`.
const PLACES: &[&str] = &[
    "@",
    "ls; @",
    "ls && @",
    "ls || @",
    "ls | { @\n}",
    "( @\n)",
    "{ @\n} > out",
    "{ @\n} &",
    "if @\nthen :; fi",
    "if ls; then :; else @\nfi",
    "while ls; do @\ndone",
    "for a in b c; do @\ndone",
    "case a in b|c) @\n;; esac",
    "f() { @\n}; f",
    "echo $( @\n)",
    "echo \"a $( @\n) b\"",
    "a=$( @\n)",
    "cat <( @\n)",
    "echo ${a:-$( @\n)}",
    "[[ -n $( @\n) ]]",
    "cat > a <<'END'\nb ' ( $(\nEND\n@",
    "echo ')' \")\" # ' \n@",
    "cd a; b=c; @",
    "echo $((1 << 2)); @",
    "echo ${a#*#} a#b; @",
    "echo \\$'a\\'; @ #'",
    "echo \"$(cat <<'END'\n) ' \"\nEND\n)\"; @",
    "cat <<END\nEN\\\nD\n@\nEND",
    "((ls) && @ )",
    "echo '<<' \"a << $(ls)\"; @",
    "cat <<'END'\na<<(b) ${c d}\nEND\n@",
];
/// Scripts in which a command of one line stands at `@`.
const PLACES_IN_LINE: &[&str] = &["@", "cat <<END é \"$( @ )\" ${a}\nb\nEND", "cat <<-END ${a}b | @\n\tb\n\tEND"];
/// Commands that run the one word at `@` as a script.
const SCRIPT_RUNNERS: &[&str] = &["bash -c @", "eval @", "env A=1 sh -ec @", "trap @ EXIT", "echo @ | sh", "sh <<< @"];
const PUSHES: &[&str] = &[
    "git push",
    "g'i't \"push\"",
    "\\git -C . push origin",
    "/usr/bin/git push",
    "timeout 9 git push",
    "xargs git push",
    "git {push,origin}",
    "gi\\\nt push",
    "A=1 git 2>/dev/null push",
    "p=push; git $p",
    "command git push",
];
/// What the noise is made of: bash's own syntax, and the programs that have a language of their own.
const TOKENS: &str = "( ) (( )) { } [[ ]] [ ] $( $(( ${ $[ $' $\" ` ' \" \\ ; ;; & && | || < > >> << <<- <<< <( >& <<E <<'' \
    E ! # = a= ~ ~1 * , .. - -- 1 2 a $a $@ :- if then fi do done while for in case esac function time coproc eval cd \
    export read printf sh -c env xargs find -exec {} sed awk git curl";

/// Hides a push in a script. It must be found, unless the script is refused or is known not to have been understood.
pub(crate) fn check_hidden_push(trial: &mut Trial) -> TrialResult {
    let rng = &mut trial.rng;
    let mut script = rng.pick(PLACES_IN_LINE).replace('@', rng.pick(PUSHES));
    for _ in 0..rng.below(12) {
        script = if rng.one_in(5) {
            rng.pick(SCRIPT_RUNNERS).replace('@', &format!("'{}'", script.replace('\'', r"'\''")))
        } else {
            rng.pick(PLACES).replace('@', &script)
        };
    }
    trial.input = format!("{script:?}");

    let Ok(analysis) = CommandAnalysis::of_script(&script) else { return Ok(false) };
    let is_found = analysis.parts.iter().any(|part| part.call.reach == Reach::Outward(OutwardAction::Push));
    ensure(is_found || analysis.parts.iter().any(|part| part.is_opaque), "a push was missed")?;
    ensure(analysis.reach() > Reach::Read, "a script that pushes is a read")?;
    Ok(is_found)
}

/// Reads noise, and scripts that noise has damaged.
pub(crate) fn check_noise(trial: &mut Trial) -> TrialResult {
    let rng = &mut trial.rng;
    let mut script = rng.pick(PLACES).replace('@', &noise(rng));
    if rng.one_in(3) {
        script = rng.mutate_text(&script);
    }
    trial.input = format!("{script:?}");

    Redactor::default().redact_document(&json!({"script": script}));
    let Ok(analysis) = CommandAnalysis::of_script(&script) else { return Ok(false) };
    for (index, part) in analysis.parts.iter().enumerate() {
        ensure(part.wrapper.is_none_or(|wrapper| wrapper < index), "a wrapper comes after what it wraps")?;
        ensure(!part.is_opaque || part.call.reach > Reach::Read, "what is not known is a read")?;
    }
    let is_parsed = analysis.syntax_error.is_none();
    ensure(is_parsed || analysis.reach() > Reach::Read, "what does not parse is a read")?;
    Ok(is_parsed)
}

fn noise(rng: &mut Rng) -> String {
    let token = |rng: &mut Rng| format!("{}{}", rng.pick_word(TOKENS), rng.pick(&["", " ", " ", "\n"]));
    let longest = if rng.one_in(10) { 60 } else { 8 };
    rng.list_of_up_to(longest, token).concat()
}

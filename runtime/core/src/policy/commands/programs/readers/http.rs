//! Reads what an HTTP client sends, and to which machine.

use super::{
    addresses::{host_of, is_loopback, without_scheme},
    prelude::*,
};
use crate::policy::commands::programs::row::{SEND, SERVICE};

const READ_METHODS: [&str; 3] = ["GET", "HEAD", "OPTIONS"];
/// The options of `curl` with which a request may go somewhere other than its URL says.
const CURL_DETOURS: &str = "-K -x --abstract-unix-socket --config --connect-to --preproxy --proxy --resolve --socks5 \
    --socks5-hostname --unix-socket";

fn is_read_method(method: &Word) -> bool {
    method.as_literal().is_some_and(|method| READ_METHODS.iter().any(|read| read.eq_ignore_ascii_case(method)))
}

pub(in super::super) fn read_curl(arguments: &Arguments<'_>, description: &mut Description) {
    let has_data = arguments.has("-d --data --data-ascii --data-binary --data-raw --data-urlencode");
    let has_body = has_data && !arguments.has("-G --get") || arguments.has("-F --form --form-string --json");
    if has_body || !arguments.values("-X --request").all(is_read_method) {
        description.raise(SEND);
    }

    let whole = arguments.values("-d -H -w --data --data-ascii --data-binary --header --json --write-out");
    let named = arguments.values("--data-urlencode --url-query --variable").filter_map(|value| {
        let (name, file) = value.text.split_once('@')?;
        (!name.contains('=')).then(|| value.part(file))
    });
    let fields = arguments.values("-F --form").filter_map(|field| {
        let file = field.text.split_once('=')?.1.strip_prefix(['@', '<'])?;
        Some(field.part(file.split(';').next()?.trim_matches('"')))
    });
    let cookies = arguments.values("-b --cookie").filter(|value| !value.text.contains('=')).cloned();
    for file in whole.filter_map(|value| value.after("@")).chain(named).chain(fields) {
        description.raise(SEND);
        description.add_path(&file, PathAction::Read);
    }
    for file in cookies {
        description.add_path(&file, PathAction::Read);
    }

    let urls: Vec<_> = arguments.operand_words().chain(arguments.values("--url")).collect();
    if arguments.has("-O --remote-name --remote-name-all") {
        add_saved_files(&urls, description);
    }
    add_urls(&urls, arguments.has(CURL_DETOURS), description);
}

pub(in super::super) fn read_wget(arguments: &Arguments<'_>, description: &mut Description) {
    if !arguments.values("--method").all(is_read_method) {
        description.raise(SEND);
    }
    let urls: Vec<_> = arguments.operand_words().collect();
    if !arguments.has("-O -P --directory-prefix --output-document --spider") {
        add_saved_files(&urls, description);
    }
    add_urls(&urls, arguments.has("-e -i --config --execute --input-file"), description);
}

/// Reads `http [METHOD] URL [ITEM]...`.
pub(in super::super) fn read_httpie(arguments: &Arguments<'_>, description: &mut Description) {
    let operands: Vec<_> = arguments.operand_words().collect();
    let is_method = |word: &Word| word.text.chars().all(char::is_alphabetic) && word.text != "localhost";
    let (method, url, items) = match &operands[..] {
        [method, url, items @ ..] if is_method(method) => (Some(*method), *url, items),
        [url, items @ ..] => (None, *url, items),
        [] => return,
    };
    // Without a method, whatever is on standard input is posted.
    let may_post_input = method.is_none() && !arguments.has("-I --ignore-stdin");
    if may_post_input || method.is_some_and(|method| !is_read_method(method)) || arguments.has("--raw") {
        description.raise(SEND);
    }
    for item in items {
        let separator = item.text.trim_start_matches(|letter| !matches!(letter, ':' | '=' | '@'));
        let file = ["@", "=@", ":=@", "==@", ":@"].iter().find_map(|start| separator.strip_prefix(start));
        let is_query_or_header =
            separator.starts_with("==") || separator.starts_with(':') && !separator.starts_with(":=");
        if file.is_some() || !is_query_or_header {
            description.raise(SEND);
        }
        if let Some(file) = file {
            description.add_path(&item.part(file), PathAction::Read);
        }
    }
    let url = if url.text.starts_with(':') { Word::literal("localhost").followed_by("", url) } else { url.clone() };
    add_urls(&[&url], arguments.has("--proxy"), description);
}

/// Reads `gh api`, which posts its fields unless it is given another method.
pub(in super::super) fn read_forge_api(arguments: &Arguments<'_>, description: &mut Description) {
    let posts_fields = arguments.has("-F -f --field --raw-field") && !arguments.has("-X --method");
    if (posts_fields || !arguments.values("-X --method").all(is_read_method)) && !is_graphql_query(arguments) {
        description.raise(SERVICE);
    }
    for field in arguments.values("-F --field") {
        if let Some((_, file)) = field.text.split_once("=@") {
            description.raise(SERVICE);
            description.add_path(&field.part(file), PathAction::Read);
        }
    }
}

/// GraphQL posts its queries too. Only a `mutation` changes anything.
fn is_graphql_query(arguments: &Arguments<'_>) -> bool {
    let is_graphql = arguments.operand_words().next().and_then(Word::as_literal) == Some("graphql");
    let mut fields = arguments.values("-F -f --field --raw-field");
    let is_harmless = |field: &Word| match field.text.split_once('=') {
        Some(("query", query)) => field.form == WordForm::Literal && !query.contains("mutation"),
        Some((name, _)) => field.is_known(name),
        None => false,
    };
    is_graphql && !arguments.may_have_other_flags && fields.all(is_harmless)
}

/// Adds the files that are named after the last part of each URL's path.
fn add_saved_files(urls: &[&Word], description: &mut Description) {
    for url in urls {
        let path = without_scheme(&url.text).split(['?', '#']).next().unwrap_or_default().trim_end_matches('\\');
        if let Some((_, name)) = path.rsplit_once('/') {
            description.add_path(&url.part(name), PathAction::Write);
        }
    }
}

/// Adds the host of each URL. A call that is certain to stay on this machine needs no network.
fn add_urls(urls: &[&Word], may_go_elsewhere: bool, description: &mut Description) {
    let mut is_local = !urls.is_empty() && !may_go_elsewhere;
    for url in urls {
        if let Some(file) = url.after("file://") {
            description.add_path(&file, PathAction::Read);
            is_local &= description.call.reach != SEND;
            continue;
        }
        let host = host_of(url);
        is_local &= host.as_deref().is_some_and(is_loopback);
        description.add_host(host);
    }
    if is_local {
        description.call.reach = Reach::Files;
    }
}

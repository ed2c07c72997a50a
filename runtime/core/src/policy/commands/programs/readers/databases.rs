//! Tells the queries that a database client is given from the statements that may write.

use super::{addresses::is_loopback, prelude::*};

const QUERY_STARTS: &str = "select show explain describe desc with table values";
/// The words with which a statement that starts as a query can still write.
const WRITING_WORDS: &str = "insert update delete merge into create drop alter truncate execute call";
/// The keywords that a parenthesis may follow, and the common functions that change nothing. Any other function may.
const PURE_CALLS: &str = "all and any as by exists filter from in join not on or over select using values where with \
    explain abs array_agg avg cast coalesce concat count current_database date date_trunc extract group_concat length \
    lower max min now pg_database_size pg_size_pretty pg_total_relation_size round row_number string_agg substring sum \
    upper version \
    age array_length ceil char_length floor greatest json_agg jsonb_pretty lag lead least left nullif pg_relation_size \
    rank replace right split_part strftime to_char to_date to_timestamp trim";
const REDIS_QUERIES: &str = "dbsize exists get hget hgetall hkeys hlen hmget info keys lindex llen lrange mget ping \
    pttl scan scard sismember smembers strlen ttl type xlen xrange zcard zrange zscore";
const MONGO_QUERIES: &str = "count countdocuments distinct estimateddocumentcount find findone getcollection \
    getcollectionnames getindexes isodate limit objectid pretty printjson skip sort stats toarray version";
/// The words of SQL, Redis and MongoDB that remove or overwrite data in bulk, or that stop the server.
const DESTROYING_WORDS: &str = "drop truncate delete update flushall flushdb shutdown dropdatabase \
    deleteone deletemany updatemany remove";
const SQLITE_QUERIES: &str = ".databases .dump .headers .indexes .mode .schema .tables";

fn is_in_name(letter: char) -> bool {
    letter.is_alphanumeric() || letter == '_'
}

/// Whether each name before a `(` in `code`, which is in lower case, is one of `names`.
fn calls_only(code: &str, names: &str) -> bool {
    code.split('(').rev().skip(1).all(|before| {
        let before = before.trim_end();
        let name = before.rsplit(|letter| !is_in_name(letter)).next().unwrap_or_default();
        // A quote, a bracket or a comment could stand between a name and its parenthesis.
        if name.is_empty() { !before.ends_with(['"', '`', ']', '/', ')']) } else { list_contains(names, name) }
    })
}

/// Whether `sql` has only queries. Text in quotes is not told apart, so a doubtful query counts as a change.
fn is_query(sql: &Word) -> bool {
    let Some(sql) = sql.as_literal().map(str::to_lowercase) else { return false };
    let has_only_queries = sql.split(';').all(|statement| {
        let mut words = statement.split(|letter| !is_in_name(letter)).filter(|word| !word.is_empty());
        words.next().is_none_or(|first| list_contains(QUERY_STARTS, first))
            && !words.any(|word| list_contains(WRITING_WORDS, word))
    });
    // A backslash begins a command of the client's own, and a comment could hide a statement's first word.
    let has_only_sql = !sql.contains(['\\', '#']) && !sql.contains("--") && !sql.contains("/*");
    has_only_queries && has_only_sql && calls_only(&sql, PURE_CALLS)
}

/// Whether `command` is one of psql's own that describes the database, such as `\dt`.
fn is_psql_listing(command: &Word) -> bool {
    let name = command.as_literal().and_then(|command| command.strip_prefix('\\')).unwrap_or_default();
    name.starts_with(['d', 'l']) && !name.starts_with("lo_") && !name.contains(['\\', '`', '\n'])
}

/// Lowers the reach to that of a query, unless a word that is not known could add a statement.
fn mark_as_query(arguments: &Arguments<'_>, description: &mut Description) {
    // One such word is taken for the database's address, as in `psql "$DATABASE_URL"`.
    if arguments.operand_words().filter(|word| word.has_unknown_start()).count() <= 1 {
        description.call.reach = Reach::Network;
    }
}

/// A change to a database on this machine is routine, unless its words show that it destroys data.
pub(in super::super) fn read_local_change(arguments: &Arguments<'_>, description: &mut Description) {
    // A word that is not known, and a connection string such as `host=a`, could name any server.
    let may_be_elsewhere =
        |word: &Word| word.has_unknown_start() || word.text.starts_with("service=") || word.text.contains("host=");
    let hosts = &description.call.hosts;
    let names_unread_host = hosts.is_empty() && arguments.words.iter().any(|word| word.text.contains("://"));
    let is_local = hosts.iter().all(|host| is_loopback(host))
        && !names_unread_host
        && !arguments.words.iter().any(may_be_elsewhere);
    if is_local && !arguments.words.iter().any(destroys_data) && description.call.reach > Reach::Network {
        description.mark_routine();
    }
}

pub(in crate::policy::commands) fn destroys_data(statements: &Word) -> bool {
    let text = statements.text.to_lowercase().replace("on delete", "").replace("on update", "");
    text.split(|letter| !is_in_name(letter)).any(|word| list_contains(DESTROYING_WORDS, word))
}

pub(in super::super) fn read_psql(arguments: &Arguments<'_>, description: &mut Description) {
    let has_only_queries = arguments.values("-c --command").all(|sql| is_query(sql) || is_psql_listing(sql));
    if arguments.has("-c -l --command --list") && has_only_queries && !arguments.has("-f --file") {
        mark_as_query(arguments, description);
    }
    read_local_change(arguments, description);
}

pub(in super::super) fn read_mysql(arguments: &Arguments<'_>, description: &mut Description) {
    if arguments.has("-e --execute") && arguments.values("-e --execute --init-command").all(is_query) {
        mark_as_query(arguments, description);
    }
    read_local_change(arguments, description);
}

pub(in super::super) fn read_redis(arguments: &Arguments<'_>, description: &mut Description) {
    let only_looks = match arguments.operands.first() {
        Some(first) => !first.may_be_option_value && list_contains(REDIS_QUERIES, &first.word.text.to_lowercase()),
        None => arguments.has("--scan"),
    };
    if only_looks && !arguments.has("--eval") {
        mark_as_query(arguments, description);
    }
    read_local_change(arguments, description);
}

pub(in super::super) fn read_mongo(arguments: &Arguments<'_>, description: &mut Description) {
    let only_looks = |code: &Word| {
        code.as_literal()
            .is_some_and(|code| !code.contains(['=', '`']) && calls_only(&code.to_lowercase(), MONGO_QUERIES))
    };
    let runs_file =
        arguments.has("-f --file --shell") || arguments.operand_words().any(|word| word.text.ends_with(".js"));
    if arguments.has("--eval") && arguments.values("--eval").all(only_looks) && !runs_file {
        mark_as_query(arguments, description);
    }
    // Without a scheme, an address has the form `host/database`.
    if !arguments
        .operand_words()
        .any(|word| word.text.contains('/') && !word.text.contains("://") && !word.text.ends_with(".js"))
    {
        read_local_change(arguments, description);
    }
}

pub(in super::super) fn read_sqlite(arguments: &Arguments<'_>, description: &mut Description) {
    let mut operands = arguments.operand_words();
    let database = operands.next().filter(|database| database.text != ":memory:");
    let statements: Vec<_> = operands.chain(arguments.values("-c -cmd")).collect();
    let only_looks =
        |sql: &&Word| is_query(sql) || list_contains(SQLITE_QUERIES, sql.text.split(' ').next().unwrap_or_default());
    let is_read = arguments.has("-readonly --readonly") || !statements.is_empty() && statements.iter().all(only_looks);
    if let Some(database) = database {
        description.add_path(database, if is_read { PathAction::Read } else { PathAction::Write });
    }

    for statement in statements {
        let Some((command, rest)) = statement.text.split_once(' ') else { continue };
        let file = statement.part(rest.split(' ').find(|word| !word.starts_with('-')).unwrap_or_default());
        match command {
            ".shell" | ".system" => description.wrap(WrappedBody::Script(statement.part(rest))),
            ".import" | ".read" | ".restore" => description.add_path(&file, PathAction::Read),
            ".backup" | ".once" | ".output" | ".save" => description.add_path(&file, PathAction::Write),
            _ => {}
        }
    }
}

//! Reads a database's URL, and says which part of a bad one is at fault.
//!
//! A mistake can put the password anywhere in the URL. So an error quotes no value, and it quotes an option's name only
//! where that cannot be a piece of the password.

use tokio_postgres::{Config, config::SslMode};

const EXAMPLE_URL: &str = "postgres://user:password@host:port/database?sslmode=require";
const MAX_OPTION_NAME_LENGTH: usize = 40;

/// The options that tokio-postgres takes, and `sslrootcert`, each with what its value must be.
const OPTIONS: [(&str, &str); 20] = [
    ("application_name", "UTF-8 text"),
    ("channel_binding", "disable, prefer or require"),
    ("connect_timeout", "a number of seconds"),
    ("dbname", "UTF-8 text"),
    ("host", "a host's name or a socket's folder"),
    ("hostaddr", "an IP address"),
    ("keepalives", "0 or 1"),
    ("keepalives_idle", "a number of seconds"),
    ("keepalives_interval", "a number of seconds"),
    ("keepalives_retries", "a number"),
    ("load_balance_hosts", "disable or random"),
    ("options", "UTF-8 text"),
    ("password", "UTF-8 text"),
    ("port", "a number up to 65535"),
    ("sslmode", "disable, allow, prefer, require, verify-ca or verify-full"),
    ("sslnegotiation", "postgres or direct"),
    ("sslrootcert", "a file's path, or system"),
    ("target_session_attrs", "any, read-write or read-only"),
    ("tcp_user_timeout", "a number of milliseconds"),
    ("user", "UTF-8 text"),
];

/// What is wrong with a database's URL.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub(super) enum UrlError {
    #[error("the database's URL must look like {EXAMPLE_URL}, with any @ in the user or password written as %40")]
    Malformed,
    #[error("the database's URL names no host; it must look like {EXAMPLE_URL}")]
    NoHost,
    #[error("the host or port in the database's URL is not valid; it must look like {EXAMPLE_URL}")]
    HostOrPort,
    #[error("the option {0} in the database's URL holds an @; write it as %40")]
    UnescapedAt(&'static str),
    #[error("the option {name} in the database's URL must be {expected}")]
    InvalidValue { name: &'static str, expected: &'static str },
    #[error("the option {0} in the database's URL is not supported; remove it (docs/postgres.md lists the options)")]
    Unsupported(String),
    #[error(
        "option number {0} in the database's URL is not supported, and is not named as it may be part of the password; \
         the URL must look like {EXAMPLE_URL}, with any & in the password written as %26"
    )]
    UnsupportedUnnamed(usize),
}

/// A valid URL, with its TLS options taken apart from those that tokio-postgres handles.
pub(super) struct ParsedUrl<'a> {
    pub(super) config: Config,
    /// The TLS mode that the URL demands. With `None`, the mode depends on whether the database is on this machine.
    pub(super) ssl_mode: Option<SslMode>,
    /// The file of certificates to trust in place of the system's.
    pub(super) root_certificates: Option<&'a str>,
}

impl<'a> ParsedUrl<'a> {
    pub(super) fn parse(url: &'a str) -> Result<Self, UrlError> {
        let rest = url.strip_prefix("postgres://").or(url.strip_prefix("postgresql://")).ok_or(UrlError::Malformed)?;
        // tokio-postgres takes all before an @ for the user and password, wherever that @ is.
        if let Some(name) = find_option_with_at_sign(rest) {
            return Err(UrlError::UnescapedAt(name));
        }

        // The login is `user:password@`, or empty. The location is `host:port/database`.
        let login_length = rest.find('@').map_or(0, |at_sign| at_sign + 1);
        let (login, after_login) = rest.split_at(login_length);
        let user = login.split(':').next().unwrap_or_default();
        if after_login.contains('@') || user.contains('?') {
            return Err(UrlError::Malformed);
        }
        let (location, query) = after_login.split_once('?').unwrap_or((after_login, ""));
        let host_and_port = location.split('/').next().unwrap_or_default();
        if parse_config(host_and_port).is_none() {
            return Err(UrlError::HostOrPort);
        }

        let password = login.trim_end_matches('@').split_once(':').map_or("", |(_, password)| password);
        let mut ssl_mode = None;
        let mut root_certificates = None;
        let mut other_options = Vec::new();
        let mut follows_password = false;
        for (index, option) in query.split('&').filter(|option| !option.is_empty()).enumerate() {
            match option.split_once('=') {
                Some(("sslmode", "disable")) => ssl_mode = Some(SslMode::Disable),
                // The certificate and its name are always verified, so these three modes are the same.
                Some(("sslmode", "require" | "verify-ca" | "verify-full")) => ssl_mode = Some(SslMode::Require),
                // These values leave the defaults in force.
                Some(("sslmode", "allow" | "prefer") | ("sslrootcert", "system")) => {}
                Some(("sslrootcert", file)) => root_certificates = Some(file),
                _ => {
                    if parse_config(&format!("?{option}")).is_none() {
                        return Err(option_error(option, index + 1, password, follows_password));
                    }
                    other_options.push(option);
                }
            }
            follows_password |= option.starts_with("password=");
        }

        let query = other_options.join("&");
        let config = parse_config(&format!("{login}{location}?{query}")).ok_or(UrlError::Malformed)?;
        Ok(Self { config, ssl_mode, root_certificates })
    }
}

/// Has tokio-postgres parse a URL, or a part of one. Its error is dropped, since that may quote the password.
fn parse_config(after_scheme: &str) -> Option<Config> {
    format!("postgres://{after_scheme}").parse().ok()
}

/// Returns the entry of [`OPTIONS`] for an option that is written as `name=value`.
fn find_known_option(option: &str) -> Option<(&'static str, &'static str)> {
    let name = option.split('=').next()?;
    OPTIONS.into_iter().find(|(known_name, _)| *known_name == name)
}

/// Returns the name of the last known option before the URL's last @, whose value presumably holds that @.
fn find_option_with_at_sign(url: &str) -> Option<&'static str> {
    let (before_at_sign, _) = url.rsplit_once('@')?;
    let options = before_at_sign.split(['?', '&']).skip(1).filter(|option| option.contains('='));
    let (name, _) = options.filter_map(find_known_option).last()?;
    Some(name)
}

/// Returns the error for an option that was refused, which is the `number`th of the URL, counting from 1.
fn option_error(option: &str, number: usize, password: &str, follows_password: bool) -> UrlError {
    if let Some((name, expected)) = find_known_option(option) {
        return UrlError::InvalidValue { name, expected };
    }
    let name = option.split_once('=').map_or("", |(name, _)| name);
    let looks_like_name = (1..=MAX_OPTION_NAME_LENGTH).contains(&name.len())
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-.".contains(&byte));
    // After `password=`, an unescaped & makes the rest of the password look like options.
    if !looks_like_name || follows_password || name == password {
        return UrlError::UnsupportedUnnamed(number);
    }
    UrlError::Unsupported(name.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_error_names_the_part_at_fault_and_no_piece_of_the_password() {
        for (url, expected) in [
            ("postgres://ana:s3cret@db/f?sslmode=require&pgbouncer=true", "option pgbouncer in"),
            ("postgres://ana:s3cret@db/f?sslcert=/s3cret.pem", "option sslcert in"),
            ("postgres://ana:s3cret@db/f?sslmode=s3cret", "option sslmode in the database's URL must be disable,"),
            ("postgres://ana:s3cret@db/f?sslmode", "option sslmode in"),
            ("postgres://db/f?password=s3cret&connect_timeout=soon", "option connect_timeout in"),
            ("postgres://db/f?password=s3&cret=1", "option number 2 in"),
            ("postgres://db/f?password:s3cret", "option number 1 in"),
            ("postgres://ana:s3cret@db/f?s3cret=1", "option number 1 in"),
            ("postgres://db/f?password=s3cret@home", "option password in the database's URL holds an @"),
            ("postgres://ana:s3cret@db/f?application_name=a@b", "option application_name in"),
            ("postgres://db/f?sslpassword=s3@cret", "%40"),
            ("postgres://ana:s3@cret@db/f", "%40"),
            ("postgres://ana:s3cret@db:port/f", "host or port"),
            ("postgres://ana:s3?cret=1", "host or port"),
            ("mysql://ana:s3cret@db/f", "must look like"),
        ] {
            let error = ParsedUrl::parse(url).err().unwrap().to_string();
            assert!(error.contains(expected) && !error.contains("s3") && !error.contains("cret"), "{url}: {error}");
        }
    }

    #[test]
    fn each_listed_option_is_one_that_the_parser_takes() {
        let values = ["1", "disable", "any", "direct", "127.0.0.1"];
        for (name, _) in OPTIONS {
            assert!(
                values.iter().any(|value| ParsedUrl::parse(&format!("postgres://db?{name}={value}")).is_ok()),
                "{name}"
            );
        }
    }
}

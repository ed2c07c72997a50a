//! Turns a database's URL into connection settings, and builds errors that name the database without its password.

use std::{error::Error, fmt, net::IpAddr, sync::Arc, time::Duration};

use melra_core::store::StoreError;
use rustls::{
    ClientConfig, RootCertStore,
    pki_types::{CertificateDer, pem::PemObject},
};
use rustls_platform_verifier::BuilderVerifierExt;
use tokio_postgres::{
    Config,
    config::{Host, SslMode},
    error::SqlState,
};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::url::{ParsedUrl, UrlError};
use crate::error::unavailable;

const DEFAULT_PORT: u16 = 5432;

/// Where a database is and how to connect to it. Displaying an address never shows the password.
#[derive(Clone)]
pub(super) struct Address {
    pub(super) config: Config,
    pub(super) tls: MakeRustlsConnect,
    /// The URL without its user, password and options.
    display_url: String,
}

impl Address {
    /// Parses `url`. Unless the URL says otherwise, TLS is required for any database that is not on this machine.
    pub(super) fn parse(url: &str) -> Result<Self, StoreError> {
        let ParsedUrl { mut config, ssl_mode, root_certificates } = ParsedUrl::parse(url).map_err(unavailable)?;
        let host = match config.get_hosts().first().ok_or_else(|| unavailable(UrlError::NoHost))? {
            Host::Tcp(name) => name.clone(),
            Host::Unix(folder) => folder.display().to_string(),
        };

        let is_local =
            config.get_hosts().iter().all(is_local_host) && config.get_hostaddrs().iter().all(IpAddr::is_loopback);
        let default_mode = if is_local && root_certificates.is_none() { SslMode::Disable } else { SslMode::Require };
        let mode = ssl_mode.unwrap_or(default_mode);

        // This process notices a broken connection in 15 s. That is before the server, after 25 s, frees the lock that
        // shows the process to be alive.
        config
            .ssl_mode(mode)
            .keepalives(true)
            .keepalives_idle(Duration::from_secs(5))
            .keepalives_interval(Duration::from_secs(2))
            .keepalives_retries(5)
            .tcp_user_timeout(Duration::from_secs(15));
        if config.get_application_name().is_none() {
            config.application_name("melra");
        }

        let port = config.get_ports().first().unwrap_or(&DEFAULT_PORT);
        // PostgreSQL takes the user's name for the database if the URL names none.
        let database = config.get_dbname().or(config.get_user());
        let display_url = format!("postgres://{host}:{port}/{}", database.unwrap_or_default());
        let tls = tls_config(mode, root_certificates)
            .map_err(|error| unavailable(format!("{display_url}: TLS cannot be set up: {error}")))?;
        Ok(Self { config, tls: MakeRustlsConnect::new(tls), display_url })
    }

    /// Converts the error of a failed query.
    pub(super) fn query_error(&self, error: &tokio_postgres::Error) -> StoreError {
        let cause = if let Some(server_error) = error.as_db_error() {
            // Only the message is shown, because the server's other fields may quote a record.
            server_error.message().to_owned()
        } else if let Some(source) = error.source() {
            format!("{error}: {source}")
        } else {
            error.to_string()
        };
        let detail = format!("{self}: {cause}");
        match error.code() {
            Some(&SqlState::DISK_FULL) => StoreError::Full { detail },
            Some(&SqlState::DATA_CORRUPTED | &SqlState::INDEX_CORRUPTED) => StoreError::Damaged { detail },
            _ => StoreError::Unavailable { detail },
        }
    }

    /// Converts the error of a failed attempt to connect, and adds advice on what to check.
    pub(super) fn connect_error(&self, error: &tokio_postgres::Error) -> StoreError {
        let advice = match self.config.get_ssl_mode() {
            SslMode::Require if error.as_db_error().is_none() => {
                ", and that it has a trusted certificate (see sslrootcert and sslmode in docs/postgres.md)"
            }
            _ => "",
        };
        match self.query_error(error) {
            StoreError::Unavailable { detail } => {
                unavailable(format!("{detail}; check the URL and that the database is running{advice}"))
            }
            other => other,
        }
    }

    pub(super) fn timeout_error(&self) -> StoreError {
        unavailable(format!("{self} does not answer; check the database and the network"))
    }
}

impl fmt::Display for Address {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.display_url)
    }
}

fn is_local_host(host: &Host) -> bool {
    match host {
        Host::Tcp(name) => name == "localhost" || name.parse().is_ok_and(|address: IpAddr| address.is_loopback()),
        Host::Unix(_) => true,
    }
}

/// Builds TLS settings that always verify the certificate and its name. They trust the certificates in the file
/// `root_certificates` if it is given, and otherwise the system's. The system's are loaded only if they are needed.
fn tls_config(mode: SslMode, root_certificates: Option<&str>) -> Result<ClientConfig, Box<dyn Error>> {
    #[allow(deprecated, reason = "ring lacks post-quantum key exchange, and is otherwise the same provider")]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let builder = ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions()?;
    if mode == SslMode::Disable {
        return Ok(builder.with_root_certificates(RootCertStore::empty()).with_no_client_auth());
    }
    let Some(file) = root_certificates else { return Ok(builder.with_platform_verifier()?.with_no_client_auth()) };

    let mut trusted = RootCertStore::empty();
    for certificate in CertificateDer::pem_file_iter(file).map_err(|error| format!("sslrootcert: {error}"))? {
        trusted.add(certificate?)?;
    }
    Ok(builder.with_root_certificates(trusted).with_no_client_auth())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_database_on_this_machine_goes_without_tls_unasked() {
        for (url, mode, shown) in [
            ("postgres://ana:s3cret@127.0.0.1:6000/fleet", SslMode::Disable, "127.0.0.1:6000/fleet"),
            ("postgresql://ana:s3?c/ret@db.example:1/f?sslmode=prefer", SslMode::Require, "db.example:1/f"),
            ("postgres://db.example:1/f?password=s3cret&sslmode=disable", SslMode::Disable, "db.example:1/f"),
            ("postgres://ana@localhost:1?sslmode=verify-full", SslMode::Require, "localhost:1/ana"),
        ] {
            let address = Address::parse(url).unwrap();
            assert_eq!((address.config.get_ssl_mode(), address.to_string()), (mode, format!("postgres://{shown}")));
        }
    }
}

//! Builds a client that is good for one connection, to addresses that were checked.
//!
//! The client uses no proxy, follows no redirect, never retries, and leaves a body compressed as it came.

use std::{
    net::{IpAddr, SocketAddr},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use reqwest::dns::{Addrs, Name, Resolve, Resolving};
use rustls::{ClientConfig, ConfigBuilder, RootCertStore, WantsVerifier};
use rustls_platform_verifier::BuilderVerifierExt;
use tokio::sync::OnceCell;
use tower::util::MapResponseLayer;
use url::Url;

use super::error::HttpError;

/// A flag that is set once the connection is up, TLS included, and before any of the request is written.
#[derive(Debug, Clone, Default)]
pub(super) struct ConnectedFlag(Arc<AtomicBool>);

impl ConnectedFlag {
    pub(super) fn is_set(&self) -> bool {
        self.0.load(Ordering::SeqCst)
    }

    fn set(&self) {
        self.0.store(true, Ordering::SeqCst);
    }
}

/// Answers every lookup that the client makes, so that a name cannot come to mean something else after its check.
struct PinnedResolver(Vec<IpAddr>);

impl Resolve for PinnedResolver {
    fn resolve(&self, _name: Name) -> Resolving {
        // The client replaces port 0 with the URL's port.
        let addresses: Addrs = Box::new(self.0.clone().into_iter().map(|address| SocketAddr::new(address, 0)));
        Box::pin(std::future::ready(Ok(addresses)))
    }
}

/// Builds a client that connects only to `addresses`, and sets `connected` when it has.
pub(super) fn build_client(
    addresses: Vec<IpAddr>,
    tls: ClientConfig,
    connected: ConnectedFlag,
) -> Result<reqwest::Client, HttpError> {
    let set_flag_on_connect = MapResponseLayer::new(move |connection| {
        connected.set();
        connection
    });
    reqwest::Client::builder()
        .user_agent(format!("melra/{}", melra_core::VERSION))
        .tls_backend_preconfigured(tls)
        .dns_resolver(PinnedResolver(addresses))
        .connector_layer(set_flag_on_connect)
        .http1_only()
        .no_proxy()
        .redirect(reqwest::redirect::Policy::none())
        .retry(reqwest::retry::never())
        // With no pool, the connection is made by the request's own future, and never in the background.
        .pool_max_idle_per_host(0)
        // The `body` module decompresses a body itself, so that it can stop at the size limit.
        .no_gzip()
        .no_brotli()
        .no_zstd()
        .no_deflate()
        .build()
        .map_err(|_| HttpError::ConnectUnexplained)
}

/// Builds a client for an address that the operator configured. That is no agent's choice, so it passes no policy.
#[cfg(feature = "browser")]
pub(crate) async fn build_operator_client(url: &Url) -> Result<reqwest::Client, String> {
    let build = async {
        let addresses = super::destination::resolve_addresses(url).await?;
        let tls = LazyTlsConfig::default().for_url(url).await?;
        build_client(addresses, tls, ConnectedFlag::default())
    };
    build.await.map_err(|error: HttpError| error.to_string())
}

/// The TLS configuration that trusts the platform's root certificates. The first request that needs them loads them.
#[derive(Debug, Default)]
pub(crate) struct LazyTlsConfig(OnceCell<ClientConfig>);

impl LazyTlsConfig {
    /// The configuration for a client of `url`. Loading the roots reads files, so it runs on the blocking pool.
    pub(crate) async fn for_url(&self, url: &Url) -> Result<ClientConfig, HttpError> {
        if url.scheme() == "http" {
            // This configuration is never used, but a client that is given none loads the roots for itself.
            return Ok(ring_config_builder()?.with_root_certificates(RootCertStore::empty()).with_no_client_auth());
        }
        let load = || async { tokio::task::spawn_blocking(load_platform_config).await.map_err(tls_error)? };
        self.0.get_or_try_init(load).await.cloned()
    }
}

fn load_platform_config() -> Result<ClientConfig, HttpError> {
    Ok(ring_config_builder()?.with_platform_verifier().map_err(tls_error)?.with_no_client_auth())
}

fn ring_config_builder() -> Result<ConfigBuilder<ClientConfig, WantsVerifier>, HttpError> {
    #[allow(deprecated, reason = "ring lacks post-quantum key exchange, and is otherwise the same provider")]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions().map_err(tls_error)
}

fn tls_error(error: impl ToString) -> HttpError {
    HttpError::Tls(error.to_string())
}

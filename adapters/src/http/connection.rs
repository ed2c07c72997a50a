//! A client that is good for one connection, to addresses that were checked.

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

/// Set once the connection is up, TLS included, and before any of the request is written.
#[derive(Debug, Clone, Default)]
pub(super) struct Connected(Arc<AtomicBool>);

impl Connected {
    pub(super) fn get(&self) -> bool {
        self.0.load(Ordering::SeqCst)
    }
}

/// Answers every lookup that the client makes, so that a name cannot come to mean something else after its check.
struct CheckedAddresses(Vec<IpAddr>);

impl Resolve for CheckedAddresses {
    fn resolve(&self, _name: Name) -> Resolving {
        // Port 0 stands for the URL's.
        let addresses: Addrs = Box::new(self.0.clone().into_iter().map(|address| SocketAddr::new(address, 0)));
        Box::pin(std::future::ready(Ok(addresses)))
    }
}

pub(super) fn client(
    addresses: Vec<IpAddr>,
    tls: ClientConfig,
    connected: Connected,
) -> Result<reqwest::Client, HttpError> {
    let note_connection = MapResponseLayer::new(move |connection| {
        connected.0.store(true, Ordering::SeqCst);
        connection
    });
    reqwest::Client::builder()
        .user_agent(format!("melra/{}", melra_core::VERSION))
        .tls_backend_preconfigured(tls)
        .dns_resolver(CheckedAddresses(addresses))
        .connector_layer(note_connection)
        .http1_only()
        .no_proxy()
        .redirect(reqwest::redirect::Policy::none())
        .retry(reqwest::retry::never())
        // With no pool, the connection is made by the request's own future, and never in the background.
        .pool_max_idle_per_host(0)
        .no_gzip()
        .no_brotli()
        .no_zstd()
        .no_deflate()
        .build()
        .map_err(|_| HttpError::ConnectFailed)
}

/// The platform's roots, which are loaded by the first request that needs them.
#[derive(Debug, Default)]
pub(crate) struct Tls(OnceCell<ClientConfig>);

impl Tls {
    pub(crate) async fn for_url(&self, url: &Url) -> Result<ClientConfig, HttpError> {
        if url.scheme() == "http" {
            // Never used, but a client that is given none loads the roots for itself.
            return Ok(with_ring()?.with_root_certificates(RootCertStore::empty()).with_no_client_auth());
        }
        let load = || Ok(with_ring()?.with_platform_verifier().map_err(tls_failed)?.with_no_client_auth());
        let loaded = || async { tokio::task::spawn_blocking(load).await.map_err(tls_failed)? };
        self.0.get_or_try_init(loaded).await.cloned()
    }
}

fn with_ring() -> Result<ConfigBuilder<ClientConfig, WantsVerifier>, HttpError> {
    #[allow(deprecated, reason = "ring lacks post-quantum key exchange, and is otherwise the same provider")]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions().map_err(tls_failed)
}

fn tls_failed(error: impl ToString) -> HttpError {
    HttpError::Tls(error.to_string())
}

//! The released names of items that now have plainer ones, so that programs which use them keep compiling.
//!
//! The aliases of each module are grouped here, and that module re-exports its group. Nothing in MELRA uses them.

use std::path::PathBuf;

use crate::{Handler, web::KernelProvider, web::KernelRequest, web::OAuthRegistry};

pub(crate) mod web {
    #[deprecated = "use `ConsoleEvent`"]
    pub type Happened = crate::web::ConsoleEvent;
    #[deprecated = "use `KernelRequest`"]
    pub type Borrower = crate::web::KernelRequest;
    #[deprecated = "use `KernelProvider`"]
    pub type Lender = crate::web::KernelProvider;
    #[deprecated = "use `OAuthClient`"]
    pub type Client = crate::web::OAuthClient;
    #[deprecated = "use `OAuthRegistry`"]
    pub type Registry = crate::web::OAuthRegistry;
    #[deprecated = "use `AuthSettings`"]
    pub type Access = crate::web::AuthSettings;
    #[deprecated = "use `WebServer`"]
    pub type Site = crate::web::WebServer;
}

pub(crate) mod root {
    #[deprecated = "use `MAX_MESSAGE_BYTES`"]
    pub const LONGEST_LINE: usize = crate::MAX_MESSAGE_BYTES;
}

impl KernelProvider {
    #[deprecated = "use `next_request`"]
    pub async fn next(&mut self) -> Option<KernelRequest> {
        self.next_request().await
    }

    #[deprecated = "use `provide`"]
    pub async fn lend(&mut self, first: KernelRequest, handler: Handler) {
        self.provide(first, handler).await
    }
}

impl OAuthRegistry {
    #[deprecated = "use `in_home`"]
    pub fn at(home: PathBuf) -> Self {
        Self::in_home(home)
    }
}

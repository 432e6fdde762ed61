//! Logging in to OpenStack and making requests there.

pub mod access;
pub mod catalog;
pub mod classify;
mod login;
mod marks;
mod objects;
mod occupied;
mod paging;
mod session;

use std::{num::NonZeroUsize, sync::Arc};

pub use access::Access;
pub use catalog::Service;
use login::{Login, Token};
pub use marks::{Mark, Usable};
pub use objects::*;
pub use occupied::Occupied;
pub use paging::Filter;
pub use session::Session;
use trowel_cloud::{Pass, Result, Transport, account::Accounts};

/// What calls share: connections, tokens, and the memory of refused logins.
pub struct OpenStack {
    transport: Arc<Transport>,
    accounts: Accounts<Token>,
}

impl OpenStack {
    pub fn new(transport: Arc<Transport>, max_tokens: NonZeroUsize) -> Self {
        Self { transport, accounts: Accounts::new(max_tokens) }
    }

    /// Logs in, unless these very credentials have a token already.
    pub async fn session<'a>(&self, access: Access, pass: &'a Pass<'a>) -> Result<Session<'a>> {
        let http = self.transport.client(&access.keystone, &access.trust).map_err(|error| access.blame_trust(error))?;
        Session::open(Login { account: self.accounts.of(&access.account_key()), access, http, pass }).await
    }
}

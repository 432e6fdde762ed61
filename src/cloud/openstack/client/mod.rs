//! Logging in to OpenStack and making requests there.

mod account;
mod catalog;
mod classify;
mod credentials;
mod objects;
mod session;

use std::{num::NonZeroUsize, sync::Arc};

pub use catalog::Service;
pub use credentials::Access;
use lru::LruCache;
pub use objects::*;
use parking_lot::Mutex;
pub use session::{Filter, Session};

use crate::{Pass, Result, Transport};
use account::Account;

/// What calls share: connections, tokens, and the memory of refused logins.
pub struct OpenStack {
    transport: Arc<Transport>,
    accounts: Mutex<LruCache<credentials::Fingerprint, Arc<Account>>>,
}

impl OpenStack {
    pub fn new(transport: Arc<Transport>, max_tokens: NonZeroUsize) -> Self {
        Self { transport, accounts: Mutex::new(LruCache::sparse(max_tokens)) }
    }

    /// Logs in, unless these very credentials have a token already.
    pub(super) async fn session<'a>(&self, access: &'a Access, pass: &'a Pass<'a>) -> Result<Session<'a>> {
        let http = self.transport.client(&access.keystone, &access.trust).map_err(|error| access.blame_trust(error))?;
        let account = self.accounts.lock().get_or_insert(access.fingerprint(), Arc::default).clone();
        Session::open(account::Login { access, account, http, pass }).await
    }
}

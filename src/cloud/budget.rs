//! How many requests dry runs may have under way at one endpoint. Planning a whole seed must not
//! crowd out the work that is real.

use std::{
    collections::HashMap,
    num::NonZeroUsize,
    sync::{Arc, Weak},
};

use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use url::{Origin, Url};

pub struct Budget {
    limit: usize,
    /// Only those that are in use stay.
    endpoints: Mutex<HashMap<Origin, Weak<Semaphore>>>,
}

impl Budget {
    pub fn new(limit: NonZeroUsize) -> Self {
        Self { limit: limit.get().min(Semaphore::MAX_PERMITS), endpoints: Mutex::default() }
    }

    /// Hold it until the reply is read.
    pub(crate) async fn turn(&self, url: &Url) -> Option<OwnedSemaphorePermit> {
        self.places(url.origin()).acquire_owned().await.ok()
    }

    fn places(&self, origin: Origin) -> Arc<Semaphore> {
        let mut endpoints = self.endpoints.lock();
        endpoints.get(&origin).and_then(Weak::upgrade).unwrap_or_else(|| {
            let places = Arc::new(Semaphore::new(self.limit));
            endpoints.retain(|_, places| places.strong_count() > 0);
            endpoints.insert(origin, Arc::downgrade(&places));
            places
        })
    }
}

//! Steps that read the same thing share one request, until a write ends. So each step can simply
//! look up what it needs, and a pass can ask for everything it expects to need in one round trip.

use std::{collections::HashMap, sync::Arc};

use parking_lot::Mutex;
use tokio::sync::OnceCell;

use crate::Result;

type Shared<T> = Arc<OnceCell<Result<Arc<T>>>>;

#[derive(Default)]
pub struct Reads<T>(Mutex<HashMap<String, Shared<T>>>);

impl<T> Reads<T> {
    pub async fn share(&self, request: &str, read: impl Future<Output = Result<T>>) -> Result<Arc<T>> {
        let shared = self.0.lock().entry(request.to_owned()).or_default().clone();
        let result = shared.get_or_init(|| async { read.await.map(Arc::new) }).await.clone();
        // "Not now" is no answer for whoever asks later.
        if result.as_ref().is_err_and(|error| error.pause().is_some()) {
            self.0.lock().remove(request);
        }
        result
    }

    /// After any write, even one that failed.
    pub fn forget(&self) {
        self.0.lock().clear();
    }
}

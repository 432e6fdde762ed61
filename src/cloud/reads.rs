//! Steps that read the same thing share one request, until a write ends or the pass takes a second look. So each step can simply
//! look up what it needs, and a pass can ask for everything it expects to need in one round trip.

use std::{
    collections::HashMap,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
};

use parking_lot::Mutex;
use tokio::sync::OnceCell;

use crate::{Pass, Result};

type Shared<T> = Arc<OnceCell<Result<Arc<T>>>>;

pub struct Reads<T> {
    generation: Arc<AtomicU64>,
    /// By request, with the generation in which it was made.
    replies: Mutex<HashMap<String, (u64, Shared<T>)>>,
}

impl<T> Reads<T> {
    pub fn of(pass: &Pass<'_>) -> Self {
        Self { generation: pass.read_generation(), replies: Mutex::default() }
    }

    pub async fn share(&self, request: &str, read: impl Future<Output = Result<T>>) -> Result<Arc<T>> {
        let generation = self.generation.load(Ordering::Relaxed);
        let shared = {
            let mut replies = self.replies.lock();
            let entry = replies.entry(request.to_owned()).or_default();
            if entry.0 != generation {
                *entry = (generation, Shared::default());
            }
            entry.1.clone()
        };
        let result = shared.get_or_init(|| async { read.await.map(Arc::new) }).await.clone();
        // "Not now" is no answer for whoever asks later.
        if result.as_ref().is_err_and(|error| error.pause().is_some()) {
            self.replies.lock().remove(request);
        }
        result
    }

    /// After any write, even one that failed.
    pub fn forget(&self) {
        self.replies.lock().clear();
    }
}

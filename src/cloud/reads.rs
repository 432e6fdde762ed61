//! Sharing reads within a pass.
//!
//! Steps that read the same thing share one request, until a write ends or the pass takes a second look. So each step
//! can simply look up what it needs, and a pass can ask for everything that it expects to need in one round trip.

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

/// The replies to one pass's reads.
pub struct Reads<T> {
    generation: Arc<AtomicU64>,
    replies: Mutex<HashMap<String, SharedRead<T>>>,
}

struct SharedRead<T> {
    /// The pass's read generation when the request was made.
    generation: u64,
    reply: Arc<OnceCell<Result<Arc<T>>>>,
}

impl<T> Reads<T> {
    pub fn of(pass: &Pass<'_>) -> Self {
        Self { generation: pass.read_generation(), replies: Mutex::default() }
    }

    /// Awaits `read`, unless another step has made the same `request`. That step's result is then returned.
    pub async fn share(&self, request: &str, read: impl Future<Output = Result<T>>) -> Result<Arc<T>> {
        let generation = self.generation.load(Ordering::Relaxed);
        let shared = {
            let mut replies = self.replies.lock();
            let unanswered = || SharedRead { generation, reply: Arc::default() };
            let entry = replies.entry(request.to_owned()).or_insert_with(unanswered);
            if entry.generation != generation {
                *entry = unanswered();
            }
            entry.reply.clone()
        };
        let result = shared.get_or_init(|| async { read.await.map(Arc::new) }).await.clone();
        // A request to wait is not kept, since the wait may be over for a step that asks later.
        if result.as_ref().is_err_and(|error| error.pause().is_some()) {
            self.replies.lock().remove(request);
        }
        result
    }

    /// Drops all replies. Call it after any write, even one that failed.
    pub fn forget(&self) {
        self.replies.lock().clear();
    }
}

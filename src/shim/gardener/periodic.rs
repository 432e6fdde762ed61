//! The objects that came with gardenlet's periodic requests, as the watch delivered them. Each is kept only until its
//! run begins, and spares that run a read.

use std::collections::HashMap;

use parking_lot::Mutex;
use trowel_api::Actuator;

use crate::queue::Key;

/// Room for some 3,000 usual objects, out of the part of the memory budget that is for watches. A run whose object
/// has found no room reads it.
const MAX_BYTES: usize = 16 << 20;

#[derive(Default)]
pub struct PeriodicRequests(Mutex<Texts>);

#[derive(Default)]
struct Texts {
    by_object: HashMap<(Actuator, Key), Box<[u8]>>,
    bytes: usize,
}

impl PeriodicRequests {
    /// Replaces any earlier text, even if there is no room for this one.
    pub fn keep(&self, actuator: Actuator, key: &Key, text: Vec<u8>) {
        self.take(actuator, key);
        let mut texts = self.0.lock();
        if texts.bytes + text.len() <= MAX_BYTES {
            texts.bytes += text.len();
            texts.by_object.insert((actuator, key.clone()), text.into());
        }
    }

    pub fn take(&self, actuator: Actuator, key: &Key) -> Option<Vec<u8>> {
        let mut texts = self.0.lock();
        let text = texts.by_object.remove(&(actuator, key.clone()))?;
        texts.bytes -= text.len();
        Some(text.into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_text_is_kept_only_while_there_is_room_and_is_taken_once() {
        let requests = PeriodicRequests::default();
        let keep = |name, bytes| requests.keep(Actuator::Worker, &Key::new("shoot", name), vec![0; bytes]);
        let take = |name| requests.take(Actuator::Worker, &Key::new("shoot", name)).map(|text| text.len());
        keep("a", MAX_BYTES - 1);
        keep("b", 1);
        keep("b", 2);
        assert_eq!([take("b"), take("a"), take("a")], [None, Some(MAX_BYTES - 1), None]);
        keep("b", MAX_BYTES);
        assert_eq!(take("b"), Some(MAX_BYTES));
    }
}

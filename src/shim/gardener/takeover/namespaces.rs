//! The namespaces that the operator has labelled, as a watch shows them.

use std::{collections::HashSet, pin::pin};

use futures::StreamExt;
use kube::runtime::watcher::Event;
use parking_lot::Mutex;
use tokio::sync::mpsc::UnboundedSender;
use tokio_util::sync::CancellationToken;
use trowel_api::names;

use super::labels::WANTED;
use crate::{SeedClient, kinds::NAMESPACE, watch};

/// It may lag, so an object changes hands only after a live read of its namespace.
#[derive(Default)]
pub struct WantedNamespaces {
    names: Mutex<HashSet<String>>,
    first_list_is_read: CancellationToken,
}

impl WantedNamespaces {
    pub fn contains(&self, namespace: &str) -> bool {
        self.names.lock().contains(namespace)
    }

    pub async fn until_listed(&self) {
        self.first_list_is_read.cancelled().await;
    }

    /// Tells the listeners of each namespace that gains or loses the label. Never returns.
    pub async fn watch(&self, seed: &SeedClient, listeners: &[UnboundedSender<String>]) {
        let mut events = pin!(watch::labelled(seed, NAMESPACE.at("", ""), &format!("{WANTED}=true")));
        let mut listed = HashSet::new();
        while let Some(event) = events.next().await {
            let mut wanted = self.names.lock();
            let mut changed = Vec::new();
            match event {
                Event::Apply(namespace) => {
                    let name = names(&namespace).1;
                    if wanted.insert(name.to_owned()) {
                        changed.push(name.to_owned());
                    }
                }
                // The watch also reports a namespace as deleted when it only loses the label.
                Event::Delete(namespace) => changed.extend(wanted.take(names(&namespace).1)),
                Event::Init => listed.clear(),
                Event::InitApply(namespace) => {
                    listed.insert(names(&namespace).1.to_owned());
                }
                Event::InitDone => {
                    changed.extend(wanted.symmetric_difference(&listed).cloned());
                    *wanted = std::mem::take(&mut listed);
                    self.first_list_is_read.cancel();
                }
            }
            for listener in listeners {
                for name in &changed {
                    // A controller that has stopped no longer listens.
                    let _ = listener.send(name.clone());
                }
            }
        }
        std::future::pending().await
    }
}

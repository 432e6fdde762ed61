//! The service sees only what it reads of the Cluster, while the policy judges by the whole.

use serde_json::Value;
use trowel_api::{
    Found,
    step::{Objects, View},
    v1::{Change, Query},
};
use trowel_kubermatic::Cluster;

use crate::guarded::{self, Guarded};

pub struct Excerpted<'a> {
    sent: Value,
    whole: Guarded<'a>,
}

impl<'a> Excerpted<'a> {
    pub fn new(whole: Guarded<'a>) -> Self {
        Self { sent: Cluster(whole.subject).excerpt(), whole }
    }
}

impl View for Excerpted<'_> {
    type Error = guarded::Error;

    fn subject(&self) -> &Value {
        &self.sent
    }

    async fn fetch(&self, queries: &[Query]) -> Result<Vec<Found>, Self::Error> {
        self.whole.fetch(queries).await
    }
}

impl Objects for Excerpted<'_> {
    async fn apply(&mut self, changes: &[Change]) -> Result<(), Self::Error> {
        self.whole.apply(changes).await?;
        self.sent = Cluster(self.whole.subject).excerpt();
        Ok(())
    }
}

//! Neutron and Manila let any number of objects share a name. What Trowel creates bears a mark in its
//! description, so that a later pass can prove a duplicate to be the cluster's own. What does not bear
//! the mark is never guessed at.

use serde_json::{Value, json};
use trowel_cloud::{Kind, Result};

use super::{Object, Occupied, Session, ShareNetwork, only};

pub struct Mark(String);

impl Mark {
    /// The UID tells the cluster from one of the same name in another landscape.
    pub fn of(cluster: &str, uid: &str) -> Self {
        Self(format!("Made by Trowel for {cluster} {uid}").trim_end().chars().take(200).collect())
    }

    pub fn saying(text: String) -> Self {
        Self(text)
    }

    /// The whole description of an object that has one of its own.
    pub fn after(&self, description: &str) -> String {
        format!("{description}. {}", self.0)
    }

    pub fn is_on(&self, object: &impl Object) -> bool {
        object.identity().description.ends_with(&self.0)
    }

    /// The marked objects beside the one that is kept.
    pub fn duplicates<T: Object>(&self, mut named: Vec<T>, kept: &T) -> Vec<T> {
        named.retain(|other| other.id() != kept.id() && self.is_on(other));
        named
    }
}

/// An object that others may depend on.
pub trait Usable: Object {
    fn is_in_use(&self, session: &Session<'_>) -> impl Future<Output = Result<bool>> + Send;
}

impl<T: Occupied> Usable for T {
    async fn is_in_use(&self, session: &Session<'_>) -> Result<bool> {
        Ok(!session.ports_holding(self).await?.is_empty())
    }
}

/// Its shares are not listed, so it must be assumed to have some.
impl Usable for ShareNetwork {
    async fn is_in_use(&self, _: &Session<'_>) -> Result<bool> {
        Ok(true)
    }
}

impl Session<'_> {
    /// The mark follows any description that `fields` have.
    pub async fn create_marked<T: Object>(&self, mark: &Mark, fields: Value) -> Result<T> {
        let mut marked = fields.clone();
        marked["description"] = match fields["description"].as_str().filter(|text| !text.is_empty()) {
            Some(description) => json!(mark.after(description)),
            None => json!(mark.0),
        };
        match self.create(marked).await {
            // Descriptions are an extension of Neutron, and the Go controllers get by without them.
            Err(error)
                if matches!(error.kind, Kind::Configuration | Kind::Unauthorized)
                    && error.message.contains("description") =>
            {
                self.create(fields).await
            }
            result => result,
        }
    }

    /// The cluster's own, among those of its name, where no ID is recorded. Of several it is a marked one,
    /// unless one without the mark is in use: that may be what the Go controller made.
    pub async fn choose<T: Usable>(&self, mark: &Mark, mut named: Vec<T>) -> Result<Option<T>> {
        if named.len() <= 1 || !named.iter().any(|object| mark.is_on(object)) {
            return only(named);
        }
        // So that two calls choose alike.
        named.sort_by(|a, b| a.id().cmp(b.id()));
        let mut chosen = None;
        for (index, object) in named.iter().enumerate() {
            if object.is_in_use(self).await? {
                if !mark.is_on(object) {
                    return only(named);
                }
                chosen = chosen.or(Some(index));
            }
        }
        let chosen = chosen.or_else(|| named.iter().position(|object| mark.is_on(object)));
        Ok(chosen.map(|index| named.swap_remove(index)))
    }
}

//! The mark that Trowel puts in the description of what it creates.
//!
//! Neutron and Manila let any number of objects share a name. The mark lets a later pass prove that a duplicate is
//! the cluster's own. Trowel never guesses about an object without the mark.

use serde_json::{Value, json};
use trowel_cloud::{Kind, Result};

use super::{Object, Occupied, Session, ShareNetwork, only};

/// Leaves room for other text in a description, which Neutron limits to 255 characters.
const MAX_MARK_CHARACTERS: usize = 200;
const PREFACE: &str = "Made by Trowel for ";

pub struct Mark(String);

impl Mark {
    /// The UID tells the cluster from one of the same name in another landscape.
    pub fn of(cluster: &str, uid: &str) -> Self {
        Self(format!("{PREFACE}{cluster} {uid}").trim_end().chars().take(MAX_MARK_CHARACTERS).collect())
    }

    /// The cluster and its UID, from a description that ends with a mark.
    pub fn read(description: &str) -> Option<(&str, &str)> {
        description.rsplit_once(PREFACE)?.1.split_once(' ')
    }

    pub fn with_text(text: String) -> Self {
        Self(text)
    }

    /// Appends the mark to an object's own description.
    pub fn after(&self, description: &str) -> String {
        format!("{description}. {}", self.0)
    }

    pub fn is_on(&self, object: &impl Object) -> bool {
        object.identity().description.ends_with(&self.0)
    }

    /// Returns the objects in `named` that bear the mark, other than `kept`.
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
    /// Creates an object with the mark, which follows any description that `fields` have.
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

    /// Picks the cluster's own object from those with its name, when no ID is recorded.
    ///
    /// Among several, a marked one is picked, and preferably one that is in use. If an unmarked one is in use, this
    /// fails, since the Go controller may have made that one.
    pub async fn choose<T: Usable>(&self, mark: &Mark, mut named: Vec<T>) -> Result<Option<T>> {
        if named.len() <= 1 || !named.iter().any(|object| mark.is_on(object)) {
            return only(named);
        }
        // Sorting makes concurrent calls choose the same object.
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

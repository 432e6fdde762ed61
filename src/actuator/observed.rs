//! What the caller has read from the cluster. "Fetched, none" differs from "not fetched": taking
//! one for the other would end a deletion early.

use serde_json::Value;
use trowel_api::{
    footprint,
    json::{self, FieldError, text_at},
    v1::{self, Query, Secret},
};

pub struct Observed {
    /// Secrets are here too, without their values.
    objects: Vec<Value>,
    secrets: Vec<(Value, Secret)>,
    fetched: Vec<Query>,
    /// Whether these are all the objects that exist, as in a call from the command line.
    pub complete: bool,
}

impl Observed {
    pub fn new(observed: v1::Observed, namespace: &str) -> Result<Self, FieldError> {
        let check_and_place = |field: String, mut object: Value| {
            for required in ["apiVersion", "kind", "metadata.name"] {
                if text_at(&object, &format!("/{}", required.replace('.', "/"))).is_empty() {
                    return Err(FieldError::new(format!("{field}.{required}"), "is required"));
                }
            }
            trowel_api::place_in(&mut object, namespace);
            Ok(object)
        };
        let mut objects = Vec::new();
        let mut secrets = Vec::new();
        for (index, object) in observed.objects.iter().enumerate() {
            let object = check_and_place(format!("observed.objects[{index}]"), json::from_struct(object))?;
            if object["kind"] == "Secret" {
                return Err(FieldError::new(
                    format!("observed.objects[{index}]"),
                    "a Secret belongs in observed.secrets",
                ));
            }
            objects.push(object);
        }
        for (index, secret) in observed.secrets.into_iter().enumerate() {
            let shell = check_and_place(format!("observed.secrets[{index}]"), secret.shell())?;
            objects.push(shell.clone());
            secrets.push((shell, secret));
        }
        Ok(Self { objects, secrets, fetched: observed.fetched, complete: observed.complete })
    }

    /// The bytes of memory that the objects and Secrets take.
    pub fn footprint(&self) -> usize {
        let values = self.secrets.iter().flat_map(|(_, secret)| secret.data.values()).map(Vec::len);
        self.objects.iter().map(footprint::of_value).chain(values).sum()
    }

    /// Those of the queries that the caller has yet to run.
    pub fn unanswered(&self, queries: impl IntoIterator<Item = Query>) -> Vec<Query> {
        let answered = |query: &Query| {
            // What another query found may have been cut down for that one.
            let is_unasked = |object: &&Value| !self.fetched.iter().any(|other| other.matches(object));
            let was_sent = !query.name.is_empty() && self.find(query).iter().any(is_unasked);
            self.complete || self.fetched.contains(query) || was_sent
        };
        let mut unanswered = Vec::new();
        for query in queries {
            if !answered(&query) && !unanswered.contains(&query) {
                unanswered.push(query);
            }
        }
        unanswered
    }

    pub fn find(&self, query: &Query) -> Vec<&Value> {
        self.find_any(std::slice::from_ref(query))
    }

    pub fn find_any(&self, queries: &[Query]) -> Vec<&Value> {
        self.objects.iter().filter(|object| queries.iter().any(|query| query.matches(object))).collect()
    }

    pub fn secret(&self, query: &Query) -> Option<&Secret> {
        self.secrets.iter().find(|(shell, _)| query.matches(shell)).map(|(_, secret)| secret)
    }
}

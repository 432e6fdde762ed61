//! What the caller has read from the cluster. "Fetched, none" differs from "not fetched": taking
//! one for the other would end a deletion early.

use std::collections::HashMap;

use serde_json::Value;
use trowel_api::{
    footprint,
    json::{self, FieldError, text_at},
    names,
    v1::{self, Query, Secret},
};

pub struct Observed {
    /// The Secrets come last, without their values.
    objects: Vec<Value>,
    secrets: Vec<Secret>,
    /// Indices into `objects`. A Worker looks up several objects for each of its zones.
    by_name: HashMap<String, Vec<usize>>,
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
        for (index, secret) in observed.secrets.iter().enumerate() {
            objects.push(check_and_place(format!("observed.secrets[{index}]"), secret.shell())?);
        }
        let mut by_name = HashMap::<String, Vec<usize>>::new();
        for (index, object) in objects.iter().enumerate() {
            by_name.entry(names(object).1.to_owned()).or_default().push(index);
        }
        Ok(Self { objects, secrets: observed.secrets, by_name, fetched: observed.fetched, complete: observed.complete })
    }

    /// The bytes of memory that the objects and Secrets take.
    pub fn footprint(&self) -> usize {
        let values = self.secrets.iter().flat_map(|secret| secret.data.values()).map(Vec::len);
        self.objects.iter().map(footprint::of_value).chain(values).sum()
    }

    /// Those of the queries that the caller has yet to run.
    pub fn unanswered(&self, queries: impl IntoIterator<Item = Query>) -> Vec<Query> {
        let answered = |query: &Query| {
            // What another query found may have been cut down for that one.
            let is_unasked = |object: &&Value| !self.fetched.iter().any(|other| other.matches(object));
            let was_sent = || !query.name.is_empty() && self.find(query).iter().any(is_unasked);
            self.complete || self.fetched.contains(query) || was_sent()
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
        self.indices(query).into_iter().map(|index| &self.objects[index]).collect()
    }

    pub fn find_any(&self, queries: &[Query]) -> Vec<&Value> {
        self.objects.iter().filter(|object| queries.iter().any(|query| query.matches(object))).collect()
    }

    pub fn secret(&self, query: &Query) -> Option<&Secret> {
        let first_secret = self.objects.len() - self.secrets.len();
        self.indices(query).into_iter().find_map(|index| self.secrets.get(index.checked_sub(first_secret)?))
    }

    fn indices(&self, query: &Query) -> Vec<usize> {
        let mut indices = match query.name.as_str() {
            "" => Vec::from_iter(0..self.objects.len()),
            name => self.by_name.get(name).cloned().unwrap_or_default(),
        };
        indices.retain(|index| query.matches(&self.objects[*index]));
        indices
    }
}

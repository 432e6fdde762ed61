//! The commands for running a fleet, on a live seed, each with its own role and no other right.

mod edits;
mod pause;
mod prune;
mod status;

use serde_json::Value;

use super::operator::Operator;
use crate::support::{cloud::text, eventually};

fn condition<'a>(object: &'a Value, r#type: &str) -> &'a Value {
    match &object["status"]["conditions"] {
        Value::Array(all) => all.iter().find(|condition| condition["type"] == r#type).unwrap_or(&Value::Null),
        by_type => &by_type[r#type],
    }
}

impl Operator {
    /// Waits until `trowel status -n` gives the cluster these states, and returns the cluster's entry.
    async fn until_status(&self, name: &str, states: &[&str]) -> Value {
        eventually("the status", async || {
            let cluster = self.run(&["status", "-n", name, "-o", "json"], "").await.json()["clusters"][0].take();
            let found = Vec::from_iter(cluster["findings"].as_array().unwrap().iter().map(|it| text(&it["state"])));
            if found == states { Ok(cluster) } else { Err(cluster.to_string()) }
        })
        .await
    }
}
